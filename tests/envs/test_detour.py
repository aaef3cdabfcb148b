import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from envs.detour import teacher
from envs.task import Task
from runkit.errors import UserError


def play(act, seed=0, **kwargs):
    env = gym.make("Detour-v0", **kwargs)
    path, ended = [env.reset(seed=seed)[0]], False
    while not ended:
        observation, reward, terminated, truncated, _ = env.step(act(path[-1]))
        path.append(observation)
        ended = terminated or truncated
    return np.array(path), reward, terminated


@pytest.mark.parametrize("side", [-1, 1])
def test_the_teacher_arrives_by_either_side(side):
    for seed in range(5):
        path, reward, terminated = play(lambda observation: teacher(observation, side), seed, jitter=0.1)
        assert (reward, terminated) == (1, True) and (side * path[:, 0]).max() > 0.5


def test_the_middle_way_is_a_crash_and_standing_still_runs_out_of_time():
    path, *ending = play(lambda _: [0, 0.9], jitter=0)
    assert ending == [-1, True] and path[:, 1] == pytest.approx(-0.9 + 0.09 * np.arange(7))
    path, *ending = play(lambda _: [0, 0])
    assert ending == [0, False] and len(path) == 61


def test_the_batch_and_the_class_agree():
    envs = Task("Detour-v0", {"jitter": 0}).batch(2)
    step = envs.reset(0)
    for expected in play(lambda observation: teacher(observation, 1), jitter=0)[0][:-1]:
        np.testing.assert_array_equal(step.obs[0][1], expected)
        step = envs.step(np.stack([teacher(row, 1) for row in step.obs[0]]))
    assert step.terminated.all() and step.reward.tolist() == [1, 1]


def test_gymnasiums_checker(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = gym.make("Detour-v0", render_mode="rgb_array").unwrapped
    check_env(env, skip_render_check=True)
    assert len(np.unique(env.render()[[88, 140, 248], 216], axis=0)) == 3  # goal, floor and rock


def test_mistakes():
    with pytest.raises(UserError, match="jitter"):
        Task("Detour-v0", {"jitter": "some"})
    with pytest.raises(UserError, match="two finite"):
        play(lambda _: [np.nan, 0])
