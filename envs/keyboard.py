"""Which keys play an environment, and which action they ask for at each step."""

import string
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import pygame
from pygame import K_DOWN, K_LEFT, K_RETURN, K_RIGHT, K_SPACE, K_UP

from envs.action_names import action_names
from envs.spaces import ActionLayout
from runkit.errors import UserError

Chord = frozenset[int]  # keys held together; the empty chord is what happens when none is

KEYS_BY_MEANING = {
    (): ("stay", "coast", "nothing", "noop", "no torque"),
    (K_LEFT,): ("left", "west", "push left", "torque -1", "left engine"),
    (K_RIGHT,): ("right", "east", "push right", "torque +1", "right engine"),
    (K_UP,): ("up", "north", "main engine", "hit"),
    (K_DOWN,): ("down", "south", "stick"),
    (K_SPACE,): ("pick up",),
    (K_RETURN,): ("drop off",),
}
WASD = {K_UP: ord("w"), K_LEFT: ord("a"), K_DOWN: ord("s"), K_RIGHT: ord("d")}
ALIASES = WASD | {letter: arrow for arrow, letter in WASD.items()}
ALIASES |= {getattr(pygame, f"K_KP{digit}"): ord(digit) for digit in string.digits}
OLD_ARROWS = {273: K_UP, 274: K_DOWN, 275: K_RIGHT, 276: K_LEFT}  # SDL 1's codes, which MountainCar still gives
NUMBER_KEYS = string.digits + string.ascii_lowercase

# These never wait, yet have no action for doing nothing. Each has the steps a second at which a person can cope.
RESTLESS = {"Snake": 6, "CartPole": 10, "CartPoleNoVelocity": 10}
USUAL_FPS = 30
MOST_TAPS = 4  # waiting for their steps; with more, the game would lag behind the hands


@dataclass(frozen=True)
class Controls:
    actions: dict[Chord, Any]
    legend: list[tuple[str, str]]  # keys, and what they do
    fps: float
    repeats: bool = False  # with no key down, the last action goes on

    @property
    def waits(self) -> bool:
        """Whether nothing happens until a key is pressed."""
        return not self.repeats and Chord() not in self.actions

    def key_for(self, pressed: int) -> int | None:
        """The key of ours that a pressed one stands for, if any."""
        return next((key for key in (pressed, ALIASES.get(pressed)) if any(key in c for c in self.actions)), None)


def controls_for(env: gym.Env, name: str) -> Controls:
    """The environment's own keys; or arrows, if its actions' names suggest them; or else number keys."""
    space, layout = env.action_space, ActionLayout(env.action_space)
    fps = env.metadata.get("render_fps") or USUAL_FPS
    discrete = isinstance(space, gym.spaces.Discrete)
    names = dict(enumerate(action_names(env, layout), int(layout.low[0]))) if discrete else {}
    if own := _own_keys(env):
        actions = {_chord(keys): action for keys, action in own.items()}
        if not all(space.contains(action) for action in actions.values() if discrete):
            raise UserError(f"get_keys_to_action() of {name} gives an action outside {space}.")
        actions.setdefault(Chord(), layout.to_env(np.zeros((1, layout.width), layout.dtype))[0])
        return Controls(actions, _legend(actions, names), fps)
    if not discrete:
        raise UserError(f"Cannot play {name}: keys need Discrete actions or get_keys_to_action(), and it has {space}.")

    chords = {meaning: Chord(keys) for keys, meanings in KEYS_BY_MEANING.items() for meaning in meanings}
    actions = {chords[meaning.lower()]: action for action, meaning in names.items() if meaning.lower() in chords}
    if len(actions) < len(names):
        if len(names) > len(NUMBER_KEYS):
            raise UserError(f"Cannot play {name}: it has {len(names)} actions, and there are {len(NUMBER_KEYS)} keys.")
        named_as_keys = len(set(names.values()) & set(NUMBER_KEYS)) == len(names)  # as Connect Four's columns are
        keys = list(names.values()) if named_as_keys else list(NUMBER_KEYS)
        actions = {_chord(key): action for key, action in zip(keys, names, strict=False)}
    pace = RESTLESS.get(getattr(env.unwrapped.spec, "name", ""))
    return Controls(actions, _legend(actions, names), pace or fps, repeats=pace is not None)


class Keyboard:
    """A press is kept until a step takes it, however soon the key is let go."""

    def __init__(self, controls: Controls) -> None:
        self.controls = controls
        self.held: list[int] = []  # oldest first
        self.taps: deque[Any] = deque()
        self._last: Any = None

    def press(self, key: int) -> None:
        self.release(key)
        self.held.append(key)
        if key in (chord := self._chord_held()) and len(self.taps) < MOST_TAPS:
            self.taps.append(self.controls.actions[chord])

    def release(self, key: int) -> None:
        self.held = [other for other in self.held if other != key]

    def forget(self) -> None:
        self.taps.clear()
        self._last = None

    def action(self) -> Any:
        """For the next step; None if there is none to take."""
        if self.taps:
            self._last = self.taps.popleft()
        else:
            self._last = self.controls.actions.get(self._chord_held(), self._last if self.controls.repeats else None)
        return self._last

    def _chord_held(self) -> Chord:
        """The one with the newest key, and of those the largest."""
        whole = [chord for chord in self.controls.actions if chord and chord.issubset(self.held)]
        return max(whole, key=lambda chord: (max(map(self.held.index, chord)), len(chord)), default=Chord())


def _own_keys(env: gym.Env) -> Mapping[Any, Any] | None:
    if not env.has_wrapper_attr("get_keys_to_action"):
        return None
    try:
        return env.get_wrapper_attr("get_keys_to_action")()
    except AttributeError:  # how Atari games with continuous actions say that they have none
        if isinstance(env.action_space, gym.spaces.Discrete):
            raise
        return None


def _chord(keys: int | Iterable[int | str]) -> Chord:
    """Gymnasium allows a code, a string of letters, or a tuple of either."""
    codes = [keys] if isinstance(keys, int) else [ord(key.lower()) if isinstance(key, str) else key for key in keys]
    return Chord(OLD_ARROWS.get(code, code) for code in codes)


def _legend(actions: dict[Chord, Any], names: dict[int, str]) -> list[tuple[str, str]]:
    """Chords whose keys each do something alone are left for the player to guess."""
    bound, legend = Chord().union(*actions), []
    arrows = bound.isdisjoint(map(ord, string.digits))
    for chord, action in actions.items():
        if len(chord) == 1 or not all(Chord([key]) in actions for key in chord):
            keys = [[key, ALIASES[key]] if arrows and ALIASES.get(key, key) not in bound else [key] for key in chord]
            words = " + ".join(" / ".join(map(key_name, either)) for either in sorted(keys))
            legend.append((words, names[int(action)].lower() if names else str(action)))
    return legend


def key_name(key: int) -> str:
    return pygame.key.name(key).capitalize()
