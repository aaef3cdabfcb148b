"""What holds for each of our compiled environments, whatever its rules."""

import copy
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from envs.compiled import CompiledBatch
from envs.own import ARCADE, OWN, register
from envs.preprocessing import Preprocessing
from envs.task import Task
from envs.twins import pixel_arguments, twin_of
from runkit.errors import UserError
from tests.agents.helpers import python
from tests.toy_envs import rollout

register(OWN)
FORMS = [*((id, {}) for id in OWN), *((id, {"observation": "pixels"}) for id in ARCADE)]
each_form = pytest.mark.parametrize(("id", "kwargs"), FORMS)


@pytest.fixture(autouse=True)
def no_window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


@each_form
def test_gymnasiums_checker(id, kwargs):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(id, **kwargs).unwrapped)


@each_form
def test_sb3_accepts_and_trains(id, kwargs):
    from stable_baselines3 import PPO
    from stable_baselines3.common import env_checker

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        if id in ARCADE and not kwargs:  # advice for CnnPolicy, which planes are too small for
            warnings.filterwarnings("ignore", ".*(bounds are not in|minimal resolution)")
        env_checker.check_env(gym.make(id, **kwargs).unwrapped)
    model = PPO("CnnPolicy" if kwargs else "MlpPolicy", gym.make(id, **kwargs), n_steps=64, n_epochs=1, seed=0)
    assert model.learn(64).ep_info_buffer


@each_form
@pytest.mark.parametrize("limit", [{}, {"max_episode_steps": 5}])
def test_the_batch_and_the_class_agree(id, kwargs, limit):
    task, rng, endings = Task(id, kwargs | limit), np.random.default_rng(0), set()
    envs, env = task.batch(3), task.single()
    assert isinstance(envs, CompiledBatch) and envs.observations.space == env.observation_space
    envs.reset(0)
    for _ in range(10):
        env.reset()
        env.unwrapped.state[:], env.unwrapped.rng[:], ending = envs.state[1], envs.rng[1], (False, False)
        while not any(ending):
            actions = rng.integers(env.action_space.n, size=(3, 1))
            step, (obs, reward, *ending, _) = envs.step(actions), env.step(actions[1, 0])
            assert (reward, *ending) == (step.reward[1], step.terminated[1], step.truncated[1])
            np.testing.assert_array_equal((step.final_obs if any(ending) else step.obs)[0][1], obs, strict=True)
        endings.add(tuple(ending))
    assert ((False, True) if limit else (True, False)) in endings


@pytest.mark.parametrize(("id", "kwargs"), [*((id, {}) for id in OWN), ("TMaze-v0", {"length": 3})])
def test_resume_is_exact(id, kwargs):
    first, second = Task(id, kwargs).batch(3), Task(id, kwargs).batch(3)
    last = rollout(first, 30)[-1]
    saved = first.state_dict()
    expected = rollout(first, 100, seed=None)
    assert second.load_state_dict(saved).obs[0].tolist() == last[0]
    assert rollout(second, 100, seed=None) == expected


@pytest.mark.parametrize("id", OWN)
def test_time_limits(id):
    for kwargs in ({}, {"max_episode_steps": None}, {"max_episode_steps": -1}, {"max_episode_steps": 7}):
        task = Task(id, kwargs)
        assert task.batch(1).time_limit == task.max_episode_steps


@pytest.mark.parametrize("id", OWN)
def test_pictures(id):
    env = gym.make(id, render_mode="rgb_array")
    env.reset(seed=0)
    first = env.render()
    assert np.array_equal(copy.deepcopy(env).render(), first)
    env.step(0)
    assert first.dtype == np.uint8 and min(first.shape[:2]) > 300 and not np.array_equal(env.render(), first)


def test_a_window_shows_the_same_picture():
    import pygame

    with gym.make("Snake-v0", render_mode="human") as shown, gym.make("Snake-v0", render_mode="rgb_array") as drawn:
        shown.reset(seed=0), drawn.reset(seed=0)
        assert np.array_equal(pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1), drawn.render())
    assert not pygame.display.get_init()


def test_mistakes():
    with pytest.raises(UserError, match='"planes" or "pixels"'):
        Task("Snake-v0", {"observation": ["rgb"]})
    with pytest.raises(UserError, match="true or false"):
        Task("Snake-v0", {"labels": "no"})
    env = Task("Catch-v0").single()
    env.reset(seed=0)
    for action in (-1, 3, 0.5):
        with pytest.raises(UserError, match=r"0 \(left\), 1 \(stay\), 2 \(right\)"):
            env.step(action)
    with pytest.raises(gym.error.ResetNeeded):
        for _ in range(10):
            env.step(1)


def test_which_tasks_have_a_compiled_form():
    assert twin_of("CartPole-v1", {"sutton_barto_reward": False}) and twin_of("TMaze-v0", {"length": 3})
    assert not twin_of("CartPole-v1", {"sutton_barto_reward": True}) and not twin_of(None, {})
    assert not twin_of("Catch-v0", {"render_mode": "human"})
    assert [id for id in (*OWN, "CartPole-v1", None) if pixel_arguments(id)] == list(ARCADE)
    assert [Task(id).entry for id in OWN] == list(OWN)


def test_other_peoples_ids_are_left_alone():
    script = """
import gymnasium as gym
gym.register("Snake-v0", "tests.toy_envs:Counter")
from envs.task import Task
task = Task("Snake-v0")
print(task.native, task.id, task.entry, type(task.single().unwrapped).__name__)
Task("Breakout-v0")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["False", "None", "tests.toy_envs:Snake-v0", "Counter"]
    assert "Did you mean MiniBreakout-v0" in done.stderr


@pytest.mark.parametrize(
    ("id", "entry"), [("Snake-v0", "mine:Snake-v0"), ("Snake", "mine:Snake"), ("Snake-v1", "Snake")]
)
def test_a_users_own_snake_stays_theirs(id, entry, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import gymnasium as gym\n"
        "from gymnasium.envs.classic_control import CartPoleEnv\n"
        "class Mine(CartPoleEnv): pass\n"
        f"if {id!r} not in gym.registry: gym.register({id!r}, 'mine:Mine')\n"
    )
    program = f"from envs.task import Task; import mine; Task('Catch'); t = Task({entry!r})"
    program += "; print(t.entry, t.id, t.actions.sizes)"
    found = python("-c", program, cwd=tmp_path).stdout.split()
    assert (found[0], found[2]) == (f"mine:{id}", "(2,)") and found[1] != "Snake-v0"


def test_pixels_are_the_same_however_the_game_is_made():
    def wrapped():
        return gym.wrappers.RecordEpisodeStatistics(gym.make("Catch-v0", observation="pixels"))

    sources = ["Catch-v0", "envs.arcade.games:Catch", wrapped, gym.make("Catch-v0")]
    first, *others = (Task(s, preprocessing=Preprocessing(pixels=True)).single().reset(seed=1)[0] for s in sources)
    assert all((first == other).all() for other in others)
    assert Task("Snake-v0", {"observation": "pixels"}).preset_name == "Snake-v0 pixels"
