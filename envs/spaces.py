"""Gymnasium's spaces as the plain arrays that agents work with, and as JSON for a run's files."""

import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from runkit.errors import UserError

Obs = tuple[np.ndarray, ...]  # a batch of observations: an array [N, *part.shape] for each part of the space

SMALLEST_IMAGE = 5  # pixels a side; anything smaller is a table of numbers
WIDEST_RANGE = 1e6  # action bounds further apart than this stand for "unbounded"


class Part(NamedTuple):
    """One leaf of an observation space."""

    path: tuple[Any, ...]  # the keys and indices that lead to it through Dicts and Tuples
    space: Any
    kind: Literal["vector", "image", "categorical"]
    shape: tuple[int, ...]
    dtype: np.dtype  # what it is stored as: uint8 for byte images, int64 for categories, otherwise float32

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    def pick(self, observation: Any) -> Any:
        for key in self.path:
            observation = observation[key]
        return observation


class ObservationLayout:
    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self.parts = tuple(_parts(space, ()))
        if not self.parts:
            raise UserError(f"The observation space {space} is empty.")

    def zeros(self, *leading: int) -> Obs:
        return tuple(np.zeros((*leading, *part.shape), part.dtype) for part in self.parts)

    def places_in(self, other: ObservationLayout) -> list[int]:
        """Where each part lies in a layout of the same parts. Gymnasium sorts a Dict's keys when it stacks frames."""
        paths = [part.path for part in other.parts]
        return [paths.index(part.path) for part in self.parts]

    def essence(self) -> list[Any]:
        """What a policy depends on. It never reads the bounds of an observed vector, so those may differ."""
        return [(part.path, part.shape if part.kind == "vector" else part.space) for part in self.parts]


class ActionLayout:
    """An action is a row of `width` numbers: choices counted from 0, or reals in the environment's own units."""

    def __init__(self, space: spaces.Space) -> None:
        self.space: Any = space
        self.width = math.prod(space.shape or ())
        self.sizes: tuple[int, ...] = ()  # how many options each choice has; empty for continuous actions
        if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
            self.low, self.high = space.low.ravel(), space.high.ravel()
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            self.low, counts = categories(space)
            self.high = self.low + counts - 1
            self.sizes = tuple(counts.tolist())
        else:
            raise UserError(
                f"The action space {space} is not supported. "
                "Use Discrete, MultiDiscrete, MultiBinary or a Box of floats."
            )
        self.dtype = np.dtype(np.int64 if self.sizes else np.float32)

    def essence(self) -> list[Any]:
        return [self.sizes, self.low.tolist(), self.high.tolist()]

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """Rows [N, width] as a new array of N members of the space: offset by its start, or clipped to its bounds."""
        inside = actions + self.low if self.sizes else np.minimum(np.maximum(actions, self.low), self.high)
        return inside.astype(self.space.dtype, copy=False).reshape(len(actions), *self.space.shape)


def categories(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The first value and the number of values of each choice in a Discrete, MultiDiscrete or MultiBinary."""
    if isinstance(space, spaces.MultiBinary):
        count = math.prod(space.shape)
        return np.zeros(count, np.int64), np.full(count, 2)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(space.start).astype(np.int64), np.ravel(counts).astype(np.int64)


def channels_last(first: int, middle: int, last: int) -> bool:
    """Of an image's three sizes, two equal neighbours are the sides; failing that, the channels are the smaller end."""
    return first == middle or (middle != last and last < first)


def space_to_json(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": [[key, space_to_json(inner)] for key, inner in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [space_to_json(inner) for inner in space]}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    dtype = str(space.dtype)
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": dtype}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist(), "dtype": dtype}
    low, high = _bound_to_json(space.low), _bound_to_json(space.high)
    return {"type": "Box", "shape": list(space.shape), "low": low, "high": high, "dtype": dtype}


def space_from_json(entry: dict[str, Any]) -> spaces.Space:
    match entry["type"]:
        case "Dict":
            return spaces.Dict([(key, space_from_json(inner)) for key, inner in entry["spaces"]])
        case "Tuple":
            return spaces.Tuple([space_from_json(inner) for inner in entry["spaces"]])
        case "MultiBinary":
            return spaces.MultiBinary(entry["n"])
        case "Discrete":
            return spaces.Discrete(entry["n"], start=entry["start"], dtype=entry["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(entry["nvec"], start=entry["start"], dtype=entry["dtype"])
        case "Box":
            low, high = (np.resize(np.array(entry[key], entry["dtype"]), entry["shape"]) for key in ("low", "high"))
            return spaces.Box(low, high, dtype=entry["dtype"])
    raise ValueError(f"unknown kind of space {entry['type']!r}")


def _bound_to_json(bound: np.ndarray) -> list[Any]:
    """One value where all are equal, as in an image. JSON has no infinity, so that is a string."""
    values = bound.ravel()[:1] if (bound == bound.flat[0]).all() else bound.ravel()
    return [value if math.isfinite(value) else str(value) for value in values.tolist()]


def _parts(space: spaces.Space, path: tuple[Any, ...]) -> Iterator[Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(inner, (*path, key))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        yield Part(path, space, "categorical", space.shape or (), np.dtype(np.int64))
    elif isinstance(space, spaces.Box) and _is_image(space):
        yield Part(path, space, "image", space.shape, np.dtype(np.uint8 if space.dtype == np.uint8 else np.float32))
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        yield Part(path, space, "vector", space.shape, np.dtype(np.float32))
    else:
        where = "".join(f"[{key!r}]" for key in path)
        raise UserError(
            f"The observation space{where and ' at ' + where} is {space}, which is not supported. "
            "Use Box, Discrete, MultiDiscrete or MultiBinary, alone or inside a Dict or a Tuple."
        )


def _is_image(space: spaces.Box) -> bool:
    """Bytes in two to four dimensions (four: stacked frames), or anything in three with one finite range."""
    one_range = space.is_bounded() and space.low.min() == space.low.max() and space.high.min() == space.high.max()
    rank = len(space.shape)
    laid_out = rank in (2, 3, 4) if space.dtype == np.uint8 else rank == 3 and one_range
    return bool(laid_out and sorted(space.shape)[-2] >= SMALLEST_IMAGE)
