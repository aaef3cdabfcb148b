import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pygame
import pytest
from pygame import K_DOWN, K_ESCAPE, K_LEFT, K_RIGHT, K_SPACE, K_UP

from envs.keyboard import controls_for
from envs.own import OWN
from envs.play import Config, play
from envs.playing import Play
from envs.task import Task
from runkit.errors import UserError
from tests.toy_envs import Counter


class Recorded(gym.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.taken = []

    def action(self, action):
        self.taken.append(np.asarray(action).tolist())
        return action


class Many(Counter):
    def __init__(self, n=12, render_mode=None):
        super().__init__(length=99, render_mode=render_mode)
        self.action_space = gym.spaces.Discrete(n, start=-1)

    def action_masks(self):
        return np.arange(self.action_space.n) != 5


class Steered(Counter):
    def __init__(self, render_mode=None):
        super().__init__(length=99, render_mode=render_mode)
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    def get_keys_to_action(self):
        return {"w": np.array([0, 1]), ("r",): np.array([1, 0]), (ord("w"), ord("r")): np.array([1, 1])}


@pytest.fixture(autouse=True)
def no_window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    yield
    pygame.display.quit()


def opened(source, **kwargs):
    env = Recorded(Task(source, kwargs).single("rgb_array"))
    pygame.display.init()
    return Play(env, "it", controls_for(env, "it"), seed=0)


def post(kind, keys):
    for key in keys:
        pygame.event.post(pygame.event.Event(kind, key=ord(key) if isinstance(key, str) else key))


def tap(*keys):
    for key in keys:
        post(pygame.KEYDOWN, [key])
        post(pygame.KEYUP, [key])


def taken(game, *times):
    """The actions that ticks at these times took."""
    game.env.taken.clear()
    for now in times:
        game.tick(now)
    return game.env.taken


def test_it_waits_for_a_key_and_loses_no_tap():
    game = opened("Catch-v0")
    assert taken(game, 1, 2) == [] and game.status() == "Press a key to start"
    tap(K_LEFT, "d", "x", "a")
    assert taken(game, 3, 3.01, 3.16) == [0]  # a step is a sixth of a second
    assert taken(game, 3.17, 3.34, 3.51) == [2, 0, 1]


def test_a_held_key_goes_on_and_the_newest_wins():
    game = opened("Catch-v0")
    post(pygame.KEYDOWN, [K_LEFT])
    assert taken(game, 1, 2) == [0, 0]
    post(pygame.KEYDOWN, [K_RIGHT])
    assert taken(game, 3, 4) == [2, 2]
    post(pygame.KEYUP, [K_RIGHT])
    assert taken(game, 5) == [0]


def test_pause_ending_and_restart(capsys):
    game = opened("Catch-v0")
    tap(K_SPACE)
    assert taken(game, 1) == [1]
    tap("p")
    assert taken(game, 2, 3) == [] and game.status() == "Paused"
    tap("p")
    assert taken(game, *range(4, 12)) == [1] * 8
    tap(K_LEFT)  # meant for the ball that has just landed
    assert taken(game, 11.1, 13) == [] and game.status() == "Finished. Press R"
    assert capsys.readouterr().out == f"Episode 1: score {game.env.unwrapped.score:g} in 9 steps\n"
    tap("r")
    assert taken(game, 14) == [] and (game.score, game.steps, game.ending) == (0, 0, None)


def test_the_snake_keeps_going():
    game = opened("Snake-v0")
    tap(K_UP, K_LEFT)
    assert taken(game, 1, 2, 3) == [0, 3, 3]


def test_a_grid_steps_once_for_a_press_and_repeats_only_a_long_one():
    game = opened("GridWorld-v0")
    tap(K_RIGHT, "a")
    assert taken(game, 1, 1.01, 2, 3) == [1, 3]
    post(pygame.KEYDOWN, [K_UP])
    assert taken(game, 4, 4.2) == [0]
    assert taken(game, 4.31) == [0]


@pytest.mark.parametrize(
    ("id", "keys", "actions"),
    [
        ("MiniBreakout-v0", [K_RIGHT, K_LEFT], [2, 0, 1]),
        ("TMaze-v0", [K_DOWN, "w"], [1, 0]),
        ("CartPoleNoVelocity-v0", [K_LEFT, K_RIGHT], [0, 1, 1]),
        ("CartPole-v1", [K_LEFT, K_RIGHT], [0, 1, 1]),
        ("MountainCar-v0", [K_LEFT, "d"], [0, 2, 1]),
        ("Acrobot-v1", [K_LEFT, K_RIGHT], [0, 2, 1]),
        ("FrozenLake-v1", [K_UP, K_LEFT], [3, 0]),
        ("CliffWalking-v1", [K_UP, K_LEFT], [0, 3]),
        ("Taxi-v4", [K_SPACE, K_UP], [1]),  # there is nobody to pick up
        ("Blackjack-v1", [K_DOWN], [0]),
    ],
)
def test_known_tasks(id, keys, actions):
    game = opened(id)
    tap(*keys)
    assert taken(game, 1, 2, 3) == actions


def test_number_keys_count_from_the_first_action_and_skip_illegal_ones():
    game = opened(Many)
    tap("0", "5", pygame.K_KP3, "b")
    assert taken(game, 1, 2, 3, 4, 5) == [-1, 2, 10]
    assert game.controls.legend[0] == ("0", "action -1")


def test_an_environments_own_keys_come_first():
    game = opened(Steered)
    post(pygame.KEYDOWN, [K_UP, "r"])
    assert taken(game, 1, 2, 3) == [[0, 1], [1, 1], [1, 1]]
    post(pygame.KEYUP, [K_UP, "r"])
    assert taken(game, 4) == [[0, 0]]
    tap(pygame.K_F2)
    assert taken(game, 5) == [] and game.steps == 0


@pytest.mark.parametrize("id", OWN)
def test_the_command_plays_to_the_end_and_quits(id, monkeypatch):
    tick = Play.tick

    def scripted(game, now):
        tap(K_ESCAPE if game.ending else K_UP if id in ("TMaze-v0", "Snake-v0") else K_LEFT)
        tick(game, now)

    monkeypatch.setattr("envs.play.has_display", lambda: True)
    monkeypatch.setattr(Play, "tick", scripted)
    assert len(play(Config(id, fps=1000, seed=0))) == 1
    assert not pygame.display.get_init()


def test_too_many_actions():
    with pytest.raises(UserError, match="37 actions, and there are 36 keys"):
        opened(Many, n=37)


@pytest.mark.parametrize(
    ("id", "message"),
    [("Catch-v0", "no display"), ("Pendulum-v1", "keys need Discrete actions"), ("Snek-v0", "Did you mean Snake-v0")],
)
def test_errors_are_one_line(id, message):
    bare = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    done = subprocess.run([sys.executable, "-m", "envs.play", id], capture_output=True, text=True, env=bare)
    lines = [line for line in (done.stdout + done.stderr).splitlines() if not line.startswith("Compiling")]
    assert done.returncode == 2 and len(lines) == 1 and message in lines[0]
