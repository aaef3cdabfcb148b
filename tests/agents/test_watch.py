import os
import shutil
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pygame
import pytest
from gymnasium import spaces
from PIL import Image, ImageColor, ImageSequence

from agents.ppo import PPO
from agents.viewer.actions import BAR
from agents.viewer.episodes import Player
from agents.viewer.frame import Composer
from agents.viewer.screens import Window
from agents.watch import Config, watch
from runkit import canvas
from runkit.errors import UserError
from tests.toy_envs import Counter, Echo, OneLegal

HEADLESS = {name: value for name, value in os.environ.items() if "DISPLAY" not in name and name[:4] != "SDL_"}
HEADLESS.pop("PYGAME_HIDE_SUPPORT_PROMPT", None)


class Drawn(gym.Wrapper):
    metadata = Counter.metadata

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    yield
    pygame.quit()


def untrained(folder, env="tests.toy_envs:Counter", **kwargs):
    return str(PPO(env, env_kwargs=kwargs, native=False, compile=False).save(folder))


def player_of(env, **kwargs):
    agent = PPO(env, env_kwargs=kwargs, native=False, compile=False)
    return Player(agent.task, agent.policy)


def press(*keys):
    pygame.display.init()
    for key in keys:
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=key))


def test_with_no_display_the_command_records_the_latest_run_and_says_where(tmp_path):
    untrained(tmp_path / "runs/mine", "CartPole-v1")
    command = [sys.executable, "-m", "agents.watch", "--episodes", "1", "--max-steps", "8"]
    done = subprocess.run(command, cwd=tmp_path, env=HEADLESS, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "Using the latest run, runs/mine\n")
    episode, where = done.stdout.splitlines()
    assert episode == "Episode 1: return 8 in 8 steps (stopped at the cap; see --max-steps)"
    assert "no display" in where and where.endswith("runs/mine/watch.gif")
    with Image.open(tmp_path / "runs/mine/watch.gif") as clip:
        scenes = {frame.convert("RGB").crop((12, 48, 612, 448)).tobytes() for frame in ImageSequence.Iterator(clip)}
    assert len(scenes) >= 3


def test_a_recording_of_an_endless_episode_stops_after_a_minute(tmp_path, capsys):
    watch(Config(run=untrained(tmp_path, ending="never"), record=str(tmp_path / "a.mp4"), speed=1 / 16))
    assert "return 38 in 38 steps (stopped at the cap" in capsys.readouterr().out  # 60 s at 10 / 16 steps a second


def test_a_bad_destination_is_refused_before_the_run_is_opened(tmp_path):
    with pytest.raises(UserError, match=r"must end in \.gif or \.mp4"):
        watch(Config(run=str(tmp_path), record="clip.avi"))


def test_an_environment_that_cannot_render_gets_one_line(tmp_path, monkeypatch):
    with pytest.raises(UserError, match=r"\AEcho cannot render.*\Z"):
        watch(Config(run=untrained(tmp_path / "echo", "tests.toy_envs:Echo")))
    monkeypatch.setattr(Counter, "render", lambda self: None)
    with pytest.raises(UserError, match=r"\ACounter cannot render.*NoneType\.\Z"):
        watch(Config(run=untrained(tmp_path / "counter")))
    assert not list(tmp_path.rglob("*.gif"))


def test_moments_run_to_the_last_picture_with_values_in_the_environments_units():
    player = player_of(Counter, ending="terminated")
    plain = [moment.decision.value for moment in player.episode(0, 10)]
    player.policy.value_scale.fill_(4)
    moments = list(player.episode(0, 10))
    assert [(moment.picture[0, 0, 0], moment.total) for moment in moments] == [(0, 0), (1, 1), (2, 2), (3, 3)]
    assert [moment.ending for moment in moments] == [None, None, None, "terminated"]
    assert any(plain) and [moment.decision.value for moment in moments] == pytest.approx(4 * np.array(plain))


def test_the_one_legal_action_of_a_thousand_is_taken_and_shown(words):
    player = player_of(lambda: Drawn(OneLegal()))
    moments = list(player.episode(0, 10, stochastic=True))
    image = Composer(player).compose(moments[0], "")
    assert moments[-1].total == 5
    assert {f"action {moments[0].decision.action[0]}", "100%", "and 994 more: 0% in all, 994 illegal"} <= set(words)
    assert (np.asarray(image) == ImageColor.getrgb(canvas.BLUE)).all(-1).sum(1).max() == BAR


def test_taxis_actions_are_named_and_its_illegal_ones_marked(words):
    player = player_of("Taxi-v4")
    moment = next(player.episode(0, 1))
    Composer(player).compose(moment, "")
    names = ["south", "north", "east", "west", "pick up", "drop off"]
    legal = player.env.unwrapped.action_mask(player.env.unwrapped.s)
    assert [words[words.index(name) + 1] != "illegal" for name in names] == legal.astype(bool).tolist()


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (spaces.Discrete(3, start=-1), {"action -1", "33%"}),
        (spaces.MultiDiscrete([[2, 5], [1, 300]]), {"action[3]", "= 0"}),
        (spaces.MultiBinary(20), {"action[5]", "and 14 more"}),
        (spaces.Box(2, 5, (1,)), {"2", "5", "3.50 ± 1.5"}),
        (spaces.Box(-np.inf, np.inf, (17,)), {"action[5]", "and 11 more"}),
    ],
)
def test_every_action_space_is_drawn(words, space, expected):
    player = player_of(lambda: Drawn(Echo(action_space=space)))
    for weights in player.policy.parameters():
        weights.data.zero_()
    for moment in player.episode(0, 10):
        Composer(player).compose(moment, "")
    assert expected <= set(words)


def test_keys_pause_step_change_speed_skip_and_quit(words):
    player = player_of(Counter, length=50)
    window = Window(Composer(player), speed=4)

    def play(*keys, polls=1000):
        press(*keys)
        left = iter(range(polls))
        return window.play(player.episode(0, 100), "", lambda: next(left, None) is None)

    assert play(pygame.K_SPACE, polls=20).step == 0
    assert {"paused", "pause", "step", "speed", "next episode", "close"} <= set(words)
    assert play(pygame.K_RIGHT, pygame.K_RIGHT, pygame.K_DOWN, polls=20).step == 2
    assert window.paused and window.speed == 2
    assert play(pygame.K_RIGHT, pygame.K_n).step == 1
    assert play(*[pygame.K_UP] * 5, pygame.K_SPACE).ending == "time limit"
    assert window.speed == 16 and not window.closed
    assert play(pygame.K_q).step == 0 and window.closed


def test_closing_the_window_mid_episode_is_a_clean_exit(tmp_path, monkeypatch, capsys):
    run, render = untrained(tmp_path, length=50), Counter.render

    def troublesome(self):
        if self.count[0] == 1:
            pygame.quit()  # as any of Gymnasium's environments does when it is closed
        if self.count[0] == 3:
            pygame.event.post(pygame.event.Event(pygame.QUIT))
        return render(self)

    monkeypatch.setattr("agents.watch.has_display", lambda: True)
    monkeypatch.setattr(Counter, "render", troublesome)
    watch(Config(run=run, speed=8))
    assert capsys.readouterr().out == "Episode 1: return 3 in 3 steps (left early)\n"


@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool")
def test_a_real_window_answers_real_keys(tmp_path):
    run = untrained(tmp_path, "Pendulum-v1")
    server = ["Xvfb", "-displayfd", "1", "-screen", "0", "940x492x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(server, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as xvfb:
        env = HEADLESS | {"DISPLAY": f":{xvfb.stdout.readline().strip()}"}
        command = [sys.executable, "-m", "agents.watch", run, "--speed", "0.0625"]
        viewer = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        try:
            find = ["xdotool", "search", "--sync", "--onlyvisible", "--pid", str(viewer.pid)]
            window = subprocess.check_output(find, env=env, text=True, timeout=60).strip()
            subprocess.run(["xdotool", "windowfocus", "--sync", window], env=env, check=True, timeout=60)
            subprocess.run(["xdotool", "key", "space", "n", "Right", "Right", "q"], env=env, check=True)
            lines = viewer.communicate(timeout=60)[0].splitlines()
        finally:
            viewer.kill()
            xvfb.terminate()
    assert viewer.returncode == 0
    assert len(lines) == 2 and lines[1].startswith("Episode 2") and lines[1].endswith("in 2 steps (left early)")
