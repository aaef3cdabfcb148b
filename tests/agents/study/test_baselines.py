import inspect
import itertools
import math
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from agents.core.catalogue import AGENTS, agent_class
from agents.core.evaluation import evaluate
from agents.ppo import PPOConfig
from agents.study import trial
from agents.study.baselines import CLASSES, POLICY_SETTINGS, Baseline, build_model
from agents.study.counterparts import COUNTERPARTS, PPO
from agents.study.matchup import evaluation_interval, prepare
from agents.study.settings import ZOO, default_settings, matched_settings, unmatched, zoo_notes, zoo_settings
from agents.study.translation import Translation
from envs.task import Task
from runkit.errors import UserError
from runkit.loop import Plan, Trainer
from tests.toy_envs import Echo, OneLegal

TINY = {"n_envs": 2, "n_steps": 16, "batch_size": 16, "n_epochs": 1}
DEFAULTS = PPO.defaults
LIKE_SB3 = ("dqn", "actor_critic", "trpo", "ppo")


def baseline(task, settings, budget, before_scoring=lambda: None, algo="ppo"):
    def judge(act, seed):
        before_scoring()
        return evaluate(act, task.batch(2), 2, seed, 10)

    return Baseline(build_model(task, settings, 0, algo), task, budget, judge)


@pytest.mark.parametrize(
    ("algo", "env", "small"),
    [
        ("ppo", "Pendulum-v1", TINY),
        ("actor_critic", "Pendulum-v1", {"n_envs": 2}),
        ("trpo", "Pendulum-v1", {"n_steps": 16, "batch_size": 16, "n_critic_updates": 2, "cg_max_steps": 3}),
        ("dqn", "Acrobot-v1", {"net_arch": [8], "target_update_interval": 20, "train_freq": 16}),  # an update a step
        ("dqn", "MountainCar-v0", {"net_arch": [8], "learning_starts": 32, "n_envs": 2, "n_steps": 3}),
    ],
)
def test_our_loop_and_evaluations_leave_sb3_with_the_weights_of_its_own_learn(algo, env, small, tmp_path, monkeypatch):
    import torch._dynamo  # which makes a folder of its own

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    task = Task(env, native=False)
    settings = (
        zoo_settings(task, algo) | small | {"norm_obs": True, "norm_reward": True, "learning_rate_schedule": "linear"}
    )
    alone = build_model(task, settings, 0, algo)
    untrained = alone.policy.parameters_to_vector()
    assert not np.array_equal(alone.learn(120).policy.parameters_to_vector(), untrained)
    learner = baseline(task, settings, 120, lambda: (np.random.seed(1), torch.rand(1)), algo)
    Trainer(learner).run(Plan("", 0, 120, 32, 0, None), None, False)
    assert learner.steps == alone.num_timesteps == 128
    assert np.array_equal(learner.model.policy.parameters_to_vector(), alone.policy.parameters_to_vector())
    assert np.array_equal(learner.normaliser.obs_rms.mean, alone.env.obs_rms.mean)
    assert not list(tmp_path.iterdir())


def test_a_snapshot_is_scored_with_its_own_frozen_statistics():
    task = Task(lambda: Echo(spaces.Box(1000, 1002, (2,)), spaces.Box(-1, 1, (1,))))
    learner = baseline(task, DEFAULTS | TINY | {"norm_obs": True}, 1000)
    learner.step(0)
    snapshot, raw = learner.snapshot(), np.array([[1000.5, 1001.5]], np.float32)
    standard = (raw - snapshot["statistics"].mean) / np.sqrt(snapshot["statistics"].var + 1e-8)
    expected = learner.model.predict(standard, deterministic=True)[0]
    learner.step(0)
    learner.judge = lambda act, seed: act((raw,), True)
    assert learner.score(snapshot, 0, True) == pytest.approx(expected)


def test_neighbouring_seeds_share_no_environment():
    task = Task("CartPole-v1", native=False)
    starts = [build_model(task, DEFAULTS | {"n_envs": 4}, seed).env.reset() for seed in (0, 1)]
    assert len(np.unique(np.concatenate(starts), axis=0)) == 8


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (spaces.Discrete(3, start=2), spaces.Discrete(3, start=-1)),
        (spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 9, (2,), np.int64)]), spaces.MultiDiscrete([[2, 3], [2, 2]])),
        (spaces.Dict(a=spaces.Dict(b=spaces.MultiBinary([2, 2]))), spaces.MultiBinary([2, 2])),
        (spaces.MultiDiscrete([[2, 3]], start=[[1, -1]]), spaces.Box(-np.inf, np.inf, (2,))),
        (spaces.Box(0, 1, (), np.float64), spaces.Box(2, 5, (2, 2), np.float64)),
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), spaces.Box(-1, 1, (1,))),
        (spaces.Box(0, 255, (40, 40), np.uint8), None),
        (spaces.Dict(image=spaces.Box(0, 255, (36, 36, 3), np.uint8), vector=spaces.Box(0, 1, (2,))), None),
    ],
)
def test_sb3_trains_and_is_scored_on_any_space(observations, actions):
    task = Task(lambda: Echo(observations, actions))  # it insists on actions inside its space
    learner = baseline(task, zoo_settings(task) | TINY | {"norm_obs": True, "norm_reward": True}, 32)
    learner.step(0)
    assert learner.score(learner.snapshot(), 0, True).lengths.tolist() == [4, 4]
    translation = Translation(task)
    env = translation.make_env()
    seen = env.reset(seed=0)[0]
    assert seen in translation.observation_space
    batch = translation.observation([[part.pick(env.unwrapped.shown)] for part in task.observations.parts], 1)
    np.testing.assert_equal({key: batch[key][0] for key in batch} if isinstance(batch, dict) else batch[0], seen)


@pytest.mark.parametrize("algo", ["dqn", "actor_critic", "trpo"])
@pytest.mark.parametrize(
    "observations",
    [
        spaces.Discrete(3, start=2),
        spaces.MultiDiscrete([[2, 3]]),
        spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 9, (2,), np.int64)]),
        spaces.Box(0, 255, (40, 40), np.uint8),
    ],
)
def test_the_other_baselines_take_our_settings_on_any_observation(algo, observations):
    task = Task(lambda: Echo(observations, spaces.Discrete(3, start=-1)))
    small = {"learning_starts": 0, "buffer_size": 64, "updates": 1, "n_step": 3} if algo == "dqn" else {}
    ours = agent_class(algo).config_class(num_envs=2, rollout_steps=8, normalize_reward=True, **small)
    learner = baseline(task, matched_settings(task, ours, algo), 32, algo=algo)
    learner.step(0)
    assert learner.metrics()["train/n_updates"] > 0
    assert learner.score(learner.snapshot(), 0, True).lengths.tolist() == [4, 4]


def test_what_sb3_cannot_play_is_refused_and_masks_are_declared():
    with pytest.raises(UserError, match="cannot use action masks"):
        Translation(Task(OneLegal)).notes()
    with pytest.raises(UserError, match="CNN takes only"):
        Translation(Task(lambda: Echo(spaces.Box(0, 1, (3, 64, 64)))))
    with pytest.raises(UserError, match=r"SB3 refuses.*batch_size"):
        prepare("CartPole-v1", settings="matched", batch_size=1, compile=False)
    assert "masks" in Translation(Task("Taxi-v4")).notes()[0]
    assert Translation(Task("CartPole-v1")).notes() == []


@pytest.mark.parametrize("algo", LIKE_SB3)
def test_the_defaults_that_we_show_are_sb3s(algo):
    task, cls = Task("CartPole-v1", native=False), CLASSES[COUNTERPARTS[algo].name]
    defaults = default_settings(task, algo)
    known = inspect.signature(cls.policy_aliases["MlpPolicy"]).parameters | inspect.signature(cls).parameters
    for name in defaults.keys() & known.keys() - {"net_arch", "activation_fn"}:
        assert defaults[name] == known[name].default, name
    assert str(build_model(task, defaults, 0, algo).policy) == str(cls("MlpPolicy", "CartPole-v1", device="cpu").policy)


@pytest.mark.parametrize("algo", LIKE_SB3)
def test_sb3_knows_every_name_in_the_zoo(algo):
    name = COUNTERPARTS[algo].name
    known = {*inspect.signature(CLASSES[name]).parameters, *POLICY_SETTINGS, *COUNTERPARTS[algo].defaults, "budget"}
    entries = tomllib.loads(ZOO.read_text())[name.lower()]
    assert {"CartPole-v1", "Acrobot-v1", "MountainCar-v0", "LunarLander-v3"} <= entries.keys()
    assert {setting for entry in entries.values() for setting in entry} <= known


@pytest.mark.parametrize("algo", AGENTS)
def test_every_agent_has_a_counterpart_that_takes_its_settings(algo):
    task, ours = Task("CartPole-v1", native=False), agent_class(algo).config_class(gamma=0.5)
    assert build_model(task, matched_settings(task, ours, algo), 0, algo).gamma == 0.5
    assert unmatched(task, ours, algo)


def test_matched_dqn_trpo_and_a2c():
    task = Task("CartPole-v1", native=False)

    def matched(algo, **settings):
        ours = agent_class(algo).config_class(**settings)
        return build_model(task, matched_settings(task, ours, algo), 0, algo), " ".join(unmatched(task, ours, algo))

    model, notes = matched("dqn", num_envs=2, rollout_steps=3, updates=5, n_step=4, double=True, dueling=False)
    assert (model.n_envs, model.train_freq.frequency, model.gradient_steps, model.replay_buffer.n_steps) == (2, 3, 5, 4)
    assert [word in notes for word in ("Huber", "double", "dueling")] == [True, True, False]
    model, notes = matched("trpo", kl_limit=0.03, cg_iterations=7, backtracks=4, epochs=2, fisher_rows=10**6)
    assert (model.target_kl, model.cg_max_steps, model.line_search_max_iter, model.n_critic_updates) == (0.03, 7, 4, 2)
    assert "curvature" not in notes
    assert isinstance(matched("actor_critic")[0].policy.optimizer, torch.optim.Adam)


def test_a_longer_budget_does_not_prolong_the_zoos_exploration():
    task = Task("CartPole-v1")
    falls_over = [steps * zoo_settings(task, "dqn", steps)["exploration_fraction"] for steps in (5000, 50_000, 10**6)]
    assert falls_over == pytest.approx([800, 8000, 8000])
    assert "800 steps, not the zoo's 8,000" in zoo_notes(task, 5000, "dqn")[0]
    assert zoo_notes(task, 50_000, "dqn") == []


def test_each_side_can_have_its_own_budget_and_evaluations():
    ours = {"steps": 256, "eval_every": 128, "eval_episodes": 1, "rollout_steps": 16, "compile": False}
    matchup = prepare("CartPole-v1", budget="own", sb3_eval_every=512, **ours)
    assert (matchup.steps, matchup.sb3_steps) == (256, 100_000)
    unasked = prepare("CartPole-v1", budget="own", steps=40_000, rollout_steps=32, compile=False)
    assert (unasked.eval_every, unasked.sb3_eval_every) == (1536, 1536)  # the whole rollouts nearest 40,000 / 25
    assert trial.run_trial(matchup, "palaestra", 0).curve.steps.tolist() == [0, 128, 256]
    theirs = trial.run_trial(matchup, "sb3", 0, stop_at=1)
    assert theirs.curve.steps.tolist() == [0, 512]
    assert theirs.history[-1]["train/learning_rate"] == pytest.approx(1e-3 * (1 - 512 / 100_000))


def test_a_table_meets_the_optimum_or_else_a_short_run_of_dqn():
    exact = prepare("CliffWalking-v1", "q_learning")
    assert (exact.optimum, list(exact.sides)) == (-13, ["palaestra"])
    with pytest.raises(UserError, match="SB3 has no Q-learning"):
        trial.run_trial(exact, "sb3", 0)
    binned = prepare("CartPole-v1", "sarsa", steps=10**7)
    assert (binned.optimum, binned.baseline, binned.sb3_steps) == (None, "SB3's DQN", 50_000)


def test_scoring_a_baseline_is_not_timed():
    task = Task("CartPole-v1", native=False)
    clock = itertools.count()
    learner = baseline(task, default_settings(task, "dqn"), 40, lambda: list(itertools.islice(clock, 1000)), "dqn")
    trainer = Trainer(learner)
    with mock.patch("runkit.loop.time", SimpleNamespace(perf_counter=lambda: next(clock))):
        trainer.run(Plan("", 0, 40, 4, 0, None), None, False)
    assert trainer.train_seconds == 10  # a tick for each iteration, and none of the evaluations' thousands


def test_zoo_settings_follow_a_task_to_its_next_version_and_say_so():
    task = Task(lambda: Echo(None, spaces.Box(-1, 1, (3,))))
    assert zoo_settings(task) == DEFAULTS
    assert "its defaults" in zoo_notes(task, 100)[0]
    task.id = "Hopper-v5"
    model = build_model(task, zoo_settings(task), 0)
    assert (model.n_steps, model.env.gamma, model.policy.activation_fn) == (512, 0.999, torch.nn.ReLU)
    assert ["Hopper-v4" in note for note in zoo_notes(task, 1_000_000)] == [True]


def test_matched_settings_reach_the_model():
    task = Task("Pendulum-v1", native=False)
    ours = PPOConfig(hidden=(8, 4), activation="elu", log_std_init=-1, lr=0.01, lr_schedule="cosine", max_grad_norm=0)
    model = build_model(task, matched_settings(task, ours), 0)
    assert model.policy.log_std.exp().item() == pytest.approx(2 / math.e)  # the torque's half-range is 2
    assert [model.lr_schedule(left) for left in (1, 0.5, -0.1)] == pytest.approx([0.01, 0.005, 0])
    for network in (model.policy.mlp_extractor.policy_net, model.policy.mlp_extractor.value_net):
        assert [network[0].out_features, type(network[1]), network[2].out_features] == [8, torch.nn.ELU, 4]
    assert (model.n_envs, model.n_steps, model.env.norm_obs, model.env.norm_reward) == (8, 128, True, True)
    assert model.max_grad_norm > 1e9


def test_only_differences_that_apply_are_listed():
    cartpole = Task("CartPole-v1")
    alike = PPOConfig(batch_size=1024, normalize_obs=False, normalize_reward=False, lr_schedule="constant")
    assert unmatched(cartpole, alike) == []
    assert ["half-ranges" in note for note in unmatched(Task("Pendulum-v1"), alike)] == [True]
    assert ["KL" in note for note in unmatched(cartpole, replace(alike, objective="penalty"))] == [True]
    assert ["uneven" in note for note in unmatched(cartpole, replace(alike, batch_size=100))] == [False, True]


def test_evaluations_fall_on_steps_that_both_sides_reach():
    assert evaluation_interval(100_000, (256, 256)) == 4096
    assert evaluation_interval(100_000, (1024, 1536)) == 3072
    assert evaluation_interval(100_000, (1000, 4096)) == 4096
    assert evaluation_interval(100, (256, 2048)) == 2048


def test_both_sides_meet_the_same_episodes_and_can_stop_early(monkeypatch):
    class Watched(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            seeds.extend([] if seed is None else [seed])
            return self.env.reset(seed=seed)

    def exam(makers, **kwargs):
        return gym.vector.SyncVectorEnv([lambda make=make: Watched(make()) for make in makers], **kwargs)

    monkeypatch.setattr(trial, "SyncVectorEnv", exam)
    matchup, met = (
        prepare("CartPole-v1", rollout_steps=32, epochs=1, eval_every=256, eval_episodes=3, compile=False),
        [],
    )
    for side in trial.SIDES:
        met.append(seeds := [])
        assert trial.run_trial(matchup, side, 0, stop_at=1).curve.steps.tolist() == [0, 256]
    assert met[0] == met[1]
    assert (len(seeds), len(set(seeds))) == (9, 6)  # untrained and trained on three, and the final score on others


def test_the_baseline_needs_neither_numba_nor_matplotlib():
    code = "import sys, agents.study.baselines, agents.study.trial; print({'numba', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
