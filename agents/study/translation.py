"""A task's spaces in a form that Stable-Baselines3 takes. No information is added or lost."""

import math
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from envs.spaces import ActionLayout, Part, categories
from envs.task import Task
from runkit.errors import UserError

SMALLEST_FOR_CNN = 36  # pixels a side that SB3's convolutions need
FAR = 1e30  # stands for an infinite bound on actions, which SB3 refuses
PROBE_STEPS = 200


class Translation:
    def __init__(self, task: Task) -> None:
        self.task, self.parts = task, task.observations.parts
        self.spaces = [_observation_space(part) for part in self.parts]
        self.keys = [str(index) for index in range(len(self.parts))]
        self.observation_space = self._joined(self.spaces)
        if len(self.parts) > 1:
            self.observation_space = spaces.Dict(self.observation_space)
        self.action_space = _action_space(task.actions)
        self._same_observations = self.observation_space == task.observations.space
        self._same_actions = self.action_space == task.actions.space

    @property
    def policy(self) -> str:
        if len(self.parts) > 1:
            return "MultiInputPolicy"
        return "CnnPolicy" if _is_large_image(self.parts[0]) else "MlpPolicy"

    @property
    def vector_keys(self) -> list[str]:
        return [key for key, part in zip(self.keys, self.parts, strict=True) if part.kind == "vector"]

    def make_env(self) -> gym.Env:
        """Wrapped only where it must be, so that SB3 loses no time to us."""
        env, actions = self.task.single(), self.task.actions
        if not self._same_observations:
            env = gym.wrappers.TransformObservation(
                env, lambda obs: self.observation([part.pick(obs) for part in self.parts]), self.observation_space
            )
        if not self._same_actions:
            env = gym.wrappers.TransformAction(
                env, lambda action: actions.to_env(np.reshape(action, (1, -1)))[0], self.action_space
            )
        return env

    def observation(self, arrays: Sequence[Any], *leading: int) -> Any:
        """SB3's observation from an array for each part, or a batch of them if `leading` is its size."""
        converted = []
        for part, space, array in zip(self.parts, self.spaces, arrays, strict=True):
            if _is_large_image(part) and _is_stack_with_channels_last(part):
                array = np.moveaxis(array, -1, -3)
            array = np.reshape(array, (*leading, *space.shape))
            if part.kind == "categorical":
                array = array - categories(part.space)[0].reshape(space.shape)
            elif part.kind == "image" and not _is_large_image(part):
                low, high = float(part.space.low.min()), float(part.space.high.max())
                array = (array - low) / (high - low or 1.0)
            converted.append(np.asarray(array, space.dtype))
        return self._joined(converted)

    def notes(self) -> list[str]:
        """What a reader of the comparison should know. Refuses a task that SB3 cannot play."""
        notes = []
        if not self._same_observations:
            notes.append(f"SB3 is given the observations as {self.observation_space}, through a Gymnasium wrapper.")
        if not self._same_actions:
            notes.append(f"SB3 chooses actions from {self.action_space}, through a Gymnasium wrapper.")
        if _survives_without_masks(self.task):
            notes.append("Palaestra obeys the task's action masks. SB3 cannot, so it must learn which moves are legal.")
        return notes

    def _joined(self, items: list[Any]) -> Any:
        return items[0] if len(items) == 1 else dict(zip(self.keys, items, strict=True))


def _is_large_image(part: Part) -> bool:
    return part.kind == "image" and sorted(part.shape)[-2] >= SMALLEST_FOR_CNN


def _is_stack_with_channels_last(part: Part) -> bool:
    """SB3 takes an image's smallest dimension for its channels."""
    return len(part.shape) == 4 and part.shape[3] < part.shape[1]


def _observation_space(part: Part) -> Any:
    flat = (math.prod(part.shape),)
    if part.kind == "categorical":
        return _choices(part.space)
    if _is_large_image(part):
        if part.dtype != np.uint8 or part.space.low.any() or (part.space.high != 255).any():
            raise UserError(
                f"SB3's CNN takes only images of bytes from 0 to 255, and the {part.name} is {part.space}. "
                "Without it the comparison would be unfair."
            )
        if len(part.shape) < 4:
            return spaces.Box(0, 255, (1, *part.shape)[-3:], np.uint8)
        sides = part.shape[1:3] if _is_stack_with_channels_last(part) else part.shape[2:]
        if (channels := flat[0] // math.prod(sides)) > min(sides):
            raise UserError(
                f"SB3 would take the {channels} channels of the {part.name} for a side. Stack fewer frames."
            )
        return spaces.Box(0, 255, (channels, *sides), np.uint8)
    if part.kind == "image":
        return spaces.Box(0, 1, flat)
    # SB3 would store normalised observations in an integer space as integers.
    return part.space if part.shape and part.space.dtype.kind == "f" else spaces.Box(-np.inf, np.inf, flat)


def _action_space(actions: ActionLayout) -> Any:
    space = actions.space
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary(actions.width)
    if actions.sizes:
        return _choices(space)
    if len(space.shape) == 1 and space.is_bounded():
        return space
    low, high = (bound.astype(np.float64).clip(-FAR, FAR).astype(np.float32) for bound in (actions.low, actions.high))
    return spaces.Box(low, high)


def _choices(space: Any) -> Any:
    counts = categories(space)[1]
    return spaces.Discrete(counts[0]) if isinstance(space, spaces.Discrete) else spaces.MultiDiscrete(counts)


def _survives_without_masks(task: Task) -> bool:
    """False where there are no masks to ignore."""
    with closing(task.batch(1)) as envs:
        if envs.reset(0).mask is None:
            return False
        try:
            for actions in np.random.default_rng(0).integers(
                task.actions.sizes, size=(PROBE_STEPS, 1, task.actions.width)
            ):
                envs.step(actions)
        except Exception as error:
            raise UserError(
                f"SB3 cannot use action masks, and {task.name} fails when they are ignored ({error!r})."
            ) from None
    return True
