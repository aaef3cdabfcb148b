"""Faults that RL libraries are known for, each tried on every agent that could have it."""

import json
import random
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import agents
from agents import evaluate, watch
from agents.core.catalogue import AGENTS, CLASSICAL, agent_class
from agents.core.resolving import presets_of
from envs.own import IDS
from runkit.errors import UserError
from runkit.settings import build
from runkit.storage import read_state
from tests.agents.helpers import DEEP, Match, counters, images, interrupt_after, python, small, stored, untimed, weights
from tests.toy_envs import Counter, Echo, Faulty, OneLegal, OneState

pytestmark = pytest.mark.filterwarnings("error:.*runs uncompiled")

LEARNERS = [name for name in AGENTS if name != "value_iteration"]
POLICY_GRADIENTS = [name for name in DEEP if name != "dqn"]
every_agent = pytest.mark.parametrize("algo", list(AGENTS))
every_learner = pytest.mark.parametrize("algo", LEARNERS)
every_deep = pytest.mark.parametrize("algo", DEEP)
every_policy_gradient = pytest.mark.parametrize("algo", POLICY_GRADIENTS)


def value(agent, *observation):
    (part,) = agent.task.observations.parts
    return agent.policy.decide((np.array([observation], part.dtype),), None).value


# Endings


@every_learner
@pytest.mark.parametrize("ending", ["truncated", "terminated", "both"])
def test_a_time_limit_is_not_an_ending(algo, ending):
    one_step = {"dqn": {"batch_size": 128}, "reinforce": {}}.get(algo, {"gae_lambda": 0})
    settings = one_step | {"lr": 0.02} if algo in DEEP else {"lr": 0.02, "bins": (1,)}
    agent = small(partial(OneState, ending=ending), algo, gamma=0.9, **settings).learn(20_000)
    # Returns are 4.1 at the first visit and 2.63 on average. One-step targets solve V = 1 + 0.9 * 4/5 * V.
    ended = {"monte_carlo": 4.1, "reinforce": 2.63}.get(algo, 3.57)
    assert value(agent, 1) == pytest.approx(10 if ending == "truncated" else ended, abs=0.15)


class Doorstep(gym.Env):
    """Start at 0 and be cut at 1, or start at 1 and end with 8. The first is worth 8 gamma, whatever comes next."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(2))
        return np.float32([self.state]), {}

    def step(self, action):
        return np.float32([1]), 8.0 * self.state, self.state == 1, self.state == 0, {}


@every_learner
def test_the_bootstrap_is_from_the_last_observation(algo):
    agent = small(Doorstep, algo, gamma=0.5, lr=0.01 if algo in DEEP else 0.1).learn(4000)
    assert [value(agent, 0), value(agent, 1)] == pytest.approx([4, 8], abs=0.15)


@every_learner
def test_every_autoreset_mode_learns_the_same(algo):
    learned = [small(SyncVectorEnv(counters(3, 5), autoreset_mode=mode), algo).learn(320) for mode in AutoresetMode]
    for agent in learned:
        assert agent.steps == 320
        np.testing.assert_equal(weights(agent), weights(learned[0]))


@every_learner
def test_filler_steps_are_neither_learned_from_nor_counted(algo):
    class Counted(gym.vector.VectorWrapper):
        paid = 0

        def step(self, actions):
            answer = super().step(actions)
            self.paid += answer[1].sum()
            return answer

    env = Counted(AsyncVectorEnv([partial(Counter, 2, "terminated")] * 2, shared_memory=False))
    agent = small(env, algo, eval_env=partial(Counter, 2), gamma=0.5, lr=0.01 if algo in DEEP else 0.1).learn(3000)
    env.close()
    assert agent.steps == env.paid
    assert agent.metrics()["rollout/ep_len_mean"] == agent.metrics()["rollout/ep_rew_mean"] == 2
    assert [value(agent, 0), value(agent, 1)] == pytest.approx([1.5, 1], abs=0.05)


@every_learner
def test_a_reused_array_and_workers_change_nothing(algo):
    expected = weights(small(Counter, algo).learn(64))
    np.testing.assert_equal(weights(small(partial(Counter, reuse=True), algo).learn(64)), expected)
    agent = small(Counter, algo, workers=2).learn(64)
    agent.close()
    np.testing.assert_equal(weights(agent), expected)


# Spaces


PICTURE, (DARK, LIGHT) = images(8, 8, 3)
GRID = spaces.MultiDiscrete([[2, 3], [4, 2]]), np.array([[[0, 2], [3, 1]], [[0, 2], [1, 1]]])
BITS = spaces.MultiBinary(2), np.int8([[0, 1], [1, 1]])
FOR_ALL = {
    "starts": (spaces.Discrete(2, start=2), (2, 3), spaces.Discrete(3, start=-1), (1, -1)),
    "float64 near 1000": (spaces.Box(-np.inf, np.inf, (1,), np.float64), (np.array([1000.0]), np.array([1000.5]))),
    "tuple": (spaces.Tuple([spaces.Discrete(4), spaces.Discrete(2)]), ((3, 0), (3, 1))),
    "2-D MultiDiscrete": GRID,
    "MultiBinary": BITS,
}
PICTURES = {
    "dict": (
        spaces.Dict({"picture": PICTURE, "speed": spaces.Box(-1, 1, (2,))}),
        ({"picture": DARK, "speed": np.zeros(2, "f")}, {"picture": LIGHT, "speed": np.zeros(2, "f")}),
    ),
    **{str(shape): images(*shape) for shape in [(3, 64, 64), (64, 64, 3), (40, 40), (7, 7, 3), (2, 9, 9, 3)]},
}
CHOICES = {
    "2-D choices": (*GRID, spaces.MultiDiscrete([[2, 3], [3, 2]]), np.array([[[0, 2], [0, 1]], [[1, 0], [2, 1]]])),
    "switches": (*BITS, spaces.MultiBinary(3), [[0, 1, 1], [1, 1, 0]]),
}
LESSONS = FOR_ALL | PICTURES | CHOICES


@pytest.mark.parametrize(
    ("algo", "name"),
    [
        *((algo, name) for algo in LEARNERS for name in FOR_ALL),
        # Every agent reads images through one encoder, so the quickest two try each layout.
        *((algo, name) for algo in ("dqn", "actor_critic") for name in PICTURES),
        *((algo, name) for algo in ("trpo", "ppo") for name in ("dict", "(40, 40)")),
        ("reinforce", "dict"),
        *((algo, name) for algo in LEARNERS if algo != "dqn" for name in CHOICES),
    ],
)
def test_every_kind_of_space_is_learned_and_saved(algo, name, tmp_path):
    env, make = Match(*LESSONS[name]), partial(Match, *LESSONS[name])
    if name in PICTURES:
        agent = agent_class(algo)(make, steps=10_000, eval_every=1500, stop_at=0).learn()
    else:
        settings = ({"lr": 3e-3} if algo in DEEP else {}) | ({"episodes": 16} if algo == "reinforce" else {})
        agent = small(make, algo, **settings).learn(3200)
    policy = agents.load(agent.save(tmp_path))
    for shown, best in zip(env.shown, env.best, strict=True):
        action, _ = policy.predict(shown, deterministic=True)
        assert action in env.action_space
        np.testing.assert_array_equal(action, best)


@every_learner
def test_a_space_that_no_agent_takes_is_named_before_the_first_step(algo):
    with pytest.raises(UserError, match="Text"):
        small(partial(Echo, spaces.Text(5)), algo)


@pytest.mark.parametrize("algo", [name for name in AGENTS if name not in POLICY_GRADIENTS])
def test_continuous_actions_are_sent_to_an_agent_that_takes_them(algo):
    with pytest.raises(UserError, match="ppo"):
        small("Pendulum-v1", algo)


@every_policy_gradient
@pytest.mark.parametrize(("low", "high"), [(-0.1, 0.1), (2, 5)])
def test_bounded_actions_are_stored_as_drawn_and_learned(algo, low, high):
    best = low + (high - low) * np.array([0.3, 0.7])
    make = partial(Match, spaces.Discrete(2), (0, 1), spaces.Box(low, high, (1,)), best)
    first = small(make, algo, log_std_init=3, num_envs=16).learn(1)
    assert (first.collector if algo == "reinforce" else first.rollout).actions.max() > high
    settings = {"episodes": 16, "num_envs": 16} if algo == "reinforce" else {}
    agent = agent_class(algo)(make, eval_every=0, **settings).learn(10_000 if algo == "reinforce" else 40_000)
    assert agent.predict([0, 1], deterministic=True)[0][:, 0] == pytest.approx(best, abs=0.05 * (high - low))


@every_learner
@pytest.mark.parametrize("via", ["info", "method"])
def test_masks_hold_in_training_and_evaluation(algo, via):
    agent = small(partial(OneLegal, via=via), algo, eval_every=32).learn(96)
    assert agent.summary["eval_mean"] == 5
    assert agent.metrics().get("train/entropy_loss", 0) == 0
    assert agent.predict(3, action_masks=np.arange(1000) == 9)[0] == 9
    with pytest.raises(UserError, match="empty action mask"):
        small(partial(OneLegal, 4, via=via, empty_at=2), algo).learn(96)


# Networks


@every_policy_gradient
def test_a_batch_of_one_with_equal_advantages(algo):
    settings = {"episodes": 1} if algo == "reinforce" else {"rollout_steps": 1, "normalize_advantage": True}
    agent = small(partial(OneState, 1), algo, num_envs=1, gamma=0, **settings).learn(20)
    assert all(np.isfinite(array).all() for array in weights(agent).values())
    assert np.isfinite(list(agent.metrics().values())).all()


@every_deep
def test_dropout_and_batch_norm_leave_the_policy_one_policy(algo, monkeypatch):
    def noisy(size):
        return torch.nn.Sequential(torch.nn.BatchNorm1d(size), torch.nn.Dropout())

    monkeypatch.setattr("agents.core.encoders.Normaliser", type("Noisy", (), {"__new__": lambda _, size: noisy(size)}))
    settings = {"epochs": 1, "batch_size": 32} if algo == "ppo" else {}
    agent = small("CartPole-v1", algo, compile=False, **settings).learn(32)
    assert agent.metrics().get("train/approx_kl", 0) == pytest.approx(0, abs=1e-7)
    assert len({value(agent, 1, 0, 0.1, 3) for _ in range(10)}) == 1
    if algo == "dqn":
        agent.captured_sync()
        assert torch.equal(agent.target(torch.ones(2, 4)), agent.policy(torch.ones(2, 4)))


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        *((algo, "Acrobot-v1", {"activation": "silu", "hidden": (20,)}) for algo in DEEP),
        *((algo, "Pendulum-v1", {"activation": "elu"}) for algo in POLICY_GRADIENTS),
        *((algo, "Taxi-v4", {"activation": "relu"}) for algo in DEEP),
        ("ppo", "Pendulum-v1", {"objective": "penalty"}),
        ("ppo", "Taxi-v4", {"objective": "penalty"}),
        ("dqn", "CartPole-v1", {"prioritised": True}),
        *(
            (algo, partial(Echo, spaces.MultiDiscrete([3, 4]), spaces.MultiDiscrete([2, 5])), {"hidden": ()})
            for algo in POLICY_GRADIENTS
        ),
    ],
)
def test_compiled_and_eager_learn_the_same(algo, env, settings):
    settings = settings | ({"cg_iterations": 3} if algo == "trpo" else {})  # each one magnifies rounding errors
    compiled, eager = (small(env, algo, compile=on, eval_max_steps=5, **settings).learn(64) for on in (True, False))
    assert (compiled.hardware.compiled, eager.hardware.compiled) == (True, False)
    torch.testing.assert_close(weights(compiled), weights(eager), atol=1e-4, rtol=1e-3)


@every_deep
def test_divergence_is_an_error_and_is_never_saved(algo, tmp_path):
    with pytest.raises(UserError, match="diverged"):
        small("CartPole-v1", algo, lr=1e30, activation="relu", out=tmp_path, checkpoint_every=1).learn(1000)
    assert all(np.isfinite(array).all() for array in weights(agent_class(algo)(resume=tmp_path)).values())


@every_deep
def test_the_normaliser_is_saved_and_frozen(algo, tmp_path):
    shown = np.float32([[1000.0], [1000.5]])
    agent = small(partial(Match, spaces.Box(0, 2000, (1,)), shown), algo, eval_every=32).learn(320)
    assert agent.policy.encoder.parts[0].normaliser.seen == 320
    script = f"import agents, numpy; print(agents.load('.').state_values((numpy.float32({shown.tolist()}),)).tolist())"
    answer = python("-c", script, cwd=agent.save(tmp_path))
    assert json.loads(answer.stdout) == agent.best.state_values((shown,)).tolist()


# Seeds, budgets and resuming


@every_learner
@pytest.mark.parametrize("env", ["CartPole-v1", "Blackjack-v1"])
def test_the_seed_alone_decides_the_weights(algo, env):
    def learned(**settings):
        arrays = weights(small(env, algo, native=env == "CartPole-v1", **settings).learn(256)).values()
        return b"".join(array.tobytes() for array in arrays)

    first = learned(seed=3)
    torch.rand(5), np.random.rand(5), random.random()
    assert learned(seed=3, eval_every=32, eval_episodes=3) == first != learned(seed=4)


@every_learner
def test_neighbouring_seeds_start_apart(algo):
    starts = []

    class Watched(gym.Wrapper):
        def reset(self, **options):
            obs, info = super().reset(**options)
            starts.append(obs.tobytes())
            return obs, info

    for seed in (0, 1):
        small(lambda: Watched(Echo()), algo, seed=seed, num_envs=4)
    assert len(set(starts)) == len(starts) >= 8


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        *((algo, "CartPole-v1", {}) for algo in LEARNERS),
        ("dqn", "CartPole-v1", {"prioritised": True, "buffer_size": 300, "target_every": 100}),
        ("dqn", "Taxi-v4", {}),
        ("ppo", "Pendulum-v1", {"objective": "penalty"}),
        ("trpo", "Pendulum-v1", {}),
        ("reinforce", "CartPole-v1", {"baseline": "mean", "num_envs": 1}),
    ],
)
def test_five_interruptions_change_nothing(tmp_path, algo, env, settings):
    settings = settings | {"steps": 1600, "eval_every": 100, "lr_schedule": "cosine"}
    small(env, algo, out=tmp_path / "whole", **settings).learn()
    agent = small(env, algo, out=tmp_path / "broken", **settings)
    for _ in range(5):
        interrupt_after(agent, 3)
        agent, steps = agent_class(algo)(resume=tmp_path / "broken"), agent.steps
        assert 0 < agent.steps == steps < 1600
    agent.learn()
    np.testing.assert_equal(stored(tmp_path / "broken"), stored(tmp_path / "whole"))
    assert untimed(tmp_path / "broken") == untimed(tmp_path / "whole")


@every_learner
def test_a_tiny_budget_reports_the_true_count(algo):
    made = []
    agent = agent_class(algo)(lambda: made.append(Echo()) or made[-1], eval_env=Echo).learn(100)
    assert agent.summary["steps"] == sum(len(env.received) for env in made) >= 100
    rates = [row["train/learning_rate"] for row in agent.trainer.history]
    assert rates[0] == agent.config.lr and min(rates) > 0


@every_learner
@pytest.mark.parametrize("fault", ["nan", "shape"])
def test_a_fault_in_the_environment_leaves_the_last_checkpoint(algo, tmp_path, fault):
    with pytest.raises(UserError, match=r"Faulty.*step 1,234.*observation"):
        small(partial(Faulty, fault), algo, num_envs=1, out=tmp_path, checkpoint_every=400).learn(2000)
    assert agent_class(algo)(Echo, resume=tmp_path).steps == 1200
    assert agents.load(tmp_path).predict(np.zeros(2))[0] in (0, 1)


# Evaluating and loading


@every_learner
def test_evaluation_is_unbiased_and_unscaled(algo):
    assert small(SyncVectorEnv(counters(1, 100)), algo, eval_episodes=10).learn(32).summary["eval_mean"] == 50.5


@every_learner
def test_evaluation_stops_at_a_cap(algo):
    summary = small("CliffWalking-v1", algo).learn(1).summary
    assert summary["eval_capped"] == 2 and summary["eval_mean"] <= -10_000


@every_agent
def test_loading_imports_nothing_that_the_run_names(algo, tmp_path, monkeypatch):
    folder = small("FrozenLake-v1", algo).learn(32).save(tmp_path)
    (folder / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(folder)
    config = json.loads((folder / "config.json").read_text())
    for entry, message in [("planted:Env", "inside the run"), ("os:getcwd", "neither a registered id")]:
        config["settings"]["env"] = entry
        (folder / "config.json").write_text(json.dumps(config))
        assert agents.load(folder).predict(0)[0] in range(4)
        with pytest.raises(UserError, match=message):
            agent_class(algo)(resume=folder)


@every_agent
def test_a_half_written_file_is_named(algo, tmp_path):
    folder = small("FrozenLake-v1", algo).learn(32).save(tmp_path)
    for path in (folder / name for name in ("checkpoint.safetensors", "policy.safetensors", "config.json")):
        path.write_bytes(path.read_bytes()[:300])
        with pytest.raises(UserError, match=path.name):
            agents.load(tmp_path), agent_class(algo)(resume=tmp_path)


@every_agent
def test_each_command_trains_and_its_run_is_watched_and_scored(algo, tmp_path):
    done = python("-m", f"agents.{algo}", "--env", "FrozenLake-v1", "--steps", 500, "--out", "run", cwd=tmp_path)
    assert done.returncode == 0 and "Score: " in done.stdout, done.stderr
    assert read_state(tmp_path / "run" / "checkpoint.safetensors")["learner"]["steps"] > 0
    assert evaluate.score(evaluate.Config(run=str(tmp_path / "run"), episodes=3))["eval_episodes"] == 3
    watch.watch(watch.Config(run=str(tmp_path / "run"), record=str(tmp_path / "clip.gif"), episodes=1, max_steps=3))
    assert (tmp_path / "clip.gif").read_bytes().startswith(b"GIF")


@pytest.mark.parametrize("algo", [*AGENTS, *CLASSICAL])
def test_every_preset_is_valid(algo):
    for task, preset in presets_of(algo).items():
        assert task.removesuffix(" pixels").removesuffix(" kmeans") in {*gym.registry, *IDS}
        build(agent_class(algo).config_class, preset)


@every_deep
def test_cartpole_is_solved_as_sb3s_evaluator_sees_it(algo):
    agent = agent_class(algo)("CartPole-v1").learn()
    assert evaluate_policy(agent, Monitor(gym.make("CartPole-v1")), 5)[0] >= 475
