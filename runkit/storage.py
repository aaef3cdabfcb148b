"""Files that are whole or absent, and that run no code when read."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from runkit.errors import UserError

State = dict[str, Any]  # nested dicts whose leaves are arrays or JSON values


def write_atomically(path: Path, data: bytes | str) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None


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
    write_atomically(path, safetensors.numpy.save(arrays, {"state": header}))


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
