import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ks_2samp

from envs.classic import TWINS
from envs.compiled import CompiledBatch
from envs.task import Task
from runkit.errors import UserError
from tests.toy_envs import rollout

pytestmark = pytest.mark.parametrize("name", TWINS)

CAR = [(-1.2, 0.6), (-0.07, 0.07)]
STATES = {
    "CartPole-v1": [(-2.39, 2.39), (-3, 3), (-0.2, 0.2), (-3, 3)],
    "Acrobot-v1": [(-3.1, 3.1), (-3.1, 3.1), (-12.5, 12.5), (-28, 28)],
    "MountainCar-v0": CAR,
    "MountainCarContinuous-v0": CAR,
    "Pendulum-v1": [(-20, 20), (-8, 8)],
}


def step_both(twin, env, action):
    """One step of each from the twin's state; returns the two ending flags."""
    env.unwrapped.state = twin.state[0].copy()
    actions = np.array([[action]], twin.actions.dtype)
    obs, reward, terminated, truncated, _ = env.step(twin.actions.to_env(actions)[0])
    step = twin.step(actions)
    assert (step.terminated[0], step.truncated[0]) == (terminated, truncated)
    assert step.reward[0] == pytest.approx(reward, rel=1e-6, abs=1e-6)
    np.testing.assert_allclose((step.final_obs if terminated or truncated else step.obs)[0][0], obs, 1e-5, 1e-6)
    return terminated, truncated


def test_spaces_and_time_limit(name):
    twin, env = Task(name).batch(1), gym.make(name)
    assert isinstance(twin, CompiledBatch)
    assert (twin.observations.space, twin.actions.space) == (env.observation_space, env.action_space)
    assert env.spec.max_episode_steps == twin.time_limit


def test_whole_episodes(name):
    """Random actions reach the time limit; pushing with the motion reaches the goal."""
    twin, env, rng, endings = Task(name).batch(1), gym.make(name), np.random.default_rng(0), set()
    twin.reset(0)
    for pumping in (False, True):
        env.reset(seed=0)
        ending = (False, False)
        while not any(ending):
            _, velocity, *rest = twin.state[0]
            if name == "CartPole-v1":  # balancing reaches the limit instead
                action = int(rest[0] + rest[1] + 0.1 * velocity > 0) if pumping else rng.integers(2)
            elif twin.actions.sizes:
                action = 2 * (twin.state[0, -1] > 0) if pumping else rng.integers(3)
            else:
                action = 3 * np.sign(velocity) if pumping else rng.normal(0, 0.5)
            ending = step_both(twin, env, action)
        endings.add(ending)
    assert endings == ({(False, True)} if name == "Pendulum-v1" else {(True, False), (False, True)})


def test_free_running_from_the_same_start(name):
    twin, env = Task(name).batch(1), gym.make(name)
    twin.reset(3), env.reset(seed=0)
    env.unwrapped.state = twin.state[0].copy()
    for t in range(150):
        actions = np.array([[t % 2]], twin.actions.dtype)
        obs, _, terminated, _, _ = env.step(twin.actions.to_env(actions)[0])
        step = twin.step(actions)
        assert step.terminated[0] == terminated
        np.testing.assert_allclose((step.final_obs if terminated else step.obs)[0][0], obs, atol=1e-4)
        if terminated:
            break


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_one_step_from_any_state(name, data):
    twin, env = Task(name).batch(1), gym.make(name)
    twin.reset(0), env.reset(seed=0)
    twin.state[0] = [data.draw(st.floats(low, high)) for low, high in STATES[name]]
    sizes = twin.actions.sizes
    step_both(twin, env, data.draw(st.integers(0, sizes[0] - 1) if sizes else st.floats(-4, 4, width=32)))


def test_start_distribution(name):
    ours, env = Task(name).batch(2000).reset(0).obs[0], gym.make(name)
    env.reset(seed=0)
    theirs = np.array([env.reset()[0] for _ in range(2000)])
    assert min(ks_2samp(ours, theirs).pvalue) > 1e-3


def test_resume_is_exact(name):
    first, second = Task(name).batch(3), Task(name).batch(3)
    last = rollout(first, 30)[-1]
    saved = first.state_dict()
    expected = rollout(first, 1000, seed=None)
    assert second.load_state_dict(saved).obs[0].tolist() == last[0]
    assert rollout(second, 1000, seed=None) == expected
    with pytest.raises(UserError, match="2 environments"):
        Task(name).batch(2).load_state_dict(saved)


@pytest.mark.parametrize("native", [True, False])
def test_neighbouring_seeds_share_no_start(name, native):
    batch = Task(name, native=native).batch(4)
    starts = [tuple(row) for seed in (0, 1, 0) for row in batch.reset(seed).obs[0].tolist()]
    assert len(set(starts)) == 8
    assert starts[:4] == starts[8:]


def test_too_few_actions_are_refused(name):
    batch = Task(name).batch(3)
    with pytest.raises(ValueError, match="shape"):
        batch.step(np.zeros((2, 1), batch.actions.dtype))
