"""Which tasks have a compiled form, and how to make a batch of it. Numba is imported only when one is made."""

import importlib
import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from gymnasium.envs.registration import EnvSpec, load_env_creator

from envs.batch import BatchEnv
from envs.classic import TWINS, Twin
from envs.own import ARCADE, IDS


def twin_of(id: str | None, arguments: dict[str, Any]) -> Callable[[int], BatchEnv] | None:
    """What makes a compiled batch of so many environments, if the task with the user's `arguments` has one."""
    if id in IDS:
        return _own_twin(IDS[id].entry_point, IDS[id].time_limit, arguments)
    if id in TWINS and _are_defaults(TWINS[id], arguments):
        return partial(_classic_batch, TWINS[id])
    return None


def twin_of_class(recipe: Any, arguments: dict[str, Any]) -> Callable[[int], BatchEnv] | None:
    """Likewise for a user's subclass of GameEnv, unless it has code of its own, which a twin would not run."""
    games = sys.modules.get("envs.games.env")
    if games and getattr(recipe, "__bases__", ()) == (games.GameEnv,):
        return None if any(map(callable, vars(recipe).values())) else _own_twin(recipe, None, arguments)
    return None


def pixel_arguments(id: str | None) -> dict[str, Any] | None:
    """The arguments that make the task observe pixels of its own drawing, if it can."""
    return {"observation": "pixels"} if id in ARCADE else None


def is_replaced(spec: EnvSpec) -> bool:
    """Whether the user has registered something else under the id of a task that has a compiled form."""
    known = IDS.get(spec.id) or TWINS.get(spec.id)
    actual = (spec.entry_point, spec.max_episode_steps, spec.kwargs, spec.additional_wrappers)
    return known is not None and actual != (known.entry_point, known.time_limit, {}, ())


def _are_defaults(twin: Twin, arguments: dict[str, Any]) -> bool:
    accepted = inspect.signature(load_env_creator(twin.entry_point)).parameters
    defaults = {key: parameter.default for key, parameter in accepted.items()} | {"max_episode_steps": twin.time_limit}
    return all(key in defaults and defaults[key] == value for key, value in arguments.items())


def _classic_batch(twin: Twin, num_envs: int) -> BatchEnv:
    from envs.compiled import CompiledBatch, Rules

    return CompiledBatch(Rules.of(importlib.import_module(f"envs.classic.{twin.rules}")), num_envs, twin.time_limit)


def _own_twin(creator: Any, time_limit: int | None, arguments: dict[str, Any]) -> Callable[[int], BatchEnv] | None:
    needs_python = arguments.get("render_mode") is not None or not isinstance(arguments.get("opponent", ""), str)
    return None if needs_python else partial(_own_batch, creator, time_limit, dict(arguments))


def _own_batch(creator: Any, time_limit: int | None, arguments: dict[str, Any], num_envs: int) -> BatchEnv:
    from envs.compiled import CompiledBatch

    arguments = dict(arguments)
    limit = arguments.pop("max_episode_steps", None) or time_limit
    env: Any = (load_env_creator(creator) if isinstance(creator, str) else creator)(**arguments)
    return CompiledBatch(env.rules, num_envs, None if limit == -1 else limit)
