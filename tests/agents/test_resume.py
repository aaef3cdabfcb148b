"""Stopping a run, in each way that one stops, and going on."""

import json
import os
import signal
import time

import gymnasium as gym
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agents.ppo import PPO
from runkit.errors import UserError
from tests.agents.helpers import python, small, start, stored, untimed
from tests.toy_envs import Echo, Faulty


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return PPO("CartPole-v1", steps=160_000, out=tmp_path_factory.mktemp("whole")).learn().folder


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_command_that_is_signalled_resumes_to_the_same_weights(tmp_path, unbroken, number):
    flags = ["--env", "CartPole-v1", "--steps", 160_000, "--checkpoint-every", 5000, "--out", "run"]
    process, summary = start("-m", "agents.ppo", *flags, cwd=tmp_path), tmp_path / "run" / "summary.json"
    while not summary.exists() and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(number)
    out, errors = process.communicate(timeout=100)
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number and "Traceback" not in errors
        assert json.loads(summary.read_text())["status"] == "interrupted" and "--resume run" in out
    assert 0 < stored(tmp_path / "run")[0]["steps"] < 160_000

    assert python("-m", "agents.ppo", "--resume", "run", cwd=tmp_path).returncode == 0
    np.testing.assert_equal(stored(tmp_path / "run"), stored(unbroken))
    logged = [event.step for event in EventAccumulator(str(tmp_path / "run")).Reload().Scalars("time/fps")]
    assert logged == [row["steps"] for row in untimed(unbroken)]


def test_a_finished_run_is_extended_but_not_changed(tmp_path):
    small("CartPole-v1", out=tmp_path, eval_every=32, stop_at=1).learn(320)
    before = stored(tmp_path)
    assert PPO(resume=tmp_path).learn().steps == 32
    np.testing.assert_equal(stored(tmp_path), before)
    assert PPO(resume=tmp_path, steps=640, epochs=2).learn().steps == 640
    assert PPO(resume=tmp_path).config.steps == 640
    for settings, message in [
        ({"lr": 0.5}, "its lr is"),
        ({"env": "Acrobot-v1"}, "its env is"),
        ({"steps": 64}, "640"),
    ]:
        with pytest.raises(UserError, match=message):
            PPO(resume=tmp_path, **settings)


def test_an_environment_made_in_python_is_passed_again(tmp_path):
    small(lambda: Echo(length=7), out=tmp_path).learn(32)
    with pytest.raises(UserError, match="made in Python"):
        PPO(resume=tmp_path)
    assert PPO(lambda: Echo(length=7), resume=tmp_path).learn(32).steps == 64


def test_a_stale_agent_cannot_overwrite_what_came_after(tmp_path):
    first = small("CartPole-v1").learn(32)
    folder = first.save(tmp_path / "run")
    one, other = PPO(resume=folder), PPO(resume=folder)
    one.learn(64)
    for write in (lambda: first.save(folder), lambda: other.learn(32)):
        with pytest.raises(UserError, match="already holds a run"):
            write()
    assert stored(folder)[0]["steps"] == 96
    assert one.learn(32).steps == 128


def test_the_best_policy_is_scored_again_when_evaluation_changes(tmp_path):
    small("MountainCar-v0", out=tmp_path, eval_every=32, eval_max_steps=20).learn(32)
    agent = PPO(resume=tmp_path, steps=64, eval_max_steps=50).learn()
    assert (agent.trainer.best["score"], agent.summary["policy_steps"]) == (-50, 64)


def test_turning_evaluation_off_keeps_the_best_policy(tmp_path):
    small("CartPole-v1", out=tmp_path, eval_every=32).learn(640)
    before = stored(tmp_path)
    PPO(resume=tmp_path, eval_every=0).learn()
    np.testing.assert_equal(stored(tmp_path), before)


def test_a_signal_cuts_an_evaluation_short_and_it_is_made_up(tmp_path):
    class Endless(Echo):
        def step(self, action):
            os.kill(os.getpid(), signal.SIGTERM)
            assert not self.received, "the evaluation went on"
            return super().step(action)

    with pytest.raises(SystemExit):
        small(Echo, eval_env=Endless, eval_every=64, out=tmp_path).learn(128)
    agent = PPO(resume=tmp_path)
    assert agent.steps == 64
    assert [row["steps"] for row in agent.learn().trainer.history if "eval/mean_reward" in row] == [64, 128]


def test_a_failed_final_evaluation_loses_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError):
        small(Echo, eval_env=lambda: Faulty("raise", at=1), out=tmp_path).learn(64)
    checkpoint, policy = stored(tmp_path)
    np.testing.assert_equal(policy, checkpoint["policy"])
    assert PPO(resume=tmp_path).learn().summary["status"] == "finished"


def test_a_run_cannot_go_on_in_another_environment(tmp_path):
    small("Pendulum-v1", out=tmp_path).learn(32)
    with pytest.raises(UserError, match="its env_kwargs is"):
        PPO(lambda: gym.make("Pendulum-v1", g=1.0), resume=tmp_path)
