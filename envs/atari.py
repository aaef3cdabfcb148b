"""Atari games from ale-py, preprocessed as Machado et al. (2018) advise: whole games, with their true scores."""

import atexit
import functools
import gc
import importlib.util
import math
import re
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from envs import making
from runkit.errors import UserError

ENTRY_POINT = "ale_py.env:AtariEnv"
NOOP_STARTS, FRAME_SKIP, SIZE, FRAME_STACK = 30, 4, 84, 4
CONSOLE_FPS = 60
EXTRA = """the atari extra: pip install ".[atari]" in Palaestra's folder"""


def with_module(entry: str) -> str:
    """`ALE/Pong-v5` as `ale_py:ALE/Pong-v5`, since only importing that module registers it. Others are unchanged."""
    bare = re.fullmatch(r"ALE/[\w-]+|\w+NoFrameskip-v\d", entry)
    if bare and getattr(gym.registry.get(entry), "entry_point", ENTRY_POINT) == ENTRY_POINT:
        entry = f"ale_py:{entry}"
    if entry.startswith("ale_py:"):
        if importlib.util.find_spec("ale_py") is None:
            raise UserError(f"{entry.removeprefix('ale_py:')} needs {EXTRA}.")
        _silence()
    return entry


def is_game(spec: EnvSpec, kwargs: dict[str, Any]) -> bool:
    """Whether it is ALE's own environment, and observes the screen alone."""
    settings = spec.kwargs | kwargs
    screen = settings.get("obs_type", "rgb") in ("rgb", "grayscale") and not settings.get("sound_obs")
    return spec.entry_point == ENTRY_POINT and not spec.additional_wrappers and screen


def make(recipe: making.Recipe, kwargs: dict[str, Any], name: str, render_mode: str | None) -> gym.Env:
    """A `frameskip` or `max_episode_steps` among the arguments keeps its meaning, outside the wrapper."""
    if not isinstance(recipe, EnvSpec):
        return wrap(making.make_in_mode(recipe, kwargs, name, render_mode), name)
    skip, limit = kwargs.get("frameskip", FRAME_SKIP), kwargs.get("max_episode_steps", recipe.max_episode_steps)
    if not isinstance(skip, int) or skip < 1:
        raise UserError(f"With Atari preprocessing, frameskip must be a positive whole number, not {skip!r}.")
    # The wrapper reads the screen itself and drops each frame's observation, so we ask for the cheapest: 128 bytes.
    inner = kwargs | {"frameskip": 1, "obs_type": "ram", "max_episode_steps": -1}
    _silence()
    env: Any = making.make_in_mode(recipe, inner, name, render_mode)
    env.observation_space = gym.spaces.Box(0, 255, env.unwrapped.ale.getScreenDims(), np.uint8)
    env = wrap(env, name, skip)
    if limit in (None, -1):  # the emulator has a limit of its own. Stating it lets evaluation wait for a whole game
        limit = math.ceil(((recipe.kwargs | kwargs).get("max_num_frames_per_episode") or 0) / skip)
    return gym.wrappers.TimeLimit(env, limit) if limit else env


def wrap(env: gym.Env, name: str, skip: int = FRAME_SKIP) -> gym.Env:
    ale = getattr(env.unwrapped, "ale", None)
    if ale is None:
        raise not_a_game(name)
    if (env.observation_space.shape or ())[:2] != tuple(ale.getScreenDims()):
        raise UserError(f"Atari preprocessing starts from the screen, and {name} observes {env.observation_space}.")
    if getattr(env.unwrapped, "_frameskip", None) != 1:
        raise UserError(f"Atari preprocessing skips frames itself. Make {name} with frameskip=1, or pass its id.")
    # A few games have no action that does nothing.
    noops = NOOP_STARTS if env.get_wrapper_attr("get_action_meanings")()[0] == "NOOP" else 0
    noops = noops if isinstance(env.action_space, gym.spaces.Discrete) else 0
    try:
        env = gym.wrappers.AtariPreprocessing(env, noops, skip, SIZE)
    except gym.error.DependencyNotInstalled:
        raise UserError(f"Atari preprocessing needs OpenCV, which comes with {EXTRA}.") from None
    env.metadata = env.metadata | {"render_fps": CONSOLE_FPS / skip}
    return env


def not_a_game(name: str) -> UserError:
    return UserError(f"Atari preprocessing (--atari) is for the screens of ALE's games, and {name} gives none.")


@functools.cache
def _silence() -> None:
    """Or the emulator greets the user in each process, and at exit lists what `runkit.cli` left uncollected."""
    from ale_py import ALEInterface, LoggerMode

    ALEInterface.setLoggerMode(LoggerMode.Error)
    atexit.register(gc.unfreeze)
