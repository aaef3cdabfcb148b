"""What every training command does with its run folder: claim it, write to it, copy it and resume from it."""

import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from runkit import runs
from runkit.errors import UserError
from runkit.loop import Plan, Trainer
from runkit.settings import build
from runkit.storage import read_state

PLACES = ("config", "resume", "out")  # settings that say where things are, and are no part of the run itself


def places_in(settings: dict[str, Any]) -> tuple[Path | None, Path | None]:
    """The folder to resume from, and the one to write to."""
    resume, out = (Path(path).expanduser() if (path := settings.get(name)) else None for name in ("resume", "out"))
    if resume and out and out.resolve() != resume.resolve():
        raise UserError("A resumed run stays in its folder. Leave out --out, or copy the folder first.")
    return resume, resume or out


def stored_settings(folder: Path, command: str) -> dict[str, Any]:
    document = runs.read_config(folder)
    if document["command"] != command:
        raise UserError(f"{folder} is a run of {document['command']}, not of {command}.")
    return document["settings"]


def changed[Config](
    cls: type[Config], stored: dict[str, Any], given: dict[str, Any], changeable: Collection[str]
) -> Config:
    """A run's settings, with the changes that resuming allows."""
    before, after = build(cls, stored), build(cls, stored | given)
    for name in given:
        if name not in changeable and getattr(before, name) != getattr(after, name):
            raise UserError(
                f"A resumed run keeps its settings, and its {name} is {getattr(before, name)!r}. "
                f"Only these may change: {', '.join(changeable)}."
            )
    return after


class Keeper:
    def __init__(self, command: str, trainer: Trainer) -> None:
        self.command, self.trainer, self._claims = command, trainer, runs.Claims()

    @contextmanager
    def writing(self, folder: Path, config: Any) -> Iterator[None]:
        with self._claims.writing(folder):
            self.trainer.write_checkpoint(folder)  # first, so that every run with a config can be resumed
            settings = {name: value for name, value in asdict(config).items() if name not in PLACES}
            runs.write_config(folder, self.command, settings)
            yield

    def save(self, folder: Path, config: Any, plan: Plan) -> Path:
        try:
            with self.writing(folder, config):
                self.trainer.export(plan, folder)
        except runs.FolderTaken as error:
            spare = self.save(runs.unused_folder(folder.resolve()), config, plan)
            raise UserError(f"{error} So that it is not lost, this run was saved to {spare} instead.") from None
        return folder

    @contextmanager
    def restoring(self, folder: Path) -> Iterator[None]:
        """Load the checkpoint. The block may do more with it, and a misfit there gets the same message."""
        if not (folder / runs.CHECKPOINT).exists():
            raise UserError(f"{folder} has no {runs.CHECKPOINT}, so it can be watched and scored but not resumed.")
        self._claims.adopt(folder)
        state = read_state(folder / runs.CHECKPOINT)
        try:
            self.trainer.load_state_dict(state)
            yield
        except UserError:
            raise
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise UserError(f"{folder / runs.CHECKPOINT} does not fit the run's settings and task: {error!r}") from None

    @contextmanager
    def advising(self, package: str, folder: Path, unit: str, flags: str = "") -> Iterator[None]:
        """For a command: if it is stopped, say how to go on."""
        try:
            yield
        except KeyboardInterrupt, SystemExit:
            if self.trainer.summary.get("status") == "interrupted":
                print(f"Saved at {self.trainer.learner.steps:,} {unit}.")
            print(f"To go on: python -m {package}.{self.command} --resume {shlex.quote(str(folder))}{flags}")
            raise
