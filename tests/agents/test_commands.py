"""`python -m agents` and `python -m agents.ppo`, run from outside the checkout."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from agents.core.command import main
from agents.ppo import PPO
from tests.agents.helpers import python


def test_the_main_job(tmp_path):
    done = python("-m", "agents.ppo", "--env", "CartPole-v1", cwd=tmp_path)
    (folder,) = tmp_path.glob("runs/ppo/CartPole-v1/*-s0")
    assert done.returncode == 0 and json.loads((folder / "summary.json").read_text())["eval_mean"] >= 475
    ending = "\n".join(done.stdout.splitlines()[-7:])
    assert "Score: " in ending and f"python -m agents.watch {folder.relative_to(tmp_path)}" in ending
    assert "\x1b" not in done.stdout and "100,352/100,000 steps" in done.stdout


def test_a_terminal_gets_a_bar(tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "agents.ppo", "--env", "CartPole-v1", "--steps", "1024"]
    variables = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"}
    with subprocess.Popen(command, cwd=tmp_path, stdout=theirs, env=variables):
        os.close(theirs)
        shown = b""
        while b"Try next" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert "━" in shown.decode(errors="ignore") and b"1,024/1,024" in shown


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    def run(*flags):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["ppo", *flags])
        with pytest.raises(SystemExit) as ending:
            main(PPO)
        return ending.value.code, "".join(capsys.readouterr())

    return run


def test_flags_beat_the_file_and_the_preset_even_at_their_defaults(command):
    assert command("--help")[0] == 0
    Path("settings.toml").write_text("epochs = 3\nlr = 0.01")
    flags = "--env CartPole-v1 --config settings.toml --gamma=0.99 --epochs 10 --steps 1e2 --no-native --hidden 8 4"
    assert not command(*flags.split(), "--env-kwargs", '{"sutton_barto_reward": true}', "--out", "run")[0]
    settings = json.loads(Path("run/config.json").read_text())["settings"]
    expected = {"gamma": 0.99, "epochs": 10, "lr": 0.01, "clip_schedule": "linear", "steps": 100, "native": False}
    assert {name: settings[name] for name in expected} == expected
    assert (settings["hidden"], settings["env_kwargs"]) == ([8, 4], {"sutton_barto_reward": True})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "Name an environment"),
        ("--env cartpole", "CartPole-v1"),
        ("--env CartPole-v1 --steps -5", "steps cannot be -5"),
        ("--env CartPole-v1 --env-kwargs {g:1}", "not JSON"),
        ("--resume nowhere", "does not exist"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(command, tmp_path, flags, message):
    code, output = command(*flags.split())
    assert code == 2 and message in output
    assert not list(tmp_path.iterdir())


def test_an_exception_in_the_users_code_keeps_its_traceback(command):
    with pytest.raises(ZeroDivisionError):
        command("--env", "tests.toy_envs:Faulty", "--env-kwargs", '{"fault": "raise", "at": 3}')


def test_a_capped_score_says_so(command):
    assert "stopped at the cap" in command("--env", "CliffWalking-v1", "--steps", "1", "--eval-max-steps", "10")[1]


def test_a_shadowing_package_is_named(tmp_path):
    (tmp_path / "envs").mkdir()
    (tmp_path / "envs" / "__init__.py").touch()
    done = python("-m", "agents.ppo", "--env", "CartPole-v1", cwd=tmp_path)
    assert done.returncode and "hides Palaestra's own `envs`" in done.stderr and "Traceback" not in done.stderr


def test_the_list_of_commands_and_the_outer_loop_need_no_torch(tmp_path):
    script = "import sys, agents.__main__, agents.core.agent, runkit.optimisers; print('torch' in sys.modules)"
    lines = python("-c", script, cwd=tmp_path).stdout.splitlines()
    assert any("python -m agents.ppo" in line for line in lines) and lines[-1] == "False"
