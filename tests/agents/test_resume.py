"""Stopping a run, in each way that one stops, and going on."""

import json
import os
import signal
import time

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agents.ppo import PPO
from runkit.errors import UserError
from runkit.storage import read_state
from tests.agents.helpers import python, small, start, stored
from tests.toy_envs import Echo


def interrupt_after(agent, iterations):
    step = agent.step

    def counted(progress):
        nonlocal iterations
        iterations -= 1
        if iterations == 0:
            os.kill(os.getpid(), signal.SIGINT)
        step(progress)

    agent.step = counted
    with pytest.raises(KeyboardInterrupt):
        agent.learn()


def untimed(folder):
    history = read_state(folder / "checkpoint.safetensors")["history"]
    return [{tag: value for tag, value in row.items() if not tag.startswith("time/")} for row in history]


@pytest.mark.parametrize(("env", "objective"), [("Pendulum-v1", "penalty"), ("CartPole-v1", "clip")])
def test_five_interruptions_change_nothing(tmp_path, env, objective):
    settings = {"steps": 1280, "objective": objective, "eval_every": 100, "lr_schedule": "cosine"}
    small(env, out=tmp_path / "whole", **settings).learn()
    agent = small(env, out=tmp_path / "broken", **settings)
    for cycle in range(1, 6):
        interrupt_after(agent, 7)
        agent = PPO(resume=tmp_path / "broken")
        assert agent.steps == cycle * 7 * 32
    agent.learn()
    np.testing.assert_equal(stored(tmp_path / "broken"), stored(tmp_path / "whole"))
    assert untimed(tmp_path / "broken") == untimed(tmp_path / "whole")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return PPO("CartPole-v1", steps=150_000, out=tmp_path_factory.mktemp("whole")).learn().folder


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_command_that_is_signalled_resumes_to_the_same_weights(tmp_path, unbroken, number):
    flags = ["--env", "CartPole-v1", "--steps", 150_000, "--checkpoint-every", 5000, "--out", "run"]
    process, summary = start("-m", "agents.ppo", *flags, cwd=tmp_path), tmp_path / "run" / "summary.json"
    while not summary.exists() and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(number)
    out, errors = process.communicate(timeout=100)
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number and "Traceback" not in errors
        assert json.loads(summary.read_text())["status"] == "interrupted" and "--resume run" in out
    assert 0 < stored(tmp_path / "run")[0]["steps"] < 150_000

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
