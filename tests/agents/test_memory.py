"""Agents with a memory."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import agents
from agents.core.catalogue import agent_class
from agents.core.rollout import sequences_in
from agents.dqn import DQN
from agents.viewer.episodes import Player
from runkit.errors import UserError
from tests.agents.helpers import DEEP, drawn, interrupt_after, small, stored, weights
from tests.toy_envs import Counter, Echo

every_deep = pytest.mark.parametrize("algo", DEEP)
TINY = {"memory_size": 16, "memory_window": 4, "sequence_length": 4}


def stepwise(policy, observations):
    """The policy's answer to each observation of one episode, given one at a time."""
    memory, answers = (torch.ones(1, dtype=torch.bool), torch.zeros(1, policy.state_size)), []
    for obs in torch.tensor(observations, dtype=torch.float32).reshape(-1, 1, 1):
        answers.append(policy(obs, *memory))
        memory = torch.zeros(1, dtype=torch.bool), policy.encode((obs, *memory))[2][0]
    return answers


@every_deep
def test_the_maze_is_solved_and_played_with_its_memory(algo, tmp_path):
    options = {"env_kwargs": {"length": 3}, "memory": "lstm", "memory_size": 16, "sequence_length": 4, "stop_at": 1}
    agent = agent_class(algo)("TMaze-v0", steps=100_000, out=tmp_path, **options).learn()
    assert agent.summary["eval_mean"] == 1
    policy, mazes = agents.load(tmp_path), make_vec_env(lambda: gym.make("TMaze-v0", length=3), 3, seed=0)
    assert evaluate_policy(policy, mazes, 30)[0] == 1
    player = Player(agent.task, policy)
    assert [list(player.episode(seed, 9))[-1].total for seed in range(8)] == [1] * 8


def test_without_memory_the_maze_is_a_coin_toss():
    agent = agent_class("ppo")("TMaze-v0", env_kwargs={"length": 3}, steps=30_000, eval_episodes=1000).learn()
    assert agent.summary["eval_mean"] == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("memory", ["gru", "transformer"])
def test_the_first_ratio_is_1_and_learning_sees_what_acting_saw(memory):
    agent = small(partial(Counter, 5), memory=memory, normalize_obs=False, compile=False, num_envs=1, **TINY)
    rollout = agent.rollout
    with torch.no_grad():
        agent.policy.actor[-1].weight.normal_()
    rollout.collect(0.9, 1, False)
    for rows in rollout.minibatches(8, 1):
        batch = rollout.batch(torch.from_numpy(rows))
        torch.testing.assert_close(agent.policy.distribution(*batch.inputs).parameters, batch.old.parameters)
    values = [float(value.detach()) for _, value in stepwise(agent.policy, range(6))]
    assert rollout.values[:, 0] == pytest.approx((values[:5] * 4)[:16], abs=1e-5)
    # A time limit's future is valued at the last observation, with the episode's memory.
    assert rollout.next_values[:, 0] == pytest.approx((values[1:] * 4)[:16], abs=1e-5)


def test_filler_steps_are_in_no_sequence_and_leave_no_trace():
    env = AsyncVectorEnv([Counter] * 2, shared_memory=False)
    agent = small(env, memory="lstm", normalize_obs=False, compile=False, **TINY | {"sequence_length": 16})
    rollout = agent.rollout
    rollout.collect(0.9, 1, False)
    env.close()
    rows = np.concatenate(list(rollout.minibatches(8, 1)))
    assert set(rows) == set(np.flatnonzero(rollout.real)) and not rollout.real.all()
    values = [float(value.detach()) for _, value in stepwise(agent.policy, range(3))]
    assert rollout.values[rollout.real[:, 0], 0] == pytest.approx(values * 4, abs=1e-5)


@given(st.integers(1, 4), st.integers(2, 5), st.integers(0, 6), st.integers(0, 99))
def test_sequences_are_consecutive_real_steps_and_cover_them_all(envs, span, spare, seed):
    real = np.random.default_rng(seed).random((2 * span + spare, envs)) < 0.7
    real[::2] = True
    table = sequences_in(real, span)
    assert set(table.ravel()) == set(np.flatnonzero(real))
    assert len(table) == np.ceil(real.sum(0) / span).sum()
    for rows in table:
        own = (np.flatnonzero(real[:, rows[0] % envs]) * envs + rows[0] % envs).tolist()
        assert rows.tolist() == own[own.index(rows[0]) :][:span]


@pytest.mark.parametrize("algo", ["actor_critic", "trpo", "ppo"])
def test_a_rollout_that_sequences_do_not_divide(algo):
    agent = small("CartPole-v1", algo, memory="rnn", rollout_steps=7, compile=False, **TINY)
    before = weights(agent)["memory.from_state.weight"]
    assert (weights(agent.learn(28))["memory.from_state.weight"] != before).any() and agent.steps == 28


@every_deep
@pytest.mark.parametrize("memory", ["lstm", "transformer"])
@pytest.mark.filterwarnings("error:.*runs uncompiled")
def test_compiled_and_eager_learn_the_same(algo, memory):
    options = {"memory": memory, "hidden": (), **TINY} | ({"cg_iterations": 3} if algo == "trpo" else {})
    fast, slow = (small("CartPole-v1", algo, compile=compile, **options) for compile in (True, False))
    start = weights(fast)
    fast.step(0), slow.step(0)
    moved = [
        np.concatenate([(weights(a)[name] - start[name]).ravel() for name in start if "memory" in name])
        for a in (fast, slow)
    ]
    assert 0 < np.linalg.norm(moved[1]) > 50 * np.linalg.norm(moved[0] - moved[1])


@every_deep
def test_an_interruption_changes_nothing(algo, tmp_path):
    options = {"memory": "gru", "steps": 400, "compile": False, **TINY}
    small("CartPole-v1", algo, out=tmp_path / "whole", **options).learn()
    interrupt_after(small("CartPole-v1", algo, out=tmp_path / "broken", **options), 2)
    agent_class(algo)(resume=tmp_path / "broken").learn()
    np.testing.assert_equal(stored(tmp_path / "broken"), stored(tmp_path / "whole"))


def test_predict_carries_and_wipes_the_state():
    policy, obs = small("CartPole-v1", memory="lstm", compile=False).best, np.ones((2, 4))
    _, state = policy.predict(obs)
    _, later = policy.predict(obs, state, [True, False])
    assert (later[0] == state[0]).all() and (later[1] != state[1]).any()
    assert policy.predict(obs[0], state[:1])[1] == pytest.approx(later[1:], abs=1e-6)
    with pytest.raises(UserError, match=r"shape \(1, 128\)"):
        policy.predict(obs[0], state)
    with pytest.raises(UserError, match="3 entries"):
        policy.predict(obs, state, [True] * 3)


class Numbered(gym.Env):
    """Shows its episode's number, the step within it and the step of all. Episodes end at random in either way."""

    observation_space, action_space = spaces.Box(0, 1e9, (3,)), spaces.Discrete(2)
    episode = total = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.t = self.episode + 1, 0
        return np.float32([self.episode, 0, self.total]), {}

    def step(self, action):
        self.t, self.total = self.t + 1, self.total + 1
        terminated, truncated = self.np_random.random(2) < 0.08
        return np.float32([self.episode, self.t, self.total]), 1.0, bool(terminated), bool(truncated), {}


@settings(max_examples=30)
@given(*(st.integers(1, 3),) * 3, st.integers(0, 4), st.integers(1, 5), st.integers(12, 200), st.integers(0, 99))
def test_replayed_sequences_are_warm_and_lead_where_they_led(envs, stack, n_step, burn_in, length, size, seed):
    shape = {"num_envs": envs, "frame_stack": stack, "n_step": n_step, "burn_in": burn_in, "sequence_length": length}
    options = {"buffer_size": size * envs, "learning_starts": 10**9, "batch_size": 20 * length, "rollout_steps": 60}
    agent = DQN(Numbered, memory="rnn", compile=False, hidden=(), seed=seed, **shape, **options)
    agent.step(0)
    (obs, first, state), _, reward, discount, weight, _, ahead = drawn(agent.replay, n_step, 0.5)
    obs, width = obs[:, -1] if stack > 1 else obs, burn_in + length + n_step
    assert len(state) == 20 and len(obs) == 20 * width and weight.any()
    for row in np.flatnonzero(weight):
        (episode, t, _), window = obs[row], row // width * width
        start = max([window, *(np.flatnonzero(first[: row + 1]))])
        assert obs[start : row + 1, :2].tolist() == [[episode, t - row + k] for k in range(start, row + 1)]
        assert row - start >= min(burn_in, t)
        steps = ahead[row] - row
        assert 1 <= steps <= n_step and ahead[row] < window + width and reward[row] == 2 - 0.5 ** (steps - 1)
        if discount[row]:
            assert discount[row] == 0.5**steps and not first[row + 1 : ahead[row] + 1].any()
            assert (obs[ahead[row]] - obs[row]).tolist() == [0, steps, steps]


def test_a_time_limit_is_not_an_ending_in_sequences():
    options = {"gamma": 0.9, "memory": "gru", "lr": 0.01, "prioritised": True, "batch_size": 64, **TINY}
    agent = small(partial(Counter, 5), "dqn", burn_in=5, **options).learn(12_000)
    assert float(stepwise(agent.policy, [0])[0].detach().max()) == pytest.approx(10, abs=1)


def test_actions_of_any_kind():
    for space in (spaces.Box(2, 5, (2,)), spaces.MultiDiscrete([2, 3])):
        agent = small(partial(Echo, action_space=space), memory="gru", compile=False, **TINY).learn(32)
        assert agent.predict(np.zeros(2))[0] in space


def test_lengths_that_were_not_given_fit_those_that_were():
    def chosen(algo, **settings):
        return agent_class(algo)("TMaze-v0", compile=False, **{"memory": "gru"} | settings)

    assert chosen("actor_critic", sequence_length=64).rollout.span == 64
    assert chosen("ppo", num_envs=32, sequence_length=100).rollout.span == 100
    assert chosen("trpo", rollout_steps=8).config.sequence_length == 8
    with pytest.raises(UserError, match="cannot pass 8 steps"):
        chosen("ppo", rollout_steps=8, sequence_length=9)
    assert chosen("dqn", memory="transformer").config.memory_window == 8 + 16 - 1
    assert chosen("dqn", memory="transformer", memory_window=50).config.burn_in == 50 - 16 + 1
