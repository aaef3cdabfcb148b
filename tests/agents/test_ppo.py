"""PPO's mathematics, and that it learns."""

from functools import partial

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger

from agents.core.distributions import Categorical
from agents.ppo import PPO, adapted_weight, clipped_objective, penalised_objective
from tests.agents.helpers import Match, images, replay_in_sb3, small, twin_of, weights
from tests.toy_envs import Counter, OneState

pytestmark = pytest.mark.filterwarnings("error:.*runs uncompiled")


def test_the_objectives_by_hand():
    ratio, advantage = torch.tensor([1.5, 1.5, 0.5, 0.5]), torch.tensor([1.0, -1.0, 1.0, -1.0])
    assert clipped_objective(ratio, advantage, 0.2) == pytest.approx((1.2 - 1.5 + 0.5 - 0.8) / 4)
    assert penalised_objective(ratio[:1], advantage[:1], torch.tensor([0.1]), 2) == pytest.approx(1.3)


def test_the_loss_does_not_broadcast():
    logits = torch.zeros(2, requires_grad=True)
    log_prob = Categorical(logits.log_softmax(0).expand(2, 1, 2)).log_prob(torch.tensor([[0], [1]]))
    clipped_objective((log_prob - log_prob.detach()).exp(), torch.tensor([1.0, 0.0]), 0.2).backward()
    assert logits.grad.tolist() == [0.25, -0.25]


def test_the_penalty_weight_adapts_once_an_iteration_and_is_kept(tmp_path):
    assert [adapted_weight(1, kl, 0.01) for kl in (0.02, 0.005, 0.01)] == [2, 0.5, 1]
    agent = small(Counter, objective="penalty", kl_target=1e-12, lr=0.01, epochs=5).learn(3 * 32)
    assert [row["train/kl_weight"] for row in agent.trainer.history] == [2, 4, 8]
    assert PPO(resume=agent.save(tmp_path)).beta == 8


@pytest.mark.parametrize("task", ["CartPole-v1", "MountainCarContinuous-v0"])
def test_updates_match_sb3s_on_the_same_rollout(task):
    shared = {"batch_size": 64, "gamma": 0.9, "gae_lambda": 0.8, "clip_range": 0.05, "normalize_advantage": False}
    plain = {"normalize_obs": False, "normalize_reward": False, "lr_schedule": "constant", "log_std_init": 0}
    ours = PPO(task, num_envs=1, rollout_steps=64, epochs=8, lr=3e-3, entropy_weight=0.01, **shared, **plain)
    theirs = sb3.PPO("MlpPolicy", task, 3e-3, n_steps=64, n_epochs=8, ent_coef=0.01, device="cpu", **shared)
    twin, before = twin_of(ours, theirs)
    ours.step(0)
    replay_in_sb3(ours.rollout, theirs)
    theirs.set_logger(Logger(None, []))
    theirs.train()

    assert theirs.logger.name_to_value["train/clip_fraction"] > 0.05
    for name, expected in twin.state_dict().items():
        moved, expected = ours.policy.state_dict()[name] - before[name], expected - before[name]
        assert (moved - expected).norm() < 0.01 * expected.norm(), name
    for tag in ("train/value_loss", "train/clip_fraction", "train/entropy_loss", "train/policy_gradient_loss"):
        assert ours.metrics()[tag] == pytest.approx(theirs.logger.name_to_value[tag], rel=0.01)


def test_the_penalty_solves_cartpole_too():
    assert PPO("CartPole-v1", objective="penalty").learn().summary["eval_mean"] >= 475


def test_the_bootstrap_is_from_the_last_observation():
    agent = small(Counter, num_envs=1, rollout_steps=7, normalize_obs=False)
    agent.rollout.collect(0.9, 0.9, False)
    assert agent.rollout.inputs[0].ravel().tolist() == [0, 1, 2, 0, 1, 2, 0, 1]
    expected = agent.policy(torch.tensor([[1.0], [2], [3], [1], [2], [3], [1]]))[1]
    assert agent.rollout.next_values.ravel() == pytest.approx(expected.tolist(), abs=1e-5)


@pytest.mark.parametrize("settings", [{"rollout_steps": 65, "batch_size": 64}, {"rollout_steps": 1}, {"batch_size": 1}])
def test_odd_minibatches_and_equal_advantages(settings):
    agent = small(OneState, num_envs=1, gamma=0, **settings).learn(130)
    assert all(np.isfinite(array).all() for array in weights(agent).values())
    assert set(np.concatenate(list(agent.rollout.minibatches(agent.batch_size, 1)))) == set(range(agent.rollout.size))


@pytest.mark.parametrize(("low", "high"), [(-0.1, 0.1), (2, 5)])
def test_the_first_ratio_is_1_where_actions_were_clipped(low, high):
    best = low + (high - low) * np.array([0.3, 0.7])
    make = partial(Match, spaces.Discrete(2), (0, 1), spaces.Box(low, high, (1,)), best)
    first = small(make, epochs=1, batch_size=32, log_std_init=0.5).learn(32)
    assert first.rollout.actions.max() > high
    assert first.metrics()["train/approx_kl"] == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("shape", [(3, 64, 64), (64, 64, 3), (40, 40), (7, 7, 3), (8, 8, 12), (12, 8, 8)])
def test_images_are_stored_as_bytes_and_scaled_once(shape):
    agent, seen = small(partial(Match, *images(*shape))), []
    agent.policy.encoder.parts[0].cnn.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    agent.policy(torch.full((1, *shape), 51, dtype=torch.uint8))
    assert agent.rollout.inputs[0].dtype == np.uint8
    assert seen[0].shape[2] == seen[0].shape[3] == shape[1]
    assert seen[0].unique().tolist() == pytest.approx([0.2])
