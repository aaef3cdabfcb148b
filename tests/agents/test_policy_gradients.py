"""The mathematics of REINFORCE, the actor-critic and TRPO."""

from functools import partial

import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import TransformReward
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.logger import Logger

from agents.actor_critic import ActorCritic, advantage_objective
from agents.core.distributions import Categorical
from agents.core.returns import discounted_returns
from agents.reinforce import REINFORCE, gradient_variance, policy_gradient_objective
from agents.trpo import TRPO, conjugate_gradient, natural_step
from runkit.descent import Weights
from tests.agents.helpers import counters, replay_in_sb3, small, twin_of, weights
from tests.toy_envs import Counter, Echo

pytestmark = pytest.mark.filterwarnings("error:.*runs uncompiled")

PLAIN = {"normalize_obs": False, "normalize_reward": False, "lr_schedule": "constant", "log_std_init": 0}


@pytest.mark.parametrize(("objective", "expected"), [(policy_gradient_objective, 0.5), (advantage_objective, 0.25)])
def test_the_losses_do_not_broadcast(objective, expected):
    logits = torch.zeros(2, requires_grad=True)
    log_prob = Categorical(logits.log_softmax(0).expand(2, 1, 2)).log_prob(torch.tensor([[0], [1]]))
    objective(log_prob, torch.tensor([1.0, 0.0])).backward()
    assert logits.grad.tolist() == [expected, -expected]


def test_returns_and_variance_by_hand():
    assert discounted_returns(np.array([1.0, 2, 4]), 0.5, 8.0).tolist() == [4, 6, 8]
    assert gradient_variance(np.array([[0.0, 1], [2, 5]])) == (2 + 8) / 2


@pytest.mark.parametrize("discount_weight", [False, True])
@pytest.mark.parametrize("baseline", ["none", "mean", "value"])
def test_reinforces_gradient_is_the_textbooks(baseline, discount_weight):
    options = {"baseline": baseline, "discount_weight": discount_weight, "entropy_weight": 0, "batch_size": 4}
    agent = small(partial(Echo, length=7), "reinforce", gamma=0.5, **options, **PLAIN)
    agent.mean_return = 0.3
    (episode, _), _ = agent.collector.collect(2, 0.5)
    policy, values = agent.policy(torch.from_numpy(episode.inputs[0]))
    gain = 0
    for t in range(7):
        to_go = sum(0.5 ** (k - t) * episode.rewards[k] for k in range(t, 7))
        weight = to_go - {"none": 0, "mean": 0.3, "value": values[t].item()}[baseline]
        gain += weight * (0.5**t if discount_weight else 1) * policy.parameters[t, 0, episode.actions[t, 0]]
    assert agent.learn_from(episode, 1.0)[0] == pytest.approx(agent.adam.weights.gradient(gain).numpy(), abs=1e-5)


def test_reinforce_keeps_whole_episodes_favours_no_short_ones_and_counts_every_step():
    agent = REINFORCE(SyncVectorEnv(counters(2, 5)), episodes=4)
    episodes, steps = agent.collector.collect(4, 0.9)
    assert [episode.inputs[0].ravel().tolist() for episode in episodes] == [[0, 1, 2], [0, 1, 2, 3, 4, 5]] * 2
    assert (steps, agent.collector.metrics()["rollout/ep_rew_mean"]) == (20, 3.5)


def test_reinforce_takes_an_endless_episode_in_pieces():
    episodes, steps = REINFORCE(partial(Counter, 10**6, "never")).collector.collect(2, 0.9)
    assert steps == 20_000 and not episodes[1].terminated
    assert episodes[1].inputs[0][[0, -1], 0].tolist() == [10_000, 20_000]


def test_each_baseline_lowers_the_variance():
    def variance(baseline):
        agent = REINFORCE(partial(Counter, 50, "terminated"), baseline=baseline, episodes=8, eval_every=0).learn(20_000)
        return np.median([row["train/gradient_variance"] for row in agent.trainer.history])

    none, mean, value = map(variance, ("none", "mean", "value"))
    assert none > 2 * mean > 20 * value


def test_the_actor_critics_advantage_is_the_td_error():
    agent = ActorCritic(Counter, num_envs=1, gamma=0.9, **PLAIN)
    assert agent.config.rollout_steps == 1
    value = agent.policy(torch.tensor([[0.0], [1], [2], [3]]))[1].tolist()
    for state in range(3):
        agent.rollout.collect(0.9, agent.config.gae_lambda, agent.config.normalize_advantage)
        assert agent.rollout.advantages.item() == pytest.approx(1 + 0.9 * value[state + 1] - value[state], abs=1e-5)


@pytest.mark.parametrize("task", ["CartPole-v1", "MountainCarContinuous-v0"])
def test_a_longer_rollout_makes_sb3s_a2c(task):
    ours = ActorCritic(task, num_envs=1, rollout_steps=64, lr=3e-3, gamma=0.9, entropy_weight=0.01, **PLAIN)
    theirs = sb3.A2C("MlpPolicy", task, 3e-3, 64, 0.9, ent_coef=0.01, use_rms_prop=False, device="cpu")
    check_same_step(ours, theirs)


@pytest.mark.parametrize("task", ["CartPole-v1", "MountainCarContinuous-v0"])
def test_trpos_step_is_sb3_contribs(task):
    shared = {"gamma": 0.9, "batch_size": 64, "normalize_advantage": False, "cg_damping": 0.1}
    ours = TRPO(task, num_envs=1, rollout_steps=64, epochs=3, cg_iterations=5, entropy_weight=0, **shared, **PLAIN)
    theirs = sb3_contrib.TRPO("MlpPolicy", task, n_steps=64, n_critic_updates=3, cg_max_steps=5, device="cpu", **shared)
    theirs.policy.optimizer.param_groups[0]["eps"] = 1e-5
    check_same_step(ours, theirs, only="actor")


def check_same_step(ours, theirs, only=""):
    twin, before = twin_of(ours, theirs)
    ours.step(0)
    replay_in_sb3(ours.rollout, theirs)
    theirs.set_logger(Logger(None, []))
    theirs.train()
    for name, expected in twin.state_dict().items():
        if name.startswith(only):
            assert (ours.policy.state_dict()[name] - expected).norm() < 0.02 * (expected - before[name]).norm(), name


@given(st.integers(1, 6), st.integers(0, 999))
def test_conjugate_gradient_solves_and_the_step_meets_the_limit(size, seed):
    rng = np.random.default_rng(seed)
    root, gradient = rng.normal(size=(size, size)), rng.normal(size=size)
    matrix = root @ root.T + np.eye(size)
    assert conjugate_gradient(matrix.dot, gradient, 20) == pytest.approx(np.linalg.solve(matrix, gradient), abs=1e-5)
    step = natural_step(matrix.dot, gradient, 0.01, 20)
    assert step @ matrix @ step / 2 == pytest.approx(0.01) and step @ gradient > 0


@pytest.mark.parametrize("actions", [spaces.Discrete(3), spaces.Box(-2, 2, (2,))])
def test_the_fisher_product_is_the_covariance_of_the_score(actions):
    agent = small(partial(Echo, action_space=actions), "trpo", hidden=(3,), num_envs=1, rollout_steps=4)
    agent.rollout.collect(0.9, 0.9, True)
    # Three Gauss-Hermite points a dimension integrate the product of two scores exactly.
    points, masses = np.polynomial.hermite_e.hermegauss(3)
    fisher = 0
    for obs in torch.from_numpy(agent.rollout.inputs[0][:4]):
        for i, j in np.ndindex(3, 3):
            policy = agent.policy.distribution(obs)
            if isinstance(actions, spaces.Discrete):
                action, mass = torch.tensor([[i]]), policy.parameters[0, 0, i].exp().item() / 3
            else:
                action, mass = policy.sample(torch.tensor(points[[i, j]])), masses[i] * masses[j] / masses.sum() ** 2
            score = agent.weights.gradient(policy.log_prob(action.detach()).sum()).numpy()
            fisher += mass * np.outer(score, score) / 4
    v = np.random.default_rng(0).normal(size=len(fisher))
    assert agent.captured_product(np.arange(4), v)[0] == pytest.approx(fisher @ v, abs=1e-4)


def actor(agent):
    return {name: array for name, array in weights(agent).items() if not name.startswith("critic")}


def test_zero_advantages_leave_the_policy_bit_identical():
    agent = small(partial(Echo, action_space=spaces.Discrete(1)), "trpo", **PLAIN)
    moving = small(Echo, "trpo", entropy_weight=0, **PLAIN)
    moving.rollout._estimate = lambda *_: moving.rollout.advantages.fill(0)
    for one in (agent, moving):
        before = actor(one)
        one.step(0)
        np.testing.assert_equal(actor(one), before)
        assert one.metrics()["train/is_line_search_success"] == 0


@pytest.mark.parametrize("length", [1e3, -1e-3, np.nan, np.inf])
def test_a_failed_line_search_leaves_the_policy_bit_identical(length):
    agent, rows = small("Pendulum-v1", "trpo"), np.arange(32)
    agent.rollout.collect(0.9, 0.9, True)
    before = actor(agent)
    with np.errstate(invalid="ignore"):
        agent.line_search(rows, length * agent.captured_gradient(rows)[0])
    np.testing.assert_equal(actor(agent), before)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", partial(Echo, spaces.Box(0, 255, (6, 6), np.uint8))])
def test_an_accepted_step_is_within_the_limit_after_the_critic_has_learned_too(env):
    agent, accepted = small(env, "trpo", kl_limit=0.05, fisher_rows=4), 0
    for _ in range(8):
        agent.step(0)
        accepted += agent.accepted
        assert agent.rollout.kl() == pytest.approx(agent.kl, abs=1e-5) and agent.kl <= 0.05
    assert accepted >= 4


def test_weights_cannot_move_from_under_a_captured_function():
    with pytest.raises(RuntimeError, match="Capture it later"):
        Weights(small(Echo).policy)


@pytest.mark.parametrize("algo", ["actor_critic", "trpo", "ppo"])
def test_the_policy_does_not_follow_noise_before_the_first_reward(algo):
    agent = small(lambda: TransformReward(Echo(), lambda _: 0.0), algo, entropy_weight=0, **PLAIN)
    before = actor(agent)
    np.testing.assert_equal(actor(agent.learn(320)), before)


def test_reinforce_plays_past_its_horizon_in_several_environments():
    agent = REINFORCE(SyncVectorEnv(counters(3, 7)), horizon=5)
    episodes, _ = agent.collector.collect(4, 0.9)
    assert [episode.inputs[0].ravel().tolist() for episode in episodes[1::2]] == [[0, 1, 2, 3, 4, 5], [5, 6, 7]]
    assert set(agent.collector.episodes.recent[:3, 0]) == {3, 7}


def test_an_optimiser_compiled_beside_an_ordinary_network_learns_the_same():
    make = partial(Echo, spaces.Box(0, 255, (6, 6), np.uint8))
    compiled, plain = (small(make, "actor_critic", compile=on).learn(64) for on in (True, False))
    assert compiled.hardware.compiles_optimiser and not plain.hardware.compiles_optimiser
    torch.testing.assert_close(weights(compiled), weights(plain), atol=1e-5, rtol=1e-3)


def test_a_rollout_without_a_reward_is_not_magnified():
    rollout = small(lambda: TransformReward(Echo(), lambda _: 0.0)).rollout
    rollout.rewarded = True
    rollout.collect(0.9, 0.9, True)
    assert rollout.advantages.any() and rollout.advantages == pytest.approx(rollout.targets - rollout.values, abs=1e-6)
