"""PPO's mathematics, and that it learns."""

import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor

from agents.core.distributions import Categorical
from agents.ppo import PPO, adapted_weight, clipped_objective, penalised_objective
from runkit.errors import UserError
from tests.agents.helpers import Match, small, weights
from tests.toy_envs import Counter, Echo, OneLegal, OneState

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
    policy = theirs.policy
    twin = torch.nn.ModuleDict({
        "actor": torch.nn.Sequential(*policy.mlp_extractor.policy_net, policy.action_net),
        "critic": torch.nn.Sequential(*policy.mlp_extractor.value_net, policy.value_net),
    })  # fmt: skip
    twin.load_state_dict(ours.policy.state_dict(), strict=False)
    before = copy.deepcopy(twin.state_dict())

    ours.step(0)
    rollout, buffer = ours.rollout, theirs.rollout_buffer
    obs, actions = torch.from_numpy(rollout.inputs[0][:, 0]), torch.from_numpy(rollout.actions[:, 0])
    with torch.no_grad():
        values, log_probs, _ = policy.evaluate_actions(obs[:-1], actions[:, 0] if "Cart" in task else actions)
        for t in range(64):
            starts = rollout.terminated[t - 1] & (t > 0)
            buffer.add(obs[t].numpy(), actions[t].numpy(), rollout.rewards[t], starts, values[t], log_probs[t])
        buffer.compute_returns_and_advantage(policy.predict_values(obs[-1:]), rollout.terminated[-1])
    theirs.set_logger(Logger(None, []))
    theirs.train()

    assert theirs.logger.name_to_value["train/clip_fraction"] > 0.05
    for name, expected in twin.state_dict().items():
        moved, expected = ours.policy.state_dict()[name] - before[name], expected - before[name]
        assert (moved - expected).norm() < 0.01 * expected.norm(), name
    for tag in ("train/value_loss", "train/clip_fraction", "train/entropy_loss", "train/policy_gradient_loss"):
        assert ours.metrics()[tag] == pytest.approx(theirs.logger.name_to_value[tag], rel=0.01)


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("Acrobot-v1", {"activation": "silu", "hidden": (20,)}),
        ("Pendulum-v1", {"objective": "penalty", "activation": "elu"}),
        ("Taxi-v4", {"objective": "penalty", "activation": "relu"}),
        (partial(Echo, spaces.MultiDiscrete([3, 4]), spaces.MultiDiscrete([2, 5])), {"hidden": ()}),
    ],
)
def test_compiled_and_eager_learn_the_same(env, settings):
    compiled, eager = (small(env, compile=on, eval_max_steps=5, **settings).learn(64) for on in (True, False))
    assert (compiled.hardware.compiled, eager.hardware.compiled) == (True, False)
    torch.testing.assert_close(weights(compiled), weights(eager), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("objective", ["clip", "penalty"])
def test_cartpole_is_solved_as_sb3s_evaluator_sees_it(objective):
    agent = PPO("CartPole-v1", objective=objective).learn()
    assert evaluate_policy(agent, Monitor(gym.make("CartPole-v1")), 5)[0] >= 475


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(("ending", "value"), [("truncated", 10), ("terminated", 3.57), ("both", 3.57)])
def test_a_time_limit_is_not_an_ending(ending, value, scaled):
    settings = {"gamma": 0.9, "gae_lambda": 0, "lr": 0.02, "rollout_steps": 10, "batch_size": 20, "epochs": 10}
    agent = small(partial(OneState, ending=ending), normalize_reward=scaled, **settings).learn(8000)
    assert (agent.policy(torch.ones(1, 1))[1] * agent.policy.value_scale).item() == pytest.approx(value, abs=0.1)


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
def test_bounded_actions_are_stored_as_drawn_and_learned(low, high):
    best = low + (high - low) * np.array([0.3, 0.7])
    make = partial(Match, spaces.Discrete(2), (0, 1), spaces.Box(low, high, (1,)), best)
    first = small(make, epochs=1, batch_size=32, log_std_init=0.5).learn(32)
    assert first.rollout.actions.max() > high
    assert first.metrics()["train/approx_kl"] == pytest.approx(0, abs=1e-7)
    actions, _ = PPO(make, eval_every=0).learn(30_000).predict([0, 1], deterministic=True)
    assert actions[:, 0] == pytest.approx(best, abs=0.05 * (high - low))


def test_dropout_and_batch_norm_leave_the_policy_one_policy(monkeypatch):
    def noisy(size):
        return torch.nn.Sequential(torch.nn.BatchNorm1d(size), torch.nn.Dropout())

    monkeypatch.setattr("agents.core.encoders.Normaliser", type("Noisy", (), {"__new__": lambda _, size: noisy(size)}))
    agent = small("Pendulum-v1", epochs=1, batch_size=32, compile=False).learn(32)
    assert agent.metrics()["train/approx_kl"] == pytest.approx(0, abs=1e-7)
    assert len({agent.predict([1, 0, 3], deterministic=True)[0].item() for _ in range(10)}) == 1


def images(*shape):
    return spaces.Box(0, 255, shape, np.uint8), (np.zeros(shape, np.uint8), np.full(shape, 200, np.uint8))


PICTURE, (DARK, LIGHT) = images(8, 8, 3)
LESSONS = {
    "starts": (spaces.Discrete(2, start=2), (2, 3), spaces.Discrete(3, start=-1), (1, -1)),
    "float64 near 1000": (spaces.Box(0, 2000, (1,), np.float64), (np.array([1000.0]), np.array([1000.5]))),
    "tuple": (spaces.Tuple([spaces.Discrete(4), spaces.Discrete(2)]), ((3, 0), (3, 1))),
    "dict": (
        spaces.Dict({"picture": PICTURE, "speed": spaces.Box(-1, 1, (2,))}),
        ({"picture": DARK, "speed": np.zeros(2, "f")}, {"picture": LIGHT, "speed": np.zeros(2, "f")}),
    ),
    "2-D MultiDiscrete": (
        *(spaces.MultiDiscrete([[2, 3], [4, 2]]), np.array([[[0, 2], [3, 1]], [[0, 2], [1, 1]]])),
        *(spaces.MultiDiscrete([[2, 3], [3, 2]]), np.array([[[0, 2], [0, 1]], [[1, 0], [2, 1]]])),
    ),
    "MultiBinary": (spaces.MultiBinary(2), np.int8([[0, 1], [1, 1]]), spaces.MultiBinary(3), [[0, 1, 1], [1, 1, 0]]),
    **{str(shape): images(*shape) for shape in [(3, 64, 64), (64, 64, 3), (40, 40), (7, 7, 3), (2, 9, 9, 3)]},
}


@pytest.mark.parametrize("name", LESSONS)
def test_every_kind_of_space_is_learned_and_saved(name, tmp_path):
    import agents

    env = Match(*LESSONS[name])
    agent = small(partial(Match, *LESSONS[name]), lr=3e-4 if "(" in name else 3e-3, epochs=4).learn(640)
    policy = agents.load(agent.save(tmp_path))
    for shown, best in zip(env.shown, env.best, strict=True):
        action, _ = policy.predict(shown, deterministic=True)
        assert action in env.action_space
        np.testing.assert_array_equal(action, best)


@pytest.mark.parametrize("shape", [(3, 64, 64), (64, 64, 3), (40, 40), (7, 7, 3), (8, 8, 12), (12, 8, 8)])
def test_images_are_stored_as_bytes_and_scaled_once(shape):
    agent, seen = small(partial(Match, *images(*shape))), []
    agent.policy.encoder[0].cnn.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    agent.policy(torch.full((1, *shape), 51, dtype=torch.uint8))
    assert agent.rollout.inputs[0].dtype == np.uint8
    assert seen[0].shape[2] == seen[0].shape[3] == shape[1]
    assert seen[0].unique().tolist() == pytest.approx([0.2])


@pytest.mark.parametrize("via", ["info", "method"])
def test_masks_hold_in_training_and_evaluation(via):
    agent = small(partial(OneLegal, via=via), eval_every=32, objective="penalty").learn(96)
    assert agent.summary["eval_mean"] == 5
    assert agent.metrics()["train/entropy_loss"] == 0
    assert agent.predict(3, action_masks=np.arange(1000) == 9)[0] == 9


def test_divergence_is_an_error_and_is_never_saved(tmp_path):
    with pytest.raises(UserError, match="diverged"):
        small("Pendulum-v1", lr=1e30, out=tmp_path, checkpoint_every=1).learn(1000)
    assert all(np.isfinite(array).all() for array in weights(PPO(resume=tmp_path)).values())
