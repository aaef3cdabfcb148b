"""From an entry (`Id`, `module:Id` or `module:Class`) to what it names, and from an environment back to an entry."""

import difflib
import importlib
import importlib.util
import json
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

from envs import gridworld
from envs.own import IDS, register
from envs.twins import is_replaced
from runkit.errors import UserError

OUR_PACKAGES = ("envs", "agents", "runkit", "supervised", "generative")
OTHER_ENTRIES = "For your own, write module:Id or module:Class. Atari's are written like ALE/Pong-v5."
EXAMPLE = "my_env:MyEnv or folder.my_env:MyEnv"


class NoSuchModule(UserError):
    """An entry names a module that cannot be found."""


def look_up(entry: str, stored_in: Path | None = None) -> EnvSpec | type[gym.Env]:
    """A registered environment or an Env subclass, and never anything else, since the entry may come from a file."""
    module_name, colon, name = entry.rpartition(":")
    module = import_module(module_name, entry, stored_in) if colon else None
    found = vars(module).get(name) if module else None
    if found is None and module and name.isidentifier():
        found = getattr(module, name, None)  # a package may load its classes lazily
    if isinstance(found, type) and issubclass(found, gym.Env):
        return found
    if module is None:
        register({id: game for id, game in IDS.items() if name in (id, id.removesuffix("-v0"))})
    if spec := _registered(name):
        return spec
    if found is not None:
        raise UserError(f"{entry} is neither a registered id nor a subclass of gymnasium.Env.")
    classes = [key for key, value in vars(module or gym.envs).items() if _is_env_class(value)]
    known = {key.lower(): key for key in [*gym.registry, *IDS, *classes]}
    known |= {"connect4": "ConnectFour-v0", "go5": "Go5-v0", "go7": "Go7-v0", "go9": "Go9-v0"}  # as --game spells them
    guesses = [known[key] for key in difflib.get_close_matches(name.lower(), known, n=2, cutoff=0.65)]
    hint = f"Did you mean {' or '.join(guesses)}?" if guesses else "`python -m envs` lists them."
    if module:
        raise UserError(f"The module {module_name} has no class and registers no environment named {name!r}. {hint}")
    raise UserError(f"There is no environment named {name!r}. {hint} {OTHER_ENTRIES}")


def entry_of_spec(spec: EnvSpec) -> str | None:
    """A new process knows only Gymnasium's ids and ours, so for any other we name the module that registers it."""
    if is_replaced(spec) and spec.id not in IDS:
        return None
    point = spec.entry_point
    module = point.partition(":")[0] if isinstance(point, str) else getattr(point, "__module__", "__main__")
    if spec.id in IDS and module.partition(".")[0] in ("envs", "gymnasium", "__main__"):
        return None if is_replaced(spec) else spec.id  # read back, the bare id would mean ours
    known = module.partition(".")[0] in ("gymnasium", "__main__") or spec.id in gridworld.IDS
    return spec.id if known else f"{module}:{spec.id}"


def entry_of_class(cls: type) -> str | None:
    importable = getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
    return f"{cls.__module__}:{cls.__name__}" if importable and cls.__module__ != "__main__" else None


def registration_of(made: EnvSpec | None) -> tuple[EnvSpec, dict[str, Any]] | None:
    """The registered environment and the arguments that rebuild an env whose `spec` is `made`, if there are any."""
    spec = gym.registry.get(made.id) if made else None
    if (
        not made
        or not spec
        or (made.entry_point, made.additional_wrappers) != (spec.entry_point, spec.additional_wrappers)
    ):
        return None
    kwargs = {key: value for key, value in made.kwargs.items() if key != "render_mode"}
    if not is_json(kwargs):
        return None
    kwargs = {key: value for key, value in kwargs.items() if key not in spec.kwargs or spec.kwargs[key] != value}
    if made.max_episode_steps != spec.max_episode_steps:
        kwargs["max_episode_steps"] = made.max_episode_steps or -1
    return spec, kwargs


def is_json(value: Any) -> bool:
    """Whether JSON gives the value back unchanged; a tuple, say, would return as a list."""
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except TypeError, ValueError:
        return False


def _is_env_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, gym.Env) and value is not gym.Env


def _registered(name: str) -> EnvSpec | None:
    """An id with no version means the latest."""
    try:
        namespace, base, version = parse_env_id(name)
    except gym.error.Error:
        return None
    latest = get_env_id(namespace, base, find_highest_version(namespace, base))
    return gym.registry.get(name) or (gym.registry.get(latest) if version is None else None)


def import_module(name: str, entry: str, stored_in: Path | None = None, example: str = EXAMPLE) -> ModuleType:
    """A user's module, from the current folder or Python's path."""
    parts = name.split(".")
    if not all(part.replace("-", "_").isidentifier() for part in parts) or parts[-1] == "py":
        raise NoSuchModule(f"Cannot read {entry!r}. Name a module as `import` does: {example}.")
    if stored_in and "__main__" in parts:
        raise UserError(f"The run {stored_in} names {entry}, which is a program. A run may not start one.")
    here = Path.cwd()
    if not {"", str(here)} & set(sys.path) and not (stored_in and _inside(here, stored_in)):
        sys.path.append(str(here))
    importlib.invalidate_caches()
    # Finding a module imports its parents, so each is checked before its child is looked for.
    for depth in range(1, len(parts) + 1):
        prefix = ".".join(parts[:depth])
        places = _places(prefix)
        if places is None:
            clash = parts[0] in OUR_PACKAGES and depth > 1
            hint = f"Palaestra's own package is named {parts[0]}: rename yours." if clash else "Is it installed?"
            raise NoSuchModule(f"Cannot load {entry}: there is no module {prefix} here or on Python's path. {hint}")
        if stored_in and any(_inside(Path(place), stored_in) for place in places):
            raise UserError(f"The run {stored_in} names {entry}, which is code inside the run. To trust it, use --env.")
    return importlib.import_module(name)


def _places(name: str) -> list[str] | None:
    """The files and folders that a module comes from, found without running it. None if there is no such module."""
    if module := sys.modules.get(name):
        return [place for place in (getattr(module, "__file__", None), *getattr(module, "__path__", ())) if place]
    parent = name.rpartition(".")[0]
    if parent and not hasattr(importlib.import_module(parent), "__path__"):
        return None
    spec = importlib.util.find_spec(name)
    if spec is None:
        return None
    return [*([spec.origin] if spec.origin and spec.has_location else []), *(spec.submodule_search_locations or ())]


def _inside(path: Path, folder: Path) -> bool:
    """A link in the folder counts as inside, and so does a link to something in it."""
    return any(place.resolve().is_relative_to(folder.resolve()) for place in (path, *path.absolute().parents))
