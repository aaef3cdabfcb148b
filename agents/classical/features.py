"""An observation as a row of a table, with a name for each column."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from envs.spaces import ObservationLayout, Part, categories
from envs.task import Task
from runkit.errors import UserError
from supervised.tables.columns import Column

MOST_NUMBERS, MOST_CATEGORIES = 1000, 100_000

_CAR = "position", "velocity"
_LANDER = "x", "y", "x velocity", "y velocity", "angle", "angular velocity", "left leg down", "right leg down"
# By the name of the environment. Each is a quantity, even where its space is Discrete.
NAMES = {
    "Acrobot": ("cos angle 1", "sin angle 1", "cos angle 2", "sin angle 2", "angular velocity 1", "angular velocity 2"),
    "Blackjack": ("player's sum", "dealer's card", "usable ace"),
    "CartPole": ("cart position", "cart velocity", "pole angle", "pole angular velocity"),
    "LunarLander": _LANDER,
    "LunarLanderContinuous": _LANDER,
    "MountainCar": _CAR,
    "MountainCarContinuous": _CAR,
    "Pendulum": ("cos angle", "sin angle", "angular velocity"),
}


class Feature(NamedTuple):
    name: str
    categorical: bool

    def column(self, values: ndarray) -> Column:
        if not self.categorical:
            return Column(self.name, "number", values)
        labels, codes = np.unique(values.astype(np.int64), return_inverse=True)
        return Column(self.name, "category", codes, [str(label) for label in labels.tolist()])


def width_of(observations: ObservationLayout) -> int:
    return sum(math.prod(part.shape) for part in observations.parts)


def check_observations(task: Task) -> None:
    parts = task.observations.parts
    if (width := width_of(task.observations)) > MOST_NUMBERS:
        raise UserError(
            f"A classical model takes observations of up to {MOST_NUMBERS:,} numbers, and those of {task.name} have "
            f"{width:,}. They need a network, as in agents.dqn or agents.ppo."
        )
    if (
        count := sum(categories(part.space)[1].sum() for part in parts if part.kind == "categorical")
    ) > MOST_CATEGORIES:
        raise UserError(
            f"The observations of {task.name} have {count:,} categories, and the limit is {MOST_CATEGORIES:,}. "
            "Describe the state by its parts (MultiDiscrete) or by numbers (Box)."
        )


def features_of(task: Task, asked: Sequence[str] = ()) -> list[Feature]:
    """`asked` names each number of an observation, or of one frame of a stack."""
    frames, layout = task.preprocessing.frame_stack or 1, task.observations
    features = [Feature(name, part.kind == "categorical") for part in layout.parts for name in _places(part)]
    known = NAMES.get((task.id or "").rpartition("-v")[0], ())
    if len(known) * frames == len(features):
        features = [Feature(name, False) for name in _in_frames(known, layout, frames)]
    if not asked:
        return features
    names = [name.strip() for name in (asked[0].split(",") if len(asked) == 1 < len(features) else asked)]
    if len(names) * frames == len(features):
        names = _in_frames(names, layout, frames)
    if len(names) != len(features) or len(set(names) - {""}) != len(names):
        raise UserError(
            f"--feature-names takes a different name for each of the {len(features) // frames} numbers that "
            f"{task.name} shows, in order. Put a name with spaces in quotes."
        )
    return [feature._replace(name=name) for feature, name in zip(features, names, strict=True)]


def _places(part: Part) -> list[str]:
    return [part.name + (str(list(place)) if place else "") for place in np.ndindex(part.shape)]


def _in_frames(names: Sequence[str], layout: ObservationLayout, frames: int) -> list[str]:
    """Each part of a stack holds its own frames, the oldest first."""
    stacked, start = [], 0
    for part in layout.parts:
        own = names[start : start + math.prod(part.shape) // frames]
        stacked += [name + f" (t-{age})" * (age > 0) for age in reversed(range(frames)) for name in own]
        start += len(own)
    return stacked
