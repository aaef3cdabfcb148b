import random
import subprocess
import sys

import imageio_ffmpeg
import numpy as np
import pygame
import pytest

from agents.ppo import PPO
from agents.viewer.preview import preview
from tests.toy_envs import Counter, Echo

SMALL = {"compile": False, "rollout_steps": 8, "steps": 128, "eval_every": 64, "eval_episodes": 2}


class Careless(Counter):
    """Draws on the global generators, as many users' environments do."""

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, np.random.rand() + action * random.random(), *rest


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    yield
    pygame.quit()


def weights(env, **settings):
    random.seed(0)
    np.random.seed(0)
    return [tensor.tolist() for tensor in PPO(env, **SMALL | settings).learn().policy.state_dict().values()]


def frames_in(path):
    return imageio_ffmpeg.count_frames_and_secs(str(path))[0]


def test_with_no_display_episodes_go_to_one_clip_and_the_weights_are_the_same(tmp_path, capsys):
    assert weights(Careless, render=True, out=tmp_path) == weights(Careless)
    assert capsys.readouterr().out.endswith(f"recorded to {tmp_path / 'training.mp4'}\n")
    assert frames_in(tmp_path / "training.mp4") == 2 * (3 + 8)  # two episodes of 3 steps, each ending held 0.8 s


def test_a_ready_made_environment_is_never_stepped(tmp_path):
    def ready_made(**settings):
        return weights(Counter(5, render_mode="rgb_array"), eval_env=Counter, rollout_steps=64, **settings)

    assert ready_made(render=True, out=tmp_path) == ready_made()


@pytest.mark.parametrize(
    ("env", "saved", "reason"),
    [(Echo, True, "cannot render"), (Counter, False, "no run folder"), (Careless, True, "GL")],
)
def test_what_cannot_be_shown_gets_one_line_and_training_goes_on(tmp_path, capsys, monkeypatch, env, saved, reason):
    def broken(self):
        raise RuntimeError("no GL context")

    monkeypatch.setattr(Careless, "render", broken)
    assert PPO(env, render=True, out=tmp_path if saved else None, **SMALL).learn().summary["status"] == "finished"
    (line,) = capsys.readouterr().out.splitlines()
    assert reason in line and not list(tmp_path.glob("*.mp4"))


def test_episodes_are_short_and_stop_on_request_and_an_interrupted_run_keeps_its_clip(tmp_path):
    agent, answers = PPO(lambda: Counter(ending="never"), **SMALL), iter([False, False, True])
    (tmp_path / "training.mp4").write_text("from before the run was resumed")
    with pytest.raises(KeyboardInterrupt), preview(agent.task, agent.policy, tmp_path) as show:
        show(1, lambda: False)
        show(2, lambda: next(answers))
        raise KeyboardInterrupt
    assert frames_in(tmp_path / "training-2.mp4") == 30 + 8 + 2


def test_closing_the_window_lets_training_go_on(monkeypatch, capsys):
    pictures, render = [], Counter.render

    def closing_the_window(self):
        pictures.append(int(self.count[0]))
        if self.count[0] == 1:
            pygame.event.post(pygame.event.Event(pygame.QUIT))
        return render(self)

    monkeypatch.setattr("agents.viewer.preview.has_display", lambda: True)
    monkeypatch.setattr(Counter, "render", closing_the_window)
    assert weights(Counter, render=True) == weights(Counter)
    assert pictures == [0, 1]
    assert capsys.readouterr().out == "The window was closed. Training goes on without it.\n"


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
def test_sdl_leaves_sigterm_alone():
    script = """
import signal
from envs.display import has_display, quiet_pygame
with quiet_pygame():
    has_display()
    signal.raise_signal(signal.SIGTERM)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout) == (-15, b"")
