"""Run folders: finding, claiming and locking them. runs/README.md describes what they hold."""

import hashlib
import itertools
import platform
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from runkit.errors import UserError
from runkit.storage import PARTIAL, read_json, write_json

FORMAT_VERSION = 1
DIGESTED_BYTES = 2**24  # of a checkpoint, which starts with its history and counters and may go on for gigabytes
ROOT = Path("runs")
CONFIG, SUMMARY, METRICS, CURVE = "config.json", "summary.json", "metrics.csv", "learning_curve.png"
PICTURES = CURVE, "samples.png", "confusion.png"
GENERATED = ".generated"  # marks a folder of ours that is no run, and no data either
POLICY, MODEL, CHECKPOINT = "policy.safetensors", "model.safetensors", "checkpoint.safetensors"


class FolderTaken(UserError):
    """Another run has this folder."""


def default_folder(command: str, task: str, seed: int) -> Path:
    """A new, empty folder. Making it here settles a race between two commands started in the same second."""
    task = re.sub(r"[^\w-]+", "_", task)[:100]
    return unused_folder(ROOT / command / task / f"{time.strftime('%Y%m%d-%H%M%S')}-s{seed}")


def unused_folder(wanted: Path) -> Path:
    for attempt in itertools.count(1):
        folder = wanted if attempt == 1 else wanted.with_name(f"{wanted.name}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise UserError(f"Cannot make the folder {folder}: {error.strerror}.") from None
        break
    return folder


def check_free(folder: Path) -> None:
    found = [name for name in (CONFIG, SUMMARY, METRICS, CURVE, POLICY, MODEL, CHECKPOINT) if (folder / name).exists()]
    if found:
        raise FolderTaken(f"{folder} already holds a run ({found[0]}). Choose another folder, or go on with --resume.")
    if found := [name for name in PICTURES if (folder / name).exists()]:
        raise FolderTaken(f"{folder} has a file {found[0]}, which a run may replace. Choose another folder.")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only process that writes to `folder`. The lock dies with its process, however that ends."""
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise FolderTaken(f"Another process is writing to {folder}.") from None
    except OSError as error:
        raise UserError(f"Cannot write to the folder {folder}: {error.strerror}.") from None
    try:
        for abandoned in folder.glob(f".*{PARTIAL}"):  # by a process that was killed as it wrote
            shutil.rmtree(abandoned) if abandoned.is_dir() else abandoned.unlink()
        yield
    finally:
        lock.release()


class Claims:
    """The folders that hold one learner's run, each for as long as nobody else has written to it."""

    def __init__(self) -> None:
        self.digests: dict[Path, bytes | None] = {}

    def adopt(self, folder: Path) -> None:
        self.digests[folder.resolve()] = _checkpoint_digest(folder)

    @contextmanager
    def writing(self, folder: Path) -> Iterator[None]:
        with locked(folder):
            ours = self.digests.get(folder.resolve())
            if ours is None or ours != _checkpoint_digest(folder):
                check_free(folder)
            try:
                yield
            finally:
                self.adopt(folder)


def _checkpoint_digest(folder: Path) -> bytes | None:
    with suppress(OSError), (folder / CHECKPOINT).open("rb") as file:
        return hashlib.sha256(file.read(DIGESTED_BYTES)).digest()
    return None


def versions(*others: str) -> dict[str, str]:
    """Of Python, the packages that every run rests on, and any `others`."""
    names = ("palaestra", *others, "torch", "numpy", "numba", "gymnasium")
    found = {name: package.version for name in names for package in metadata.distributions(name=name)}
    return found | {"python": platform.python_version()}


def write_config(folder: Path, command: str, settings: dict[str, Any]) -> None:
    document = {"format_version": FORMAT_VERSION, "command": command, "settings": settings, "versions": versions()}
    write_json(folder / CONFIG, document)


def read_config(folder: Path) -> dict[str, Any]:
    if not (folder / CONFIG).is_file():
        raise UserError(
            f"{folder} is not a run folder: " + (f"it has no {CONFIG}." if folder.exists() else "it does not exist.")
        )
    document = read_json(folder / CONFIG)
    kinds = {"format_version": int, "command": str, "settings": dict}
    if not isinstance(document, dict) or not all(isinstance(document.get(key), kind) for key, kind in kinds.items()):
        raise UserError(f"{folder / CONFIG} is not the configuration of a Palaestra run.")
    if document["format_version"] > FORMAT_VERSION:
        raise UserError(f"{folder} was written by a newer Palaestra (format {document['format_version']}). Upgrade it.")
    return document


def latest_run() -> Path:
    """The run under ./runs whose policy was written last."""
    policies = list(ROOT.rglob(POLICY))
    if not policies:
        raise UserError(
            f"There is no run in {ROOT.resolve()}. Name one, or train one: python -m agents.ppo --env CartPole-v1"
        )
    return max(policies, key=lambda path: path.stat().st_mtime).parent
