"""A fresh interpreter that takes requests on one pipe and answers on another.

Unlike `multiprocessing`, this neither forks a process with threads nor runs the user's script again, so the script
needs no main guard.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Mapping
from typing import IO, Any


def spawn(code: str, variables: Mapping[str, str]) -> subprocess.Popen:
    """Run `code` with our import path. In a session of its own, it leaves Ctrl-C to us."""
    command = [sys.executable, "-P", "-c", f"import sys; sys.path[:] = sys.argv[1:]\n{code}", *map(str, sys.path)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=variables, start_new_session=True)


def take_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """In the child: its requests and answers, moved to where a user's own input and printing cannot touch them."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDWR), 0)
    os.dup2(2, 1)
    return requests, answers


def send(pipe: IO[bytes] | None, message: Any) -> None:
    assert pipe is not None
    pipe.write(pickle.dumps(message))
    pipe.flush()


def how_it_ended(code: int) -> str:
    return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
