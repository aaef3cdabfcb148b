"""Which tasks have a compiled form, and how to make a batch of it. Numba is imported only when one is made."""

import importlib
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from gymnasium.envs.registration import load_env_creator

from envs.batch import BatchEnv
from envs.classic import TWINS, Twin


def twin_of(id: str | None, arguments: dict[str, Any]) -> Callable[[int], BatchEnv] | None:
    """What makes a compiled batch of so many environments, if the task with the user's `arguments` has one."""
    if id in TWINS and _are_defaults(TWINS[id], arguments):
        return partial(_classic_batch, TWINS[id])
    return None


def pixel_arguments(id: str | None) -> dict[str, Any] | None:
    """The arguments that make the task observe pixels of its own drawing, if it can."""
    return None


def _are_defaults(twin: Twin, arguments: dict[str, Any]) -> bool:
    accepted = inspect.signature(load_env_creator(twin.original)).parameters
    defaults = {key: parameter.default for key, parameter in accepted.items()} | {"max_episode_steps": twin.time_limit}
    return all(key in defaults and defaults[key] == value for key, value in arguments.items())


def _classic_batch(twin: Twin, num_envs: int) -> BatchEnv:
    from envs.compiled import CompiledBatch

    return CompiledBatch(importlib.import_module(f"envs.classic.{twin.rules}"), num_envs)
