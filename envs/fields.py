"""What a Python environment returns, checked and copied into a batch's arrays.

These run once per environment step, so each tries the usual case first.
"""

import math
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from envs.spaces import ActionLayout, Obs, ObservationLayout, Part, categories

Writer = Callable[[int, Any], None]


class BadField(Exception):
    """The rest of a sentence that starts "The environment returned"; the batch adds which one, and when."""


def observation_writer(layout: ObservationLayout, target: Obs) -> Writer:
    """A function that copies an observation into a row of `target`. `check_finite` is left for the whole batch."""
    writers = [(part, part_writer(part, array)) for part, array in zip(layout.parts, target, strict=True)]
    if not layout.parts[0].path:
        return writers[0][1]

    def write(row: int, observation: Any) -> None:
        for part, write_part in writers:
            write_part(row, pick(part, observation))

    return write


def pick(part: Part, observation: Any) -> Any:
    try:
        return part.pick(observation)
    except LookupError, TypeError:
        raise BadField(f"no {part.name}, which its observation space promises") from None


def check_finite(part: Part, values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise BadField(f"{'NaN' if np.isnan(values).any() else 'an infinite value'} in {part.name}")


def read_reward(reward: Any) -> float:
    if not isinstance(reward, float | int | np.floating | np.integer):
        reward = _single(reward, "reward")
    if not math.isfinite(reward):
        raise BadField(f"a reward of {'NaN' if math.isnan(reward) else reward}")
    return reward


def read_flag(flag: Any, name: str) -> bool:
    value = flag if isinstance(flag, bool | np.bool_) else _single(flag, name)
    if value not in (0, 1):
        raise BadField(f"{name} = {value}, where True or False belongs")
    return bool(value)


def mask_in(info: Any) -> Any:
    if not isinstance(info, dict):
        raise BadField(f"info = {reprlib.repr(info)}, where a dict belongs")
    return info.get("action_mask")


def read_mask(mask: Any, layout: ActionLayout) -> np.ndarray:
    """One flag per option, from a flat array (as in sb3-contrib) or from the forms that `Space.sample` takes."""
    flat = _flatten(mask)
    if isinstance(layout.space, spaces.MultiBinary) and len(flat) == layout.width:
        flat = np.stack([flat != 1, flat != 0], axis=1).ravel()  # 0 and 1 force that value, and 2 leaves it free
    if len(flat) != sum(layout.sizes):
        raise BadField(f"an action mask of {len(flat)} values, where {layout.space} needs {sum(layout.sizes)}")
    legal = flat.astype(bool)
    if flat.dtype != bool and 0 in (legal == flat).tobytes():
        raise BadField(f"an action mask with values other than 0 and 1: {reprlib.repr(flat.tolist())}")
    flags, start = legal.tobytes(), 0
    for choice, size in enumerate(layout.sizes):
        if 1 not in flags[start : start + size]:
            where = f" for choice {choice}" if layout.width > 1 else ""
            raise BadField(f"an empty action mask: no action is legal{where}, though the episode goes on")
        start += size
    return legal


def part_writer(part: Part, array: np.ndarray) -> Writer:
    shape, dtype = part.shape, part.space.dtype

    def write_numbers(row: int, value: Any) -> None:
        if type(value) is not np.ndarray or value.shape != shape or value.dtype != dtype:
            value = _shaped(value, part)
            if array.dtype == np.uint8 and not ((value >= 0) & (value <= 255) & (value == value.round())).all():
                raise BadField(f"{value.dtype} values in {part.name} that are not bytes, which its space promises")
        array[row] = value

    if part.kind != "categorical":
        return write_numbers
    low, counts = (bound.reshape(shape) for bound in categories(part.space))
    end = low + counts
    usual = range(0) if shape else range(int(low), int(end))

    def write_categories(row: int, value: Any) -> None:
        if not (isinstance(value, int | np.integer) and usual.start <= value < usual.stop):
            value = _shaped(value, part)
            whole = value.dtype.kind != "f" or (value == value.round()).all()
            if not whole or 0 in ((value >= low) & (value < end)).tobytes():
                raise BadField(f"{part.name} = {reprlib.repr(value.tolist())}, which is outside {part.space}")
        array[row] = value

    return write_categories


def _shaped(value: Any, part: Part) -> np.ndarray:
    array = _numbers(value, part.name)
    if array.shape != part.shape:
        raise BadField(f"{part.name} with shape {array.shape}, where its space has shape {part.shape}")
    return array


def _single(value: Any, name: str) -> float:
    array = _numbers(value, name)
    if array.size != 1:
        raise BadField(f"{name} with shape {array.shape}, where one value belongs")
    return array.item()


def _flatten(mask: Any) -> np.ndarray:
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        return np.concatenate([_flatten(inner) for inner in mask])
    return _numbers(mask, "action mask").ravel()


def _numbers(value: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return array
    except ValueError, TypeError:
        pass
    raise BadField(f"{name} = {reprlib.repr(value)}, which is not made of numbers")
