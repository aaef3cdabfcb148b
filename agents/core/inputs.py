"""A policy's inputs: a batch of each part of the observation, then the action mask where there is one."""

from typing import Any

import numpy as np

from envs.batch import Step
from envs.spaces import ActionLayout, ObservationLayout, Part, categories
from runkit.errors import UserError

Inputs = tuple[np.ndarray, ...]


def inputs_of(step: Step) -> Inputs:
    return step.obs if step.mask is None else (*step.obs, step.mask)


def final_inputs_of(step: Step) -> Inputs:
    return step.final_obs if step.final_mask is None else (*step.final_obs, step.final_mask)


def as_inputs(
    observations: ObservationLayout, actions: ActionLayout, observation: Any, mask: Any
) -> tuple[Inputs, bool]:
    """Checked inputs from what a user passed, and whether that was a batch."""
    arrays = [_checked(part, observation) for part in observations.parts]
    leading = {
        array.shape[: array.ndim - len(part.shape)] for part, array in zip(observations.parts, arrays, strict=True)
    }
    if len(leading) > 1:
        raise UserError(f"The parts of the observation are batches of different sizes: {sorted(leading)}.")
    batched = leading != {()}
    inputs = tuple(array if batched else array[None] for array in arrays)
    return inputs if mask is None else (*inputs, _checked_mask(actions, mask, len(inputs[0]))), batched


def _checked(part: Part, observation: Any) -> np.ndarray:
    try:
        raw = np.asarray(part.pick(observation))
        finite = np.isfinite(raw).all()
    except (KeyError, IndexError, TypeError, ValueError):
        raise UserError(
            f"Expected {part.name} to lie in {part.space}. (reset() returns it together with an info.)"
        ) from None
    if part.shape not in (raw.shape, raw.shape[1:]):
        raise UserError(f"The {part.name} has shape {raw.shape}; the policy takes {part.shape} or a batch of those.")
    if not finite:
        raise UserError(f"The {part.name} holds a NaN or an infinity.")
    array = np.array(raw, part.dtype, order="C")
    if part.dtype.kind != "f" and raw.dtype != part.dtype and (array != raw).any():
        raise UserError(f"The {part.name} must hold whole numbers in {part.space}. The policy scales it itself.")
    if part.kind == "categorical":
        starts, counts = categories(part.space)
        offsets = array.reshape(-1, len(starts)) - starts
        if ((offsets < 0) | (offsets >= counts)).any():
            raise UserError(f"The {part.name} lies outside {part.space}.")
    return array


def _checked_mask(actions: ActionLayout, mask: Any, count: int) -> np.ndarray:
    mask, options = np.array(mask, bool), sum(actions.sizes)
    if mask.size != count * options:
        raise UserError(
            f"The action mask has shape {mask.shape}, but {actions.space} needs {options} entries an observation."
        )
    mask = mask.reshape(count, options)
    if not np.logical_or.reduceat(mask, np.cumsum((0, *actions.sizes[:-1])), axis=1).all():
        raise UserError("The action mask leaves no legal action.")
    return mask
