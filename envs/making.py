"""Making one Gymnasium environment, with a short message for each usual mistake."""

import contextlib
import dataclasses
import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from envs.gridworld import GridWorld, storing
from envs.gridworld.reading import names_a_file
from runkit.errors import UserError

Recipe = EnvSpec | Callable[..., Any]

# Gymnasium's families of environments that need more: the module that must be there, and what installs it.
EXTRAS = {
    "box2d": ("Box2D", "gymnasium[box2d]"),
    "mujoco": ("mujoco", "gymnasium[mujoco]"),
    "phys2d": ("jax", "gymnasium[jax]"),
    "tabular": ("jax", "gymnasium[jax]"),
}


def family(spec: EnvSpec) -> str | None:
    """The folder of Gymnasium that holds the environment, such as box2d."""
    path = str(spec.entry_point).partition(":")[0].split(".")
    return path[2] if path[:2] == ["gymnasium", "envs"] and len(path) > 2 else None


def make(recipe: Recipe, kwargs: dict[str, Any], name: str) -> Any:
    """The environment, without Gymnasium's checking wrappers: the batch checks more, in less time."""
    kwargs = dict(kwargs)
    with _explaining_missing_packages(recipe, name):
        creator = creator_of(recipe, name)
        own_limit = not isinstance(recipe, EnvSpec) and "max_episode_steps" in parameters(creator)
        limit = None if own_limit else kwargs.pop("max_episode_steps", None)
        if limit is not None and (not isinstance(limit, int) or (limit < 1 and limit != -1)):
            raise UserError(f"max_episode_steps must be a positive whole number, or -1 for no limit, not {limit!r}.")
        if isinstance(recipe, EnvSpec):
            _check_arguments(creator, recipe.kwargs | kwargs, name)
            bare = dataclasses.replace(recipe, order_enforce=False, disable_env_checker=True)
            return gym.make(bare, max_episode_steps=limit, **kwargs)
        _check_arguments(creator, kwargs, name)
        env = creator(**kwargs)
    if not isinstance(env, gym.Env | gym.vector.VectorEnv):
        raise UserError(f"{name} returned a {type(env).__name__}, which is not a gymnasium.Env.")
    return gym.wrappers.TimeLimit(env, limit) if isinstance(env, gym.Env) and limit not in (None, -1) else env


def self_contained(recipe: Recipe, kwargs: dict[str, Any], name: str, stored_in: Path | None) -> dict[str, Any]:
    """Arguments that make the same environment later and elsewhere."""
    creator = creator_of(recipe, name)
    is_grid = isinstance(creator, type) and issubclass(creator, GridWorld)
    if not is_grid:
        return kwargs
    if isinstance(recipe, EnvSpec) and "map" not in kwargs and names_a_file(recipe.kwargs.get("map")):
        kwargs = {"map": recipe.kwargs["map"], "max_episode_steps": recipe.max_episode_steps} | kwargs
    return storing.self_contained(kwargs, stored_in)


def make_in_mode(recipe: Recipe, kwargs: dict[str, Any], name: str, mode: str | None) -> gym.Env:
    """An environment that renders in this mode, or with None, in whichever its arguments say."""
    if mode is None:
        return make(recipe, kwargs, name)
    creator = creator_of(recipe, name)
    if isinstance(creator, type) and isinstance(metadata := getattr(creator, "metadata", None), dict):
        _check_render_mode(metadata, mode, name)
    accepted = parameters(creator)
    open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values())
    told = "render_mode" in accepted or (open_ended and isinstance(recipe, EnvSpec))
    env = make(recipe, kwargs | {"render_mode": mode} if told else kwargs, name)
    if env.render_mode != mode:
        try:
            _check_render_mode(env.metadata, mode, name)
        except UserError:
            env.close()
            raise
        env.unwrapped.render_mode = mode
    return env


def creator_of(recipe: Recipe, name: str) -> Callable[..., Any]:
    """The class or function that a recipe calls."""
    if not isinstance(recipe, EnvSpec):
        return recipe
    if recipe.entry_point is None:
        raise UserError(f"{name} is registered only as a vector environment. Pass gymnasium.make_vec(...) instead.")
    with _explaining_missing_packages(recipe, name), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "builtin type")  # Box2D crashes if these are errors
        return recipe.entry_point if callable(recipe.entry_point) else load_env_creator(recipe.entry_point)


def portable(recipe: Recipe) -> Recipe:
    """The recipe for another process, in which an entry point such as `__main__:Maze` would mean nothing."""
    if isinstance(recipe, EnvSpec):
        return dataclasses.replace(recipe, entry_point=creator_of(recipe, recipe.id))
    return recipe


def parameters(creator: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return _signature(creator).parameters


def _signature(creator: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(creator)
    except ValueError:  # written in C
        return inspect.signature(lambda **kwargs: None)


def _check_arguments(creator: Callable[..., Any], kwargs: dict[str, Any], name: str) -> None:
    try:
        _signature(creator).bind_partial(**kwargs)  # a misspelt name is the cause of a missing one
        _signature(creator).bind(**kwargs)
    except TypeError as error:
        names = ", ".join(parameters(creator)) or "none"
        raise UserError(f"Cannot make {name}: {error}. Its arguments (--env-kwargs) are: {names}.") from None


def _check_render_mode(metadata: dict[str, Any], mode: str, name: str) -> None:
    modes = list(metadata.get("render_modes") or ())
    if mode not in modes:
        raise UserError(f"{name} cannot render as {mode}: its metadata['render_modes'] is {modes}.")


@contextlib.contextmanager
def _explaining_missing_packages(recipe: Recipe, name: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, gym.error.DependencyNotInstalled) as error:
        spec = recipe if isinstance(recipe, EnvSpec) else None
        if spec and (extra := EXTRAS.get(family(spec) or "")):
            raise UserError(f'{name} needs an extra package: pip install "{extra[1]}"') from None
        retired = spec and getattr(spec.entry_point, "__module__", None) == "gymnasium.envs"
        not_found = spec and isinstance(error, ImportError) and str(spec.entry_point).startswith(f"{error.name}:")
        if retired or not_found or isinstance(error, gym.error.DependencyNotInstalled):
            raise UserError(f"Cannot make {name}: {error}") from None
        raise


def refuse_running_statistics(env: Any) -> None:
    """Such a wrapper's statistics would be missing from the saved policy, and would differ in evaluation."""
    single, vector = gym.wrappers, gym.wrappers.vector
    refused = (single.NormalizeObservation, single.NormalizeReward, vector.NormalizeObservation, vector.NormalizeReward)
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        if isinstance(env, refused):
            raise UserError(
                f"Remove the wrapper {type(env).__name__}: its statistics would not be saved with the policy, and "
                "scores would be wrong. The agents normalise observations and rewards themselves."
            )
        env = env.env
    for inner in env.envs if isinstance(env, gym.vector.SyncVectorEnv) else ():
        refuse_running_statistics(inner)
