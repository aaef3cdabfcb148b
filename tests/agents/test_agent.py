"""The Python interface: sources of environments, settings, evaluation, saving and loading."""

import csv
import json
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agents.core.resolving import presets_of
from agents.ppo import PPO
from runkit.errors import UserError
from runkit.settings import read_settings
from tests.agents.helpers import counters, small, stored, weights
from tests.toy_envs import Counter, Echo


def test_the_users_generator_and_threads_are_left_alone():
    before = torch.get_rng_state(), torch.get_num_threads()
    small("CartPole-v1", threads=before[1] + 1).learn(32)
    assert torch.equal(torch.get_rng_state(), before[0]) and torch.get_num_threads() == before[1]


@pytest.mark.parametrize("native", [True, False])
def test_neighbouring_seeds_start_apart(native):
    starts = [small("CartPole-v1", native=native, seed=seed, num_envs=4).rollout.last.obs[0] for seed in (0, 1)]
    assert len(np.unique(np.concatenate(starts), axis=0)) == 8


def test_filler_steps_are_neither_learned_from_nor_counted():
    env = AsyncVectorEnv(counters(3, 5), shared_memory=False)
    agent = small(env, rollout_steps=12)
    agent.step(0)
    env.close()
    served = np.unique(np.concatenate(list(agent.rollout.minibatches(4, 1))))
    assert agent.steps == len(served) == 9 + 10
    assert sorted(agent.rollout.inputs[0].ravel()[served]) == sorted(3 * [0, 1, 2] + 2 * [0, 1, 2, 3, 4])
    assert agent.metrics()["rollout/ep_len_mean"] == agent.metrics()["rollout/ep_rew_mean"] == 19 / 5


@pytest.mark.parametrize("make", [partial(gym.make, "CartPole-v1"), partial(gym.make_vec, "CartPole-v1", 4)])
def test_a_ready_made_environment_learns_in_two_sittings(make):
    agent = PPO(make(), eval_episodes=4).learn(4000).learn(4000)
    assert 8000 <= agent.steps < 8000 + 2 * agent.rollout.size
    assert agent.summary["eval_mean"] > 60  # random play gets 22
    with pytest.raises(UserError, match="eval_env"):
        PPO(make(), stop_at=100)


def test_the_best_policy_is_kept_and_scored_on_fresh_seeds(tmp_path):
    seeds = []

    class Fading(Echo):
        """Each evaluation scores less than the one before."""

        def reset(self, *, seed=None, options=None):
            seeds.extend([] if seed is None else [seed])
            return super().reset(seed=seed)

        def step(self, action):
            return self.observe(), -float(len(seeds)), True, False, {}

    settings = {"eval_env": Fading, "eval_every": 32, "eval_episodes": 1, "lr_schedule": "constant"}
    agent = small(Echo, out=tmp_path, **settings).learn(96)
    assert (agent.summary["policy_steps"], agent.summary["eval_mean"]) == (32, -4)
    assert seeds[0] == seeds[1] == seeds[2] != seeds[3]
    early = weights(small(Echo, lr_schedule="constant").learn(32))
    np.testing.assert_equal(stored(tmp_path)[1]["weights"], early)
    np.testing.assert_equal(agent.best.snapshot()["weights"], early)


def test_by_default_evaluation_takes_no_more_steps_than_training():
    agent = small(partial(Counter, 10), eval_every=None, eval_episodes=None).learn(640)
    assert [row["steps"] for row in agent.trainer.history if "eval/mean_reward" in row] == [32, 256, 480, 640]
    assert agent.summary["eval_episodes"] == 64


def test_stop_at():
    agent = PPO("CartPole-v1", stop_at=100).learn()
    *earlier, last = [row["eval/mean_reward"] for row in agent.trainer.history if "eval/mean_reward" in row]
    assert max(earlier, default=0) < 100 <= last and agent.steps < 100_000
    assert agent.learn(5000).steps >= agent.config.steps


def test_a_tiny_budget_reports_the_true_count():
    agent = PPO("CartPole-v1").learn(100)
    assert agent.summary["steps"] == 1024
    assert agent.trainer.history[0]["train/learning_rate"] == agent.config.lr


def test_a_run_folder(tmp_path):
    folder = small("CartPole-v1", eval_every=64).learn(256).save(tmp_path / "deep" / "mine")
    assert (folder / "learning_curve.png").read_bytes().startswith(b"\x89PNG")
    config, summary = (json.loads((folder / name).read_text()) for name in ("config.json", "summary.json"))
    assert (config["format_version"], config["settings"]["steps"]) == (1, 256) and "torch" in config["versions"]
    assert {"steps", "train_seconds", "eval_mean", "eval_std", "eval_episodes"} <= set(summary)
    rows = list(csv.DictReader((folder / "metrics.csv").read_text().splitlines()))
    events = EventAccumulator(str(folder)).Reload()
    assert {"rollout/ep_rew_mean", "train/approx_kl", "train/value_loss", "time/fps"} <= set(events.Tags()["scalars"])
    logged = [(event.step, event.value) for event in events.Scalars("eval/mean_reward")]
    assert logged == [(int(row["steps"]), float(row["eval/mean_reward"])) for row in rows if row["eval/mean_reward"]]
    assert len(logged) == 4


def test_history_does_not_grow_with_the_run():
    assert len(small("CartPole-v1").learn(64_000).trainer.history) == 200


def test_another_run_is_never_overwritten_and_nothing_is_lost(tmp_path):
    first = small("CartPole-v1").learn(32)
    first.save(tmp_path / "run")
    before = stored(first.learn(32).save(tmp_path / "run"))
    with pytest.raises(UserError, match="already holds a run"):
        small("CartPole-v1", out=tmp_path / "run")
    second = small("CartPole-v1", seed=1).learn(32)
    with pytest.raises(UserError, match=r"saved to .*run-2"):
        second.save(tmp_path / "run")
    np.testing.assert_equal(stored(tmp_path / "run"), before)
    np.testing.assert_equal(stored(tmp_path / "run-2")[1]["weights"], weights(second))


@pytest.mark.parametrize(
    ("observation", "mask", "message"),
    [
        ((3, 4), None, "observation\\[2\\]"),
        (((3, 4, 0), {}), None, "has shape|info"),
        ((3, 4, 2), None, "outside"),
        ((3.5, 4, 0), None, "whole numbers"),
        ((np.nan, 4, 0), None, "NaN"),
        (([3, 3], 4, 0), None, "different sizes"),
        ((3, 4, 0), [0, 0], "no legal action"),
        ((3, 4, 0), [1], "needs 2"),
    ],
)
def test_predict_names_bad_input(observation, mask, message):
    with pytest.raises(UserError, match=message):
        small("Blackjack-v1", compile=False).predict(observation, action_masks=mask)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gamma": 1.5}, "gamma cannot be 1.5"),
        ({"lr": float("nan")}, "lr cannot be nan"),
        ({"steps": 0}, "steps cannot be 0"),
        ({"hidden": [64, 0]}, "hidden cannot be"),
        ({"objective": "both"}, "objective cannot be .*Choose from clip, penalty"),
        ({"n_epochs": 3}, "Did you mean epochs"),
        ({"rollout_steps": 10**10}, "GiB"),
        ({"num_envs": 10**7}, "num_envs cannot be"),
        ({"eval_every": 0, "stop_at": 5}, "--eval-every 0"),
        ({"config": "absent.toml"}, "absent.toml"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        PPO("CartPole-v1", **settings)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_an_absent_device_is_named():
    with pytest.raises(UserError, match="cuda is not available"):
        PPO("CartPole-v1", device="cuda")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", "lr = 5e-4\nepochs = 3\nrollout-steps = 8"),
        ("a.YML", "\ufefflr: 5e-4\r\n\r\nEpochs: 3\r\nrollout_steps: 8.0\r\n"),
        ("a.json", '{"lr": 0.0005, "epochs": 3, "rollout_steps": 8}'),
    ],
)
def test_defaults_then_preset_then_file_then_arguments(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    config = PPO("CartPole-v1", config=tmp_path / name, epochs=np.int64(4), compile=False).config
    assert (config.value_weight, config.gamma, config.lr, config.rollout_steps, config.epochs) == (
        0.5,
        0.98,
        5e-4,
        8,
        4,
    )


def test_a_runs_config_repeats_it(tmp_path):
    first = small("Pendulum-v1", env_kwargs={"g": 3.0}, seed=5).learn(64)
    again = PPO(config=first.save(tmp_path) / "config.json").learn()
    np.testing.assert_equal(weights(again), weights(first))


@pytest.mark.parametrize(
    "task", ["CartPole-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1"]
)
def test_presets_apply(task):
    preset, config = presets_of("ppo")[task], PPO(task, compile=False).config
    assert config.native and {name: getattr(config, name) for name in preset} == preset


def test_each_call_of_learn_runs_the_schedule_afresh():
    history = small(Echo, lr=0.1).learn(64).learn(64).trainer.history
    assert [row["train/learning_rate"] for row in history] == [0.1, 0.05, 0.1, 0.05]


def test_an_endless_task_is_evaluated_only_at_the_end():
    agent = small(partial(Counter, 1000, "never"), eval_every=None, eval_episodes=None, eval_max_steps=50).learn(64)
    assert not any("eval/mean_reward" in row for row in agent.trainer.history)
    assert (agent.summary["eval_episodes"], agent.summary["eval_capped"]) == (8, 8)


def test_an_evaluation_environment_must_fit_and_be_another():
    with pytest.raises(UserError, match="does not fit MountainCarContinuous"):
        PPO("MountainCar-v0", eval_env="MountainCarContinuous-v0")
    env = Echo()
    with pytest.raises(UserError, match="environments of its own"):
        PPO(env, eval_env=env, eval_every=100)


@pytest.mark.parametrize("wrapper", [gym.wrappers.NormalizeObservation, gym.wrappers.NormalizeReward])
def test_wrappers_that_keep_statistics_are_refused(wrapper):
    for source in (lambda: wrapper(Echo()), SyncVectorEnv([lambda: wrapper(Echo())])):
        with pytest.raises(UserError, match=f"Remove the wrapper {wrapper.__name__}"):
            PPO(source)


def test_yaml_reads_exponents_as_numbers(tmp_path):
    (tmp_path / "a.yaml").write_text("env_kwargs: {g: 1e1}")
    assert read_settings(tmp_path / "a.yaml") == {"env_kwargs": {"g": 10.0}}
