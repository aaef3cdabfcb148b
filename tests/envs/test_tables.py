from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map
from scipy.stats import chi2_contingency

from envs.task import Task
from tests.toy_envs import rollout


def transitions(batch, steps):
    """Counts of (observation, action, next observation, reward, terminated) in random legal play."""
    rng, seen, step = np.random.default_rng(0), Counter(), batch.reset(0)
    for _ in range(steps // batch.num_envs):
        before = np.stack(step.obs, 1)
        draws = rng.random((batch.num_envs, batch.actions.sizes[0]))
        actions = (draws if step.mask is None else draws * step.mask).argmax(1)
        step = batch.step(actions[:, None])
        after = np.where(step.terminated | step.truncated, step.final_obs, step.obs).T
        seen.update(map(tuple, np.column_stack([before, actions, after, step.reward, step.terminated]).tolist()))
    return seen


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("FrozenLake-v1", {}),
        ("FrozenLake-v1", {"desc": ["SFH", "SFG"], "success_rate": 0.6, "reward_schedule": [5, -2, 1]}),
        ("CliffWalkingSlippery-v1", {"max_episode_steps": 10}),
        ("GridWorldSlippery-v0", {"max_episode_steps": 10}),
        ("Blackjack-v1", {}),
        ("Blackjack-v1", {"sab": False, "natural": True}),
    ],
)
def test_a_twin_steps_as_the_original_does(name, kwargs):
    twin, own = Task(name, kwargs), Task(name, kwargs, native=False)
    assert twin.native
    ours, theirs = transitions(twin.batch(20), 40_000), transitions(own.batch(20), 20_000)
    counts = np.array([(ours[key], theirs[key]) for key in ours | theirs])
    common = counts.sum(1) >= 15
    assert common.sum() > 15
    # Steps within an episode are not independent, so the statistic runs somewhat above its degrees of freedom.
    result = chi2_contingency(np.vstack([counts[common], counts[~common].sum(0) + 1]))
    assert result.statistic < 2 * result.dof + 20


@pytest.mark.parametrize("rules", [{"sab": True}, {"sab": False}, {"sab": False, "natural": True}])
def test_blackjack_allows_what_gymnasium_deals(rules):
    table, possible = Task("Blackjack-v1", rules).table, set()
    shown = np.stack(table.observations, 1)
    for pair, after, reward, ends in zip(table.pair, table.successor, table.reward, table.terminal, strict=True):
        possible.add((*shown[pair // 2], pair % 2, *shown[after], reward, ends))
    assert np.bincount(table.pair, table.probability) == pytest.approx(1)
    assert set(transitions(Task("Blackjack-v1", rules, native=False).batch(20), 6000)) <= possible


def test_a_twin_without_chance_is_the_same_step_for_step():
    twin, own = (Task("CliffWalking-v1", {"max_episode_steps": 7}, native=on).batch(3) for on in (True, False))
    assert rollout(twin, 100) == rollout(own, 100)


def test_taxi_starts_and_masks():
    env, batch = gym.make("Taxi-v4").unwrapped, Task("Taxi-v4", {"max_episode_steps": 1}).batch(6000)
    assert set(batch.reset(0).obs[0]) == set(np.flatnonzero(env.initial_state_distrib))
    step = batch.step(np.zeros((6000, 1), np.int64))
    for states, masks in ((step.obs[0], step.mask), (step.final_obs[0], step.final_mask)):
        assert np.array_equal(masks, [env.action_mask(state) for state in states])


def test_a_twin_goes_on_from_its_state():
    first, second = (Task("FrozenLake8x8-v1").batch(4) for _ in range(2))
    rollout(first, 30)
    second.load_state_dict(first.state_dict())
    assert rollout(first, 300, seed=None) == rollout(second, 300, seed=None)


class Generous(FrozenLakeEnv):
    def step(self, action):
        return super().step(action)[0], 1.0, False, False, {}


def patched():
    env = gym.make("FrozenLake-v1")
    env.unwrapped.step = lambda action: (0, 1.0, True, False, {})
    return env


@pytest.mark.parametrize(
    ("source", "kwargs"),
    [
        ("Taxi-v4", {"fickle_passenger": True}),
        ("FrozenLake-v1", {"map_name": None}),
        (Generous, {}),
        (patched, {}),
        (lambda: gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), abs), {}),
        (lambda: gym.make("FrozenLake-v1", desc=generate_random_map()), {}),
        (lambda: gym.make_vec("FrozenLake-v1", 2), {}),
    ],
)
def test_a_table_that_may_lie_is_not_used(source, kwargs):
    task = Task(source, kwargs)
    assert task.table is None and not task.native


def test_a_users_own_instance_is_stepped_as_itself():
    task = Task(gym.make("FrozenLake-v1"))
    assert task.table.shape == (16, 4) and not task.native
