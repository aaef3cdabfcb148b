"""DQN's mathematics, and that it learns."""

import copy
from functools import partial

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples

import agents
from agents.core.q_policy import dueling_values
from agents.dqn import DQN, td_target
from runkit.errors import UserError
from tests.agents.helpers import Match, drawn, small, weights
from tests.toy_envs import Echo, Locked

pytestmark = pytest.mark.filterwarnings("error:.*runs uncompiled")


def test_targets_and_dueling_by_hand():
    reward, discount, later = torch.ones(2), torch.tensor([0.5, 0]), torch.tensor([[4.0, 10], [4, 10]])
    assert td_target(reward, discount, later, later).tolist() == [6, 1]
    assert td_target(reward, discount, later, torch.tensor([[1.0, 0], [1, 0]])).tolist() == [3, 1]
    assert dueling_values(torch.tensor([[5.0]]), torch.tensor([[1.0, 2, 6]])).tolist() == [[3, 4, 8]]


def test_updates_match_sb3s_on_the_same_samples(monkeypatch):
    plain = {"double": False, "dueling": False, "n_step": 1, "normalize_obs": False, "normalize_reward": False}
    shared = {"batch_size": 32, "gamma": 0.9, "max_grad_norm": 1.0}
    ours = small("Acrobot-v1", "dqn", hidden=(64, 64), activation="relu", learning_starts=10**6, **plain, **shared)
    theirs = sb3.DQN("MlpPolicy", "Acrobot-v1", 3e-3, 10, policy_kwargs={"optimizer_kwargs": {"eps": 1e-5}}, **shared)
    theirs.set_logger(Logger(None, []))
    monkeypatch.setattr("torch.nn.functional.smooth_l1_loss", torch.nn.functional.mse_loss)
    ours.learn(640)
    for network in (ours.policy, ours.target):
        network.network.load_state_dict(theirs.q_net.q_net.state_dict())
    before = copy.deepcopy(theirs.q_net.q_net.state_dict())

    for _ in range(10):
        (obs,), action, reward, discount, _, (later,), _ = drawn(ours.replay, 1, 0.9)
        ours.captured_update(3e-3)
        arrays = obs, action, later, np.float32(discount == 0)[:, None], reward[:, None]
        samples = ReplayBufferSamples(*(torch.from_numpy(array).to(theirs.device) for array in arrays))
        theirs.replay_buffer.sample = lambda *_, samples=samples, **__: samples
        theirs.train(1)
    for name, expected in theirs.q_net.q_net.state_dict().items():
        ended = ours.policy.network.state_dict()[name]
        assert (ended - expected.cpu()).norm() < 0.01 * (expected - before[name]).norm(), name


def test_ties_are_broken_evenly_and_epsilon_explores_legal_actions(tmp_path):
    agent = small(partial(Echo, action_space=spaces.Discrete(3)), "dqn", hidden=(), dueling=False, epsilon_end=0.3)
    with torch.no_grad():
        agent.policy.network[0].weight.zero_()
        agent.policy.network[0].bias.copy_(torch.tensor([1.0, 1, 0]))
    policy, obs = agents.load(agent.save(tmp_path)), np.zeros((20_000, 2))
    policy.rng = np.random.default_rng(0)

    def shares(**options):
        return np.bincount(policy.predict(obs, **options)[0], minlength=3) / len(obs)

    assert shares() == pytest.approx([0.45, 0.45, 0.1], abs=0.01)
    assert shares(action_masks=[[0, 1, 1]] * len(obs)) == pytest.approx([0, 0.85, 0.15], abs=0.01)
    assert shares(deterministic=True).tolist() == [1, 0, 0]


def test_the_target_stands_still_and_then_agrees_with_its_source():
    agent = small("CartPole-v1", "dqn", target_every=96)
    start = agent.target.snapshot()
    agent.step(0), agent.step(0)
    np.testing.assert_equal(agent.target.snapshot(), start)
    learned = weights(agent)["network.0.weight"]
    agent.step(0)
    np.testing.assert_equal(agent.target.snapshot()["weights"]["network.0.weight"], learned)
    agent.captured_sync()
    obs = torch.rand(5, 4)
    assert torch.equal(agent.target(obs), agent.policy(obs)) and agent.policy.value_scale != 1


@pytest.mark.parametrize("double", [False, True])
def test_an_illegal_action_is_in_no_target(double):
    settings = {"gamma": 0.5, "normalize_obs": False, "hidden": (), "lr": 0.05, "epsilon_end": 1}
    agent = small(Locked, "dqn", double=double, **settings).learn(6400)
    assert agent.policy(torch.tensor([[0.01]]))[0].tolist() == pytest.approx([0, 10], abs=0.5)


@pytest.mark.parametrize("source", ["workers", *AutoresetMode])
def test_the_last_mask_comes_through_workers_and_vector_environments(source):
    env = Locked if source == "workers" else AsyncVectorEnv([Locked] * 2, autoreset_mode=source)
    agent = small(env, "dqn", workers=2 * (source == "workers"))
    agent.step(0)
    (agent if source == "workers" else env).close()
    sample = drawn(agent.replay, 1, 0.5)
    cut = sample.discount > 0
    assert cut.any() and sample.later[1][cut].tolist() == [[True, False]] * cut.sum()


@pytest.mark.parametrize("option", ["double", "dueling", "prioritised", "n_step"])
def test_each_option_changes_what_is_learned(option):
    plain = {"double": False, "dueling": False, "prioritised": False, "n_step": 1, "target_every": 1000}
    first, second = (
        weights(small("CartPole-v1", "dqn", **plain | change).learn(320))["network.0.weight"]
        for change in ({}, {option: 3 if option == "n_step" else True})
    )
    assert not np.allclose(first, second)


@pytest.mark.parametrize("prioritised", [False, True])
def test_values_are_expectations_however_rare_the_reward(prioritised):
    class Lottery(Match):
        def step(self, action):
            return 0, 100.0 * (self.np_random.random() < 0.1) if action else 5.0, True, False, {}

    make = partial(Lottery, spaces.Discrete(1), (0, 0))
    agent = DQN(make, prioritised=prioritised, epsilon_end=1, eval_every=0, eval_episodes=1).learn(20_000)
    assert agent.policy(torch.zeros(1, dtype=torch.int64))[0].tolist() == pytest.approx([5, 10], abs=1)


def test_epsilon_falls_and_stays():
    history = small(Echo, "dqn", epsilon_start=0.9, epsilon_end=0.1, epsilon_fraction=0.5).learn(128).trainer.history
    assert [row["rollout/exploration_rate"] for row in history] == pytest.approx([0.9, 0.5, 0.1, 0.1])


@pytest.mark.parametrize("space", [spaces.Box(-1, 1, (1,)), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)])
def test_other_actions_are_sent_to_an_agent_that_takes_them(space):
    with pytest.raises(UserError, match=r"only a Discrete.*agents\.ppo"):
        DQN(partial(Echo, action_space=space))
