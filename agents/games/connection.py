"""A child process that answers GTP commands."""

import queue
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from functools import partial
from typing import IO, Any

import psutil

from runkit.processes import how_it_ended

LONGEST_ANSWER = 2**16  # bytes
# Leads the engine's process group, and kills it once its pipe closes, which happens however we end.
GUARD = "import os; os.read(0, 1); os.killpg(0, 9)"


class Broken(Exception):
    """The engine hung, died or did not speak GTP. The message goes on from its name."""


class Refused(Broken):
    """It answered with an error."""


class Connection:
    """In a process group of its own, the engine leaves Ctrl-C to us."""

    def __init__(self, words: list[str]) -> None:
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        guard = [sys.executable, "-I", "-S", "-c", GUARD]
        self._guard = subprocess.Popen(guard, stdin=pipe, stdout=nowhere, stderr=nowhere, process_group=0)
        try:
            self._process: Any = subprocess.Popen(
                words, stdin=pipe, stdout=pipe, stderr=pipe, process_group=self._guard.pid
            )
        except BaseException:
            self._guard.communicate()
            raise
        self._answers, self._last_words = queue.SimpleQueue[str | None](), deque[bytes](maxlen=1)
        self._listener = threading.Thread(target=self._listen, args=[self._process.stderr], daemon=True)
        self._listener.start()
        threading.Thread(target=self._read, args=[self._process.stdout], daemon=True).start()

    def ask(self, command: str, timeout: float) -> str:
        with suppress(OSError):  # the lack of an answer will tell
            self._process.stdin.write(f"{command}\n".encode())
            self._process.stdin.flush()
        try:
            answer = self._answers.get(timeout=min(timeout, threading.TIMEOUT_MAX))
        except queue.Empty:
            raise Broken(f"did not answer {command!r} within {timeout:g} s") from None
        if answer is None:
            raise Broken(self._obituary(command))
        if answer.startswith("?"):
            raise Refused(f"refused {command!r}: {answer[1:100].strip()!r}")
        if not answer.startswith("="):
            raise Broken(f"answered {command!r} with {answer[:100]!r}, which is not GTP")
        return answer[1:].strip()

    def close(self, patience: float = 0.0) -> None:
        """End the engine and all that it started, after so many seconds in which it may leave by itself."""
        family = []
        with suppress(psutil.Error):
            if self._process.poll() is None:
                family = psutil.Process(self._process.pid).children(recursive=True)  # some may have left its group
        try:
            with suppress(OSError, ValueError), self._process.stdin as pipe:
                pipe.write(b"quit\n")
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(patience)
        finally:
            for process in (self._process, *family):
                with suppress(psutil.Error):
                    process.kill()
            self._guard.communicate()
            self._process.wait()

    def _read(self, pipe: IO[bytes]) -> None:
        """An answer ends with an empty line. Anything else is passed on at once, and a flood ends the reading."""
        text = ""
        with pipe:
            while self._answers.qsize() < 10 and (line := pipe.readline(LONGEST_ANSWER)):
                text = (text + line.decode(errors="replace")).lstrip()
                if len(text) >= LONGEST_ANSWER:
                    text = f"too much: {text}"
                if text and (not line.strip() or text[0] not in "=?"):
                    self._answers.put(text.strip())
                    text = ""
        self._answers.put(None)

    def _listen(self, pipe: IO[bytes]) -> None:
        with pipe:
            self._last_words.extend(filter(bytes.strip, iter(partial(pipe.readline, 1000), b"")))

    def _obituary(self, command: str) -> str:
        try:
            ending = how_it_ended(self._process.wait(1))
        except subprocess.TimeoutExpired:
            ending = "closed its output"
        self._listener.join(1)
        said = "".join(f", saying {line.decode(errors='replace').strip()!r}" for line in list(self._last_words))
        return f"{ending} when asked {command!r}{said}"
