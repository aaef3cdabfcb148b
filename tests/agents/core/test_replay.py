"""The replay buffer against a plain list of what was played."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv
from gymnasium.wrappers import ClipReward, FrameStackObservation, TransformObservation
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.core import sum_tree
from agents.dqn import DQN
from runkit.errors import UserError
from tests.agents.helpers import drawn
from tests.toy_envs import Counter


def filled(env, steps, **settings):
    """An agent that has played, and learned nothing."""
    plain = {"num_envs": 1, "rollout_steps": 1, "batch_size": 512, "learning_starts": 10**9, "hidden": ()}
    agent = DQN(env, compile=False, **plain | settings)
    while agent.steps < steps:
        agent.step(0)
    return agent


def windows(agent, n_step, gamma=0.9):
    sample = drawn(agent.replay, n_step, gamma)
    columns = sample.inputs[0], sample.later[0], sample.reward, sample.discount
    return {tuple(round(float(x), 4) for x in row) for row in np.column_stack(columns)}


def test_three_rewards_of_1_and_a_next_value_of_10_are_worth_10():
    sample = drawn(filled(partial(Counter, 100), 3).replay, 3, 0.9)
    first = sample.inputs[0][:, 0] == 0
    assert first.any() and sample.reward[first] + sample.discount[first] * 10 == pytest.approx(10)


def test_a_ring_of_8_holding_11_frames():
    assert windows(filled(partial(Counter, 100), 10, buffer_size=8), 3) == {
        *((start, start + 3, 2.71, 0.729) for start in range(3, 8)),
        *((8, 10, 1.9, 0.81), (9, 10, 1, 0.9)),
    }


def test_a_time_limit_keeps_the_last_observation_and_an_ending_has_no_future():
    assert windows(filled(Counter, 7), 1) == {(0, 1, 1, 0.9), (1, 2, 1, 0.9), (2, 3, 1, 0.9)}
    assert windows(filled(Counter, 6), 2) == {(0, 2, 1.9, 0.81), (1, 3, 1.9, 0.81), (2, 3, 1, 0.9)}
    for ending in ("terminated", "both"):
        found = {(row[0], *row[2:]) for row in windows(filled(partial(Counter, ending=ending), 6), 2)}
        assert found == {(0, 1.9, 0.81), (1, 1.9, 0), (2, 1, 0)}


def test_filler_steps_are_not_stored():
    env = AsyncVectorEnv([Counter, Counter], shared_memory=False)
    agent = filled(env, 20, num_envs=2, rollout_steps=5)
    env.close()
    assert windows(agent, 1) == {(0, 1, 1, 0.9), (1, 2, 1, 0.9), (2, 3, 1, 0.9)}


def test_no_window_joins_two_episodes_across_a_restart(tmp_path):
    agent = filled(partial(Counter, 100), 2)
    agent.restart()
    agent.step(0)
    resumed = DQN(partial(Counter, 100), resume=agent.save(tmp_path))
    resumed.step(0)
    assert windows(resumed, 3) == {(0, 2, 1.9, 0.81), (1, 2, 1, 0.9), (0, 1, 1, 0.9)}


class Unique(gym.Env):
    """No frame comes twice, and episodes end at random in either way."""

    observation_space, action_space = spaces.Box(-1e9, 1e9, (1,)), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.frame(), {}

    def frame(self):
        return self.np_random.normal(size=1).astype(np.float32)

    def step(self, action):
        terminated, truncated = self.np_random.random(2) < 0.15
        return self.frame(), float(self.np_random.integers(5)), bool(terminated), bool(truncated), {}


class Recorded(gym.wrappers.TimeLimit):
    """A witness that leaves observations alone."""

    def reset(self, **options):
        self.obs, info = self.env.reset(**options)
        return self.obs, info

    def step(self, action):
        before, answer = self.obs.tobytes(), self.env.step(action)
        self.obs = answer[0]
        self.log[before] = (action, answer[1], answer[2], answer[0].tobytes())
        return answer


@settings(max_examples=40)
@given(
    *(st.integers(1, 3), st.integers(1, 9), st.integers(1, 60), st.integers(1, 4), st.integers(1, 4)),
    *(st.sampled_from(["reset", "zero"]), st.booleans(), st.integers(0, 99)),
)
def test_every_sample_is_what_was_played(envs, length, size, stack, n_step, padding, prioritised, seed):
    log = {}

    def make():
        env = Recorded(FrameStackObservation(Unique(), stack, padding_type=padding), 99)
        env.log = log
        return env

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("envs.stacking.PASS_OBSERVATIONS_ON", (Recorded,))
        shape = {"num_envs": envs, "rollout_steps": length, "buffer_size": size}
        agent = filled(make, 70, prioritised=prioritised, seed=seed, batch_size=64, **shape)
    assert agent.replay.stack == stack
    sample = drawn(agent.replay, n_step, 0.5)
    for k in range(64):
        obs, total, factor = sample.inputs[0][k].tobytes(), 0, 1
        assert sample.action[k, 0] == log[obs][0]
        for _ in range(n_step):
            if factor and obs in log:
                _, reward, terminated, obs = log[obs]
                total, factor = total + factor * reward, 0 if terminated else factor / 2
        assert (sample.reward[k], sample.discount[k]) == (total, factor)
        assert not factor or sample.later[0][k].tobytes() == obs


def test_frames_are_stored_once_as_bytes():
    def make(altered=False):
        space = spaces.Box(0, 255, (10, 10), np.uint8)
        env = FrameStackObservation(TransformObservation(Counter(), lambda _: space.sample(), space), 4)
        return TransformObservation(env, np.flip, env.observation_space) if altered else ClipReward(env, 0, 1)

    (frames,) = filled(make, 1, buffer_size=1000).replay.frames
    assert (frames.dtype, frames.nbytes) == (torch.uint8, 1000 * 100)
    assert filled(partial(make, True), 1, buffer_size=1000).replay.frames[0].nbytes == 4000 * 100


def test_a_buffer_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(UserError, match=r"1,099,511,627,776 steps would take 29,696\.0 GiB.*--buffer-size"):
        DQN("CartPole-v1", buffer_size=2**40)


def test_priorities_set_frequencies_and_weights():
    replay = filled(partial(Counter, 100), 3, prioritised=True, batch_size=7000).replay
    replay.prioritise(2.0 ** drawn(replay, 1, 1.0).inputs[0][:, 0])
    sample = drawn(replay, 1, 1.0, beta=0.5)
    assert np.bincount(sample.inputs[0][:, 0].astype(int)) == pytest.approx([1000, 2000, 4000], abs=1)
    assert sample.weight == pytest.approx(2 ** (-0.5 * sample.inputs[0][:, 0]))
    assert replay.top_priority == 4


@given(st.lists(st.integers(0, 5), min_size=1, max_size=20).filter(any))
def test_a_sum_tree_shares_out_the_whole_range(priorities):
    tree, total = np.zeros(2 * len(priorities)), sum(priorities)
    sum_tree.put_many(tree, np.arange(len(priorities)), np.float64(priorities))
    found = [sum_tree.find(tree, (k + 0.5) / total) for k in range(total)]
    assert np.bincount(found, minlength=len(priorities)).tolist() == priorities
    assert priorities[sum_tree.find(tree, 0.0)] and priorities[sum_tree.find(tree, 1.0)]


@pytest.mark.parametrize("prioritised", [False, True])
def test_a_large_buffer_is_sampled_evenly(prioritised):
    agent = filled(partial(Counter, 10**6), 5000, rollout_steps=500, batch_size=50_000, prioritised=prioritised)
    counts = np.bincount(drawn(agent.replay, 1, 1.0).inputs[0][:, 0].astype(int) // 500)
    assert counts == pytest.approx([5000] * 10, rel=0.06)
