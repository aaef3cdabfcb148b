"""A recording as what a policy sees and does, read from the disk a batch at a time."""

import zlib
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from agents.core.encoders import Encoder
from agents.core.inputs import Inputs, checked_part
from agents.imitation.recorder import as_rows, header_of, names
from envs.preprocessing import Preprocessing
from envs.spaces import ActionLayout, ObservationLayout, space_from_json
from envs.task import Task
from runkit import memory
from runkit.episodes import HEADER, Recording
from runkit.errors import UserError
from runkit.hardware import Hardware

CHUNK_BYTES, PERCEIVED = 2**24, 64  # of observations that are read at once; images that are encoded at once
ROUNDING = 1e-6  # of a number's size; a smaller spread is none


def task_settings(recording: Recording, given: dict[str, Any]) -> dict[str, Any]:
    """What was `given`, over the recording's environment and preprocessing."""
    stored, env = recording.header.task, given.get("env")
    entry, kwargs = stored.get("env"), stored.get("env_kwargs", {})
    preprocessing = Preprocessing.stored_in(stored)
    if env is not None and not (isinstance(env, str) and env == entry):
        return asdict(preprocessing) | given
    if not isinstance(entry, str) or not isinstance(kwargs, dict):
        raise UserError(
            f"{recording.folder} does not say which environment it is from. "
            "Name it with --env module:EnvClass, or pass it as env= from Python."
        )
    if env is None:  # someone else may have written the entry, so it may not run code that came with it
        kwargs = Task(entry, kwargs, stored_in=recording.folder).kwargs
    return asdict(preprocessing) | given | {"env": entry, "env_kwargs": kwargs | given.get("env_kwargs", {})}


class Demonstrations:
    """Steps are numbered through the whole recording. Its rewards are never read."""

    def __init__(self, recording: Recording, task: Task) -> None:
        _check_fits(recording, task)
        self.folder, self.size, self.stack = recording.folder, recording.steps, task.preprocessing.frame_stack or 1
        places, columns = task.observations.places_in(task.frames), names("observation", task.frames)
        self.parts = [np.asarray(recording[columns[i]]) for i in places]
        self.masks = np.asarray(recording["mask"]) if "mask" in recording.header.columns else None
        self.starts = np.repeat(recording.starts, recording.lengths)  # of each step's episode
        self.terminated = np.zeros(self.size, bool)
        self.terminated[recording.starts + recording.lengths - 1] = recording.terminated
        self._chunk = max(CHUNK_BYTES // sum(part.nbytes for part in task.observations.zeros(1)), 1)
        self._features: dict[int, ndarray] = {}  # that stand for a part's images
        try:
            self.actions = as_rows(task.actions, recording["action"], self.masks)
            for part, column in zip((task.frames.parts[i] for i in places), self.parts, strict=True):
                for rows in self._chunks(self._chunk) if part.dtype != np.uint8 else ():
                    checked_part(part._replace(path=()), column[rows])
        except UserError as error:
            raise UserError(f"The demonstrations in {self.folder} cannot be used. {error}") from None
        self.fingerprint = {"steps": self.size, "checksum": zlib.crc32(self.actions.data)}

    def observations(self, rows: ndarray) -> Inputs:
        """As in play, a stack begins with copies of its episode's first frame."""
        at, seen = rows, self._features
        if self.stack > 1:
            at = np.maximum(rows[:, None] + np.arange(1 - self.stack, 1), self.starts[rows, None])
        return tuple(seen[i].take(rows, 0) if i in seen else part.take(at, 0) for i, part in enumerate(self.parts))

    def perceive(self, encoder: Encoder, hardware: Hardware) -> None:
        """Put the images through a frozen encoder once, and not again in every update."""
        if not encoder.perceives:
            return
        self._features = {}
        needed = 4 * self.size * sum(network.size for network in encoder.pretrained.values())
        memory.require(needed, "The demonstrations' features", "Record fewer steps.")
        features = {i: np.zeros((self.size, network.size), np.float32) for i, network in encoder.pretrained.items()}
        perceive = encoder.perceiver(hardware)
        for rows in self._chunks(PERCEIVED):
            seen = perceive(self.observations(np.resize(rows, PERCEIVED)))
            for i, array in features.items():
                array[rows] = seen[i][: len(rows)]
        self._features = features

    def standardise(self, encoder: Encoder, device: torch.device) -> None:
        """Give the encoder the mean and variance of the observations."""
        for rows in self._chunks(self._chunk) if encoder.normalisers else ():
            encoder.observe(*(torch.from_numpy(x).to(device) for x in encoder.vectors_in(self.observations(rows))))
        for normaliser in encoder.normalisers.values():  # what never moved may do so in play, and must not be magnified
            normaliser.variance.masked_fill_(normaliser.variance <= (ROUNDING * (1 + normaliser.mean.abs())) ** 2, 1)

    def _chunks(self, size: int) -> Iterator[ndarray]:
        return (np.arange(start, min(start + size, self.size)) for start in range(0, self.size, size))


def _check_fits(recording: Recording, task: Task) -> None:
    folder, stored, columns = recording.folder, recording.header.task, recording.header.columns
    try:
        frames = ObservationLayout(space_from_json(stored["observation_space"]))
        actions = ActionLayout(space_from_json(stored["action_space"]))
    except (KeyError, TypeError, ValueError, AssertionError) as error:
        raise UserError(f"{folder / HEADER} does not describe its spaces: {error!r}") from None
    for kind, theirs, ours in ("observations", frames, task.frames), ("actions", actions, task.actions):
        if theirs.essence() != ours.essence():
            its, wanted = (" ".join(str(layout.space).split()) for layout in (theirs, ours))
            raise UserError(
                f"The demonstrations in {folder} do not fit {task.name}: their {kind} are {its}, not {wanted}."
            )
    expected = header_of(task, masked="mask" in columns, rewarded=False).columns
    if wrong := [name for name, column in expected.items() if columns.get(name) != column]:
        raise UserError(f"{folder / HEADER} is damaged: for its spaces, {wrong[0]} must be {expected[wrong[0]]}.")
