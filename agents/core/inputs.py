"""A policy's inputs: a batch of each part of the observation, then the action mask where there is one.

A policy with memory takes two more: `first` [N], True where an episode begins, and the memory's `state` [N, size].
So every row is complete, and can be stored, shuffled and assessed alone. To learn through time, rows are laid out as
whole sequences, one after another, and `state` has one row for each sequence: that of its first step.
"""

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


def blank_memory(count: int, state_size: int) -> Inputs:
    """The last inputs at the start of an episode. A policy with no memory has none."""
    return (np.ones(count, bool), np.zeros((count, state_size), np.float32)) if state_size else ()


def carried(*state: np.ndarray) -> Inputs:
    """The last inputs at the next step of the same episodes, from the state that acting gave, if any."""
    return (np.zeros(len(state[0]), bool), state[0].copy()) if state else ()


def as_memory(count: int, state_size: int, state: Any, episode_start: Any) -> Inputs:
    """Checked from what a user passed."""
    if state is None or not state_size:
        return blank_memory(count, state_size)
    if not isinstance(state, np.ndarray) or state.shape != (count, state_size):
        raise UserError(
            f"The state must be None, or what the last predict gave for as many observations: "
            f"an array of shape {(count, state_size)}."
        )
    first = np.zeros(count, bool) if episode_start is None else np.array(episode_start, bool).ravel()
    if len(first) != count:
        raise UserError(f"episode_start has {len(first)} entries, for {count} observation(s).")
    return first, np.array(state, np.float32)


def as_inputs(
    observations: ObservationLayout, actions: ActionLayout, observation: Any, mask: Any
) -> tuple[Inputs, bool]:
    """Checked inputs from what a user passed, and whether that was a batch."""
    arrays = [checked_part(part, observation) for part in observations.parts]
    leading = {
        array.shape[: array.ndim - len(part.shape)] for part, array in zip(observations.parts, arrays, strict=True)
    }
    if len(leading) > 1:
        raise UserError(f"The parts of the observation are batches of different sizes: {sorted(leading)}.")
    batched = leading != {()}
    inputs = tuple(array if batched else array[None] for array in arrays)
    return inputs if mask is None else (*inputs, _checked_mask(actions, mask, len(inputs[0]))), batched


def checked_part(part: Part, observation: Any) -> np.ndarray:
    try:
        raw = np.asarray(part.pick(observation))
        finite = np.isfinite(raw).all()
    except KeyError, IndexError, TypeError, ValueError:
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
