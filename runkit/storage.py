"""Files that are whole or absent, and that run no code when read."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from runkit.errors import UserError

State = dict[str, Any]  # nested dicts whose leaves are arrays or JSON values


BLOCK_BYTES = 2**26
PARTIAL = ".partial"


def write_atomically(path: Path, data: bytes | str) -> None:
    with _replacing(path) as partial:
        partial.write_bytes(data.encode() if isinstance(data, str) else data)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole and on the disk."""
    try:
        # In a folder of its own, since safetensors makes a private file beside it, which a kill would leave behind.
        with tempfile.TemporaryDirectory(PARTIAL, f".{path.name}.", path.parent) as folder:
            partial = Path(folder, path.name)
            partial.touch()
            usual_mode = partial.stat().st_mode
            yield partial
            partial.chmod(usual_mode)
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            partial.replace(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(f"Cannot write {path}: {getattr(error, 'strerror', error)}.") from None


def write_json(path: Path, document: Any) -> None:
    write_atomically(path, json.dumps(document, indent=2) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"{path} is missing or damaged: {error}") from None


def write_state(path: Path, state: State) -> None:
    """Arrays become the tensors of a safetensors file, named by their path; the rest is JSON in its header."""
    arrays: dict[str, np.ndarray] = {}

    def without_arrays(branch: State, prefix: str) -> State:
        rest = {}
        for key, value in branch.items():
            if isinstance(value, np.ndarray):
                arrays[prefix + key] = np.asarray(value, order="C")
            else:
                rest[key] = without_arrays(value, f"{prefix}{key}/") if isinstance(value, dict) else value
        return rest

    header = json.dumps(without_arrays(state, ""))
    with _replacing(path) as partial:
        safetensors.numpy.save_file(arrays, partial, {"state": header})


def read_state(path: Path) -> State:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            state = json.loads(file.metadata()["state"])
            for name in file.keys():  # noqa: SIM118 (not a dict)
                *parents, key = name.split("/")
                branch = state
                for parent in parents:
                    branch = branch[parent]
                branch[key] = file.get_tensor(name)
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise UserError(f"{path} is missing, damaged or not one of Palaestra's: {error}") from None
    return state


def states_of(owner: object, names: Iterable[str]) -> State:
    """These attributes: arrays, JSON values, or parts with a `state_dict`."""
    parts = {name: getattr(owner, name) for name in names}
    return {name: part.state_dict() if hasattr(part, "state_dict") else part for name, part in parts.items()}


def restore_states(owner: object, names: Iterable[str], state: State) -> None:
    for name in names:
        part = getattr(owner, name)
        if hasattr(part, "load_state_dict"):
            part.load_state_dict(state[name])
        elif isinstance(part, np.ndarray):
            part[...] = state[name]  # compiled code may hold on to it
        else:
            setattr(owner, name, state[name])


def in_blocks(array: np.ndarray) -> State:
    """Views of a large array by their first row, for `restore_blocks`."""
    rows = max(BLOCK_BYTES // max(array[:1].nbytes, 1), 1)
    return {str(start): array[start : start + rows] for start in range(0, len(array), rows)}


def restore_blocks(array: np.ndarray, blocks: State) -> None:
    """Empties `blocks` as it goes, so that memory never holds the array twice."""
    while blocks:
        start, block = blocks.popitem()
        array[int(start) : int(start) + len(block)] = block
