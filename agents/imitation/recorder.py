"""A task's episodes as the columns of a recording, and `Recorder`, with which users write their own."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy import ndarray

from agents.core.inputs import as_inputs
from envs.preprocessing import Preprocessing
from envs.spaces import ActionLayout, ObservationLayout, channels_last, space_to_json
from envs.task import Task
from runkit.episodes import Column, Header, ImageColumn, Writer, check_free
from runkit.errors import UserError
from runkit.settings import build


def names(prefix: str, observations: ObservationLayout) -> list[str]:
    """The columns of the parts of an observation."""
    return [f"{prefix}{i}" for i in range(len(observations.parts))]


def header_of(task: Task, masked: bool, rewarded: bool = True) -> Header:
    """It is for single frames: the stacks of --frame-stack would take as many times the room, and can be made again."""
    frames, space = task.frames, task.actions.space
    columns: dict[str, Any] = {}
    for prefix, per in ("observation", "step"), ("final", "episode"):
        for name, part in zip(names(prefix, frames), frames.parts, strict=True):
            columns[name] = Column(part.dtype.name, part.shape, per)  # type: ignore[arg-type]
    columns["action"] = Column("int64" if task.actions.sizes else "float32", space.shape)
    columns |= {"reward": Column("float64", ())} if rewarded else {}
    columns |= {"mask": Column("bool", (sum(task.actions.sizes),))} if masked else {}
    about = {"env": task.entry, "env_kwargs": task.kwargs} | asdict(task.preprocessing)
    spaces = {"observation_space": space_to_json(frames.space), "action_space": space_to_json(space)}
    return Header(columns, _image_column(task), about | spaces)


def _image_column(task: Task) -> ImageColumn | None:
    for name, part in zip(names("observation", task.frames), task.frames.parts, strict=True):
        if part.kind == "image":
            own_stack = task.frame_stack > 1 and task.preprocessing.frame_stack == 1
            stacked = len(part.shape) == 4 or (own_stack and len(part.shape) == 3)
            last = len(part.shape) > 2 and channels_last(*part.shape[-3:])
            return ImageColumn(name, float(part.space.low.min()), float(part.space.high.max()), last, stacked)
    return None


def as_rows(layout: ActionLayout, actions: Any, masks: ndarray | None = None) -> ndarray:
    """Members of the action space, checked, as the rows that `ActionLayout` describes. Reals are clipped to it."""
    try:
        values = np.array(actions, np.float64).reshape(len(actions), layout.width)
    except TypeError, ValueError:
        raise UserError(f"The actions are not members of {layout.space}.") from None
    if not np.isfinite(values).all():
        raise UserError("An action holds a NaN or an infinity.")
    if not layout.sizes:
        return values.clip(layout.low, layout.high).astype(layout.dtype)
    if (wrong := (values != values.round().clip(layout.low, layout.high)).any(1)).any():
        raise UserError(f"The action of step {wrong.argmax():,} lies outside {layout.space}.")
    rows = (values - layout.low).astype(layout.dtype)
    if masks is not None:
        legal = np.take_along_axis(masks, rows + np.cumsum((0, *layout.sizes[:-1])), 1).all(1)
        if not legal.all():
            raise UserError(f"The action of step {legal.argmin():,} is one that its mask forbids.")
    return rows


class Recorder:
    """Your own episodes, as a recording. `env` and the other settings are those that an agent takes."""

    def __init__(
        self, out: str | Path, env: Any, env_kwargs: dict[str, Any] | None = None, **preprocessing: Any
    ) -> None:
        self.out = Path(out).expanduser()
        check_free(self.out)
        self.task = Task(env, env_kwargs, preprocessing=build(Preprocessing, preprocessing))
        self._writer: Writer | None = None  # until the first episode shows whether there are masks and rewards

    def add(
        self, observations: Sequence[Any], actions: Any, rewards: Any = None, *, terminated: bool, masks: Any = None
    ) -> None:
        """One episode. It has one observation more than actions, and was cut short unless it `terminated`."""
        frames, layout, count = self.task.frames, self.task.actions, len(actions)
        if not count or len(observations) != count + 1:
            raise UserError(
                f"An episode has at least one action, and an observation before each and after the last. "
                f"This one has {count:,} actions and {len(observations):,} observations."
            )
        checked = [as_inputs(frames, layout, observation, None) for observation in observations]
        if any(batched for _, batched in checked):
            raise UserError(f"Each observation must be a single member of {frames.space}.")
        parts = [np.concatenate(part) for part in zip(*(inputs for inputs, _ in checked), strict=True)]
        steps = {name: part[:-1] for name, part in zip(names("observation", frames), parts, strict=True)}
        if masks is not None:
            steps["mask"] = _checked("masks", masks, (count, sum(layout.sizes))) != 0
        if rewards is not None:
            steps["reward"] = _checked("rewards", rewards, (count,))
        steps["action"] = layout.to_env(as_rows(layout, actions, steps.get("mask")))

        self._writer = self._writer or Writer(self.out, header_of(self.task, masks is not None, rewards is not None))
        self._writer.extend(steps)
        self._writer.end({name: part[-1] for name, part in zip(names("final", frames), parts, strict=True)}, terminated)

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _checked(name: str, values: Any, shape: tuple[int, ...]) -> ndarray:
    with suppress(TypeError, ValueError):
        if (array := np.asarray(values, np.float64)).shape == shape and np.isfinite(array).all():
            return array
    raise UserError(f"The {name} must be finite numbers of shape {shape}: one entry for each action.")
