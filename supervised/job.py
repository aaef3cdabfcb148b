"""What surrounds every run on a user's data: its settings, its folder, and its closing words."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TextIO, cast

from runkit import runs
from runkit.errors import UserError
from runkit.keeper import PLACES, changed, places_in, stored_settings
from runkit.settings import build, read_settings

FILES = ("data", "test_data")
CHANGEABLE = (*FILES, "device", "threads")  # on resuming; the files may have moved, and their contents are checked


@dataclass(frozen=True)
class Run:
    model: Any
    summary: dict[str, Any]  # what summary.json holds
    folder: Path

    def show_folder(self) -> None:
        print(f"\nRun folder: {shlex.quote(str(self.folder))}")
        print(f"Pictures: {', '.join(sorted(path.name for path in self.folder.glob('*.png'))) or 'none'}")
        print(f"Tables: {', '.join(sorted(path.name for path in self.folder.glob('*.csv'))) or 'none'}")


class Job[Config]:
    def __init__(self, command: str, cls: type[Config], data: Any, settings: dict[str, Any]) -> None:
        """`data` is a path or a name, the data itself, or None where the settings name it."""
        named = isinstance(data, str | Path)
        given = (read_settings(settings["config"]) if settings.get("config") else {}) | settings
        given |= {} if data is None else {"data": data if named else None}
        build(cls, given)
        self.command, (self.resumed, self._folder) = command, places_in(given)
        given = {name: value for name, value in given.items() if name not in PLACES}
        if self.resumed:
            self.config = changed(cls, stored_settings(self.resumed, command), given, CHANGEABLE)
            if (self.resumed / runs.SUMMARY).exists():
                raise UserError(f"{self.resumed} is finished. To vary it, give --config {self.resumed / runs.CONFIG}.")
        else:
            self.config = build(cls, given)
            if self._folder:
                runs.check_free(self._folder)
        self._settings = {name: value for name, value in asdict(self.config).items() if name not in PLACES}  # type: ignore[call-overload]
        self.data = self._settings["data"] if data is None else data
        if self.data is None:
            raise UserError("Name the data with --data: a file such as table.csv, or a built-in table such as iris.")

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Enter this late, so that bad input leaves no folder behind."""
        name = Path(self._settings["data"] or "data").stem
        folder = self._folder or runs.default_folder(self.command, name, self._settings["seed"])
        with runs.locked(folder):
            if not self.resumed:
                runs.check_free(folder)
            try:
                yield folder
            except KeyboardInterrupt:
                if (folder / runs.CHECKPOINT).exists():
                    print(f"To go on, run this command with only --resume {shlex.quote(str(folder))}")
                raise

    def write_config(self, folder: Path) -> None:
        """With the files' full paths, so that the run can be resumed or repeated from another folder."""
        paths = {name: Path(self._settings[name]).expanduser() for name in FILES if self._settings.get(name)}
        found = {name: str(path.resolve()) for name, path in paths.items() if path.exists()}
        runs.write_config(folder, self.command, self._settings | found)


def speaking(verbose: bool) -> Any:
    return redirect_stdout(cast(TextIO, _Forgiving(sys.stdout)) if verbose else None)


class _Forgiving:
    """That nobody reads the output any more, as after `| head`, is no reason to lose the run."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> None:
        try:
            self.stream.write(text)
            self.stream.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)
