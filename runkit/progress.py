"""Progress as a live bar on a terminal, and as plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

Report = Callable[
    [int, str, bool], None
]  # steps done, the latest figures, and whether they deserve a line of their own

SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress(done: int, total: int, unit: str, visible: bool) -> Iterator[Report]:
    if not visible:
        yield lambda steps, text, notable: None
    elif sys.stdout.isatty():
        from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

        counter, figures = (
            TextColumn("{task.completed:,}/{task.total:,}"),
            TextColumn("{task.description}", markup=False),
        )
        with Progress(
            BarColumn(None), counter, TimeRemainingColumn(compact=True), figures, refresh_per_second=5
        ) as bar:
            task = bar.add_task("", total=total, completed=done)
            yield lambda steps, text, notable: bar.update(task, completed=steps, description=text)
    else:
        printed = time.monotonic()

        def line(steps: int, text: str, notable: bool) -> None:
            nonlocal printed
            if notable or time.monotonic() - printed > SECONDS_BETWEEN_LINES:
                printed = time.monotonic()
                with suppress(OSError):  # that nobody reads the log any more is no reason to lose the run
                    print(f"{steps:>{len(f'{total:,}')},}/{total:,} {unit}  {text}", flush=True)

        yield line
