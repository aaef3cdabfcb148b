import contextlib
from functools import partial

import gymnasium as gym
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import NormalizeReward, RecordEpisodeStatistics, TransformReward

from envs.adapter import GymBatch
from envs.task import Task
from runkit.errors import UserError
from tests.toy_envs import Counter, Echo, OneLegal, rollout


def wrapped(makers, **kwargs):
    return RecordEpisodeStatistics(SyncVectorEnv(makers, **kwargs))


def counter(length):
    env = Counter(length)
    env.observation_space = gym.spaces.Box(0, 5, (1,))
    return env


NESTED = gym.spaces.Dict({"a": gym.spaces.Discrete(5), "b": gym.spaces.Box(0, 1, (2,))})
PAIRS = {
    "counters": [partial(counter, 3), partial(counter, 5)],
    "nested": [partial(Echo, NESTED, length=length) for length in (3, 5)],
    "info masks": [partial(OneLegal, 6, "info", length) for length in (3, 5)],
    "method masks": [partial(OneLegal, 6, "method", length) for length in (3, 5)],
}


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv, wrapped])
def test_every_mode_gives_the_same_transitions(kind, mode, pair):
    expected = rollout(GymBatch([make() for make in PAIRS[pair]]), 17)
    with contextlib.closing(kind(PAIRS[pair], autoreset_mode=mode)) as env:
        task = Task(env)
        batch = task.batch(2)
        assert (task.live_envs, task.entry) == (2, None)
        assert rollout(batch, 17) == expected
        batch.close()
        assert not env.closed


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_reused_array_in_a_plain_vector_env(mode):
    env = SyncVectorEnv([partial(Counter, reuse=True)], autoreset_mode=mode)
    assert rollout(Task(env).batch(1), 3)[3][-1] == [[3]]


def test_vector_wrappers_apply():
    env = TransformReward(SyncVectorEnv(PAIRS["counters"]), lambda reward: 2 * reward)
    assert [row[1] for row in rollout(Task(env).batch(2), 6)[1:]] == [[2, 2]] * 6


def test_a_registered_vector_env_can_be_rebuilt():
    task = Task(gym.make_vec("Pendulum-v1", 2, vectorization_mode="sync", g=3.0))
    assert (task.entry, task.kwargs, task.native, task.max_episode_steps) == ("Pendulum-v1", {"g": 3.0}, False, 200)
    assert task.single().unwrapped.g == 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: AsyncVectorEnv(PAIRS["counters"], shared_memory=False, autoreset_mode="Disabled"), "autoreset on"),
        (lambda: NormalizeReward(SyncVectorEnv(PAIRS["counters"])), "NormalizeReward"),
        (lambda: AsyncVectorEnv([partial(Counter, reuse=True)], autoreset_mode="SameStep"), "reuses"),
        (lambda: wrapped([partial(Counter, reuse=True)], autoreset_mode="SameStep"), "reuses"),
    ],
)
def test_what_cannot_be_done_right_is_refused(make, message):
    with contextlib.closing(make()) as env, pytest.raises(UserError, match=message):
        Task(env)
