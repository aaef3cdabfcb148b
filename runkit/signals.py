"""Put off Ctrl-C, SIGTERM and a closed terminal until the work is at a point where it can be saved."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_received: list[int] = []


class Abandoned(Exception):
    """Work that can simply be done again later gave way to a signal."""


def pending() -> bool:
    return bool(_received)


def give_way() -> None:
    if _received:
        raise Abandoned


def exit_on_terminate() -> None:
    """So that SIGTERM unwinds a command, as Ctrl-C does."""
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))


def quit_if_told_twice() -> None:
    """For long work on other threads, which the main one would have to wait for."""
    if signal.SIGINT in _received[1:]:
        raise KeyboardInterrupt


@contextmanager
def deferred() -> Iterator[None]:
    """Note signals, and act on the first as the block ends. A second Ctrl-C acts at once."""
    if threading.current_thread() is not threading.main_thread():  # the only one that Python gives signals to
        yield
        return
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, _note) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        received, _received[:] = list(_received), []
    if received:
        raise KeyboardInterrupt if received[0] == signal.SIGINT else SystemExit(128 + received[0])


def _note(number: int, _frame: Any) -> None:
    _received.append(number)
    quit_if_told_twice()
    with suppress(OSError):
        os.write(2, b"\nStopping after this iteration. Press Ctrl-C again to quit at once.\n")
