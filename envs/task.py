"""A task: whatever a user gave as an environment, as something that agents can make batches of."""

import dataclasses
import functools
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from envs import atari, entries, making, stacking, twins, vector
from envs.adapter import GymBatch
from envs.batch import BatchEnv
from envs.known_tables import has_known_table, known_table, same_rules
from envs.preprocessing import PIXEL_SIZE, Preprocessing
from envs.spaces import ActionLayout, ObservationLayout
from envs.tables import TransitionTable
from runkit.errors import UserError


class Task:
    """`source` is an id, `module:Id`, `module:Class`, an Env subclass, a factory, an Env or a VectorEnv.

    `stored_in` is the run folder that the source was read from, if any: no code inside it is imported.
    """

    name: str  # for messages and folder names
    entry: str | None  # with `kwargs`, what a run may store to rebuild this very task
    kwargs: dict[str, Any]
    id: str | None  # the registered id, for looking up presets
    reward_threshold: float | None
    max_episode_steps: int | None
    preprocessing: Preprocessing  # with every choice made
    observations: ObservationLayout  # after it
    frames: ObservationLayout  # after all of it but the stacking
    actions: ActionLayout
    frame_stack: int  # frames in an observation, where each step is known to drop the oldest and add one; or 1
    native: bool  # batches are a compiled twin
    live_envs: int | None  # the size of a source that was already made; we never copy or close it

    def __init__(
        self,
        source: Any,
        kwargs: dict[str, Any] | None = None,
        *,
        native: bool = True,
        preprocessing: Preprocessing | None = None,
        stored_in: Path | None = None,
    ) -> None:
        self.entry = self.id = self.reward_threshold = self.live_envs = None
        self.source, self.kwargs, self.native = source, dict(kwargs or {}), False
        self._recipe: making.Recipe | None = None
        self._registered: EnvSpec | None = None
        self._live: gym.Env | VectorEnv | None = None
        self._wrapping = Preprocessing()  # the part of `preprocessing` that an environment does not do itself
        env = self._open(source, Path(stored_in) if stored_in else None)
        self._arguments = self.kwargs  # a factory's own, whereas `kwargs` goes with `entry`
        try:
            self._identify(env)
        finally:
            if env is not self._live:
                env.close()
        self._sample = env
        self._resolve(preprocessing or Preprocessing())
        self._describe(self._preprocessed_sample())
        twin = twins.twin_of(self.id, self._arguments) or twins.twin_of_class(self._recipe, self._arguments)
        self._twin = None if self._wrapping.pixels else twin
        self.native = native and isinstance(source, str) and (self._twin is not None or self._has_table)

    @functools.cached_property
    def table(self) -> TransitionTable | None:
        """The task's rules, where they are known for certain."""
        return known_table(self._sample.unwrapped, self.name) if self._has_table else None

    @property
    def preset_name(self) -> str:
        """What suits a task's own observations says little about learning it from pixels."""
        own = twins.pixel_arguments(self.id)
        from_pixels = self.preprocessing.pixels or (own is not None and own.items() <= self.kwargs.items())
        return f"{self.id}{' pixels' * from_pixels}" if self.id else ""

    def batch(self, num_envs: int, workers: int = 0) -> BatchEnv:
        """`workers` processes share the environments. A compiled twin is faster without, and ignores them."""
        if num_envs < 1 or workers < 0:
            raise UserError(f"Cannot run {num_envs} environments in {workers} workers.")
        envs = self._batch_of_frames(num_envs, workers)
        if self._stack == 1:
            return envs
        from envs.stacked_batch import StackedBatch

        return StackedBatch(envs, self._stack)

    def single(self, render_mode: str | None = None) -> gym.Env:
        """Gymnasium's own environment, for the caller to close. A live Env is lent if it renders in that mode."""
        env = self._single_of_frames(render_mode)
        return env if self._stack == 1 else stacking.stacked(env, self._stack)

    def check_fits(self, observations: ObservationLayout, actions: ActionLayout) -> None:
        """Refuse a policy that was made for other spaces."""
        for kind, made_for in (("observations", observations), ("actions", actions)):
            if made_for.essence() != getattr(self, kind).essence():
                its, ours = (" ".join(str(layout.space).split()) for layout in (made_for, getattr(self, kind)))
                raise UserError(f"The policy does not fit {self.name}: its {kind} are {its}, not {ours}.")

    def _batch_of_frames(self, num_envs: int, workers: int) -> BatchEnv:
        if self._live is not None:
            if num_envs != self.live_envs or workers:
                raise UserError(
                    f"{self.name} was passed as {self.live_envs} ready-made environment(s), which cannot be copied "
                    "or moved to workers. Pass its id, its class or a function that makes one."
                )
            if isinstance(self._live, VectorEnv):
                return vector.as_batch(self._live, self.name)
            return GymBatch([self._live], self.name, borrowed=True)
        if self.native and self.table:
            from envs.table_batch import TableBatch

            return TableBatch(self.table, self.observations, self.actions, self.max_episode_steps, num_envs)
        if self.native and self._twin:
            return self._twin(num_envs)
        if workers:
            from envs.workers import WorkerBatch

            assert self._recipe is not None
            make = functools.partial(self._wrapping.make, making.portable(self._recipe), self._arguments, self.name)
            registered = getattr(self._sample.unwrapped.spec, "id", None)
            return WorkerBatch(make, self.name, self.frames, self.actions, num_envs, workers, registered)
        return GymBatch([self._single_of_frames() for _ in range(num_envs)], self.name)

    def _single_of_frames(self, render_mode: str | None = None) -> gym.Env:
        if isinstance(self._live, gym.Env) and render_mode in (None, self._live.render_mode):
            return _Borrowed(self._live)
        if self._recipe is None:
            wanted = f"one with render_mode={render_mode!r}" if render_mode else "a single one"
            raise UserError(
                f"{self.name} was passed ready-made, so we cannot make {wanted}. Pass its class or a factory."
            )
        env = self._wrapping.make(self._recipe, self._arguments, self.name, render_mode)
        if env.unwrapped is self._sample.unwrapped:
            raise UserError(
                f"The factory of {self.name} returns the same environment each time. It must make a new one."
            )
        return env

    def _open(self, source: Any, stored_in: Path | None) -> gym.Env | VectorEnv:
        """Note how to make the task, and return an environment to learn the rest from."""
        if isinstance(source, str):
            entry = atari.with_module(source.strip())
            self._recipe = found = entries.look_up(entry, stored_in)
            module, _, name = entry.rpartition(":")
            self.name = found.id if isinstance(found, EnvSpec) else name
            if isinstance(found, EnvSpec):
                self._adopt(found)
            if module and module != "__main__":
                self.entry = f"{module}:{self.name}"
        elif stored_in:
            raise UserError(f"The run {stored_in} does not say which environment it was trained on.")
        elif isinstance(source, gym.Env | VectorEnv):
            if self.kwargs:
                raise UserError("Arguments cannot be given to an environment that is already made.")
            self._live = source
            return source
        elif callable(source):
            self._recipe, self.name = source, getattr(source, "__name__", "the factory")
            if isinstance(source, type) and issubclass(source, gym.Env):
                self.entry = entries.entry_of_class(source)
        else:
            raise UserError(f"{source!r} is not an environment. Pass an id, a gymnasium.Env, its class or a factory.")
        self.kwargs = making.self_contained(self._recipe, self.kwargs, self.name, stored_in)
        if not entries.is_json(self.kwargs):
            self.entry = None
        env = making.make(self._recipe, self.kwargs, self.name)
        if isinstance(env, VectorEnv):
            self._live, self._recipe = env, None
        return env

    def _identify(self, env: gym.Env | VectorEnv) -> None:
        if isinstance(env, VectorEnv):
            vector.check_supported(env)
            spec, self.name = vector.common_spec(env), vector.name_of(env)
            self.live_envs, self.max_episode_steps = env.num_envs, spec.max_episode_steps if spec else None
            spec = spec if env is env.unwrapped else None
        else:
            self.max_episode_steps = _time_limit(env)
            spec = env.spec and dataclasses.replace(env.spec, max_episode_steps=self.max_episode_steps)
            self.live_envs = 1 if env is self._live else None
            if not isinstance(self._recipe, type | EnvSpec):
                self.name = getattr(env.unwrapped.spec, "id", type(env.unwrapped).__name__)
            for attribute in ("observation_space", "action_space"):
                if not isinstance(getattr(env, attribute, None), gym.Space):
                    raise UserError(f"{self.name} must set self.{attribute} to one of gymnasium.spaces in __init__.")
        making.refuse_running_statistics(env)
        if not isinstance(self._recipe, type | EnvSpec) and (registration := entries.registration_of(spec)):
            registered, self.kwargs = registration
            self._adopt(registered)
            if self._recipe is None:
                self._recipe, self._arguments = registration
        if self.entry is None:
            self.kwargs = {}

    def _resolve(self, asked: Preprocessing) -> None:
        """Decide what is done to observations, and whether by the environment or by a wrapper."""
        spec = self._registered
        is_atari = spec is not None and atari.is_game(spec, self.kwargs)
        self.preprocessing = self._wrapping = chosen = asked.resolved(is_atari and isinstance(self.source, str))
        self._stack = chosen.frame_stack or 1
        if isinstance(self._live, VectorEnv) and (chosen.pixels or chosen.atari):
            raise UserError(f"{self.name} is a vector environment, which we cannot preprocess. Pass its id or class.")
        if chosen.atari and spec and not is_atari:
            raise atari.not_a_game(self.name)
        remade = chosen.pixels and chosen.pixel_size == PIXEL_SIZE and self._live is None
        own_pixels = twins.pixel_arguments(self.id) if remade else None
        # These change the arguments. So does the task that a run stores for a factory, and the two must be alike.
        if own_pixels is not None:
            self._recipe, self._arguments, self._wrapping = spec, self.kwargs | own_pixels, Preprocessing()
        elif chosen.atari and is_atari:
            self._recipe, self._arguments = spec, self.kwargs

    def _preprocessed_sample(self) -> gym.Env | VectorEnv:
        if not (self.preprocessing.pixels or self.preprocessing.atari):
            return self._sample
        if isinstance(self._live, gym.Env):
            env = self._live = self._wrapping.wrap(self._live, self.name)
        else:
            env = self._single_of_frames()
        with closing(_Borrowed(env) if self._live else env):
            self.max_episode_steps = _time_limit(env)
            if self._wrapping.pixels:  # so that one that cannot render is refused now
                GymBatch([env], self.name, borrowed=True).reset(0)
        return env

    def _describe(self, env: gym.Env | VectorEnv) -> None:
        if isinstance(env, VectorEnv):
            spaces = env.single_observation_space, env.single_action_space
        else:
            spaces = env.observation_space, env.action_space
        self.frames, self.actions = ObservationLayout(spaces[0]), ActionLayout(spaces[1])
        self.observations, self.frame_stack = self.frames, stacking.frame_stack(env)
        if self._stack > 1:
            self.observations, self.frame_stack = stacking.stacked_layout(self.frames, self._stack), self._stack

    def _adopt(self, spec: EnvSpec) -> None:
        self._registered = spec
        self.entry, self.reward_threshold = entries.entry_of_spec(spec), spec.reward_threshold
        self.id = None if entries.is_replaced(spec) else spec.id

    @functools.cached_property
    def _has_table(self) -> bool:
        if self.preprocessing.describe() or not has_known_table(self._sample):
            return False
        if self._live is not None:
            return True
        with closing(self.single()) as other:
            return has_known_table(other) and same_rules(self._sample.unwrapped, other.unwrapped)


class _Borrowed(gym.Wrapper):
    def close(self) -> None:
        """The user made this environment, so it is theirs to close."""


def _time_limit(env: gym.Env) -> int | None:
    limits = []
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)
