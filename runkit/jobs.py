"""A pool of local processes. A job's arguments go out by value and its result comes back, so no disk is shared.

A worker lives only as long as the pipe from its parent is open, which the system closes however the parent ends.
"""

import contextlib
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Any, NamedTuple

import cloudpickle

from runkit.errors import UserError
from runkit.processes import how_it_ended, send, spawn, take_pipes

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


class Job(NamedTuple):
    name: str  # for messages
    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()


class JobError(RuntimeError):
    """An exception in a job, with its traceback as the message."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_jobs(jobs: Iterable[Job], processes: int) -> Generator[tuple[Job, Any]]:
    """Each job with its result, as it finishes. Each has one thread. A failure, or closing this, stops the rest."""
    if processes < 1:
        raise UserError(f"Cannot run jobs in {processes} processes.")
    waiting, answers = deque(jobs), queue.SimpleQueue[tuple[_Worker, str, Any]]()
    busy: dict[_Worker, Job] = {}
    with contextlib.ExitStack() as stack:
        for _ in range(min(processes, len(waiting))):
            worker = stack.enter_context(contextlib.closing(_Worker(answers)))
            busy[worker] = worker.start(waiting.popleft())
        while busy:
            worker, outcome, value = answers.get()
            if worker not in busy:
                continue
            job = busy.pop(worker)
            if outcome != "done":
                raise (JobError if outcome == "raised" else UserError)(f"{job.name}: {value}")
            yield job, value
            if waiting:
                busy[worker] = worker.start(waiting.popleft())


class _Worker:
    def __init__(self, answers: queue.SimpleQueue) -> None:
        self.process: Any = spawn("from runkit.jobs import serve; serve()", os.environ | ONE_THREAD)
        self.answers = answers
        for listener in (self._read, self._mourn):
            threading.Thread(target=listener, daemon=True).start()

    def start(self, job: Job) -> Job:
        message = cloudpickle.dumps((job.function, job.arguments))
        try:
            send(self.process.stdin, message)
        except OSError:
            self._mourn()
        return job

    def close(self) -> None:
        with contextlib.suppress(OSError):
            _kill_group(self.process.pid)
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        self.process.wait()

    def _read(self) -> None:
        with self.process.stdout as pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                message = pickle.load(pipe)
                try:
                    self.answers.put((self, *pickle.loads(message)))
                except Exception:
                    self.answers.put((self, "raised", f"its result cannot be read.\n\n{traceback.format_exc()}"))

    def _mourn(self) -> None:
        """The end of the pipe would not tell: something that the job forked may still hold it open."""
        code = self.process.wait()
        hint = " Was it out of memory? Run fewer jobs at once." if code == -9 else ""
        self.answers.put((self, "died", f"its process {how_it_ended(code)}.{hint}"))


def serve() -> None:
    """A worker's life."""
    requests, answers = take_pipes()
    inbox = queue.SimpleQueue[bytes]()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(requests))
        finally:
            _kill_group(os.getpid())

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            function, arguments = pickle.loads(inbox.get())
            answer = cloudpickle.dumps(("done", function(*arguments)))
        except UserError as error:
            answer = pickle.dumps(("refused", str(error)))
        except Exception:
            answer = pickle.dumps(("raised", f"it raised an exception.\n\n{traceback.format_exc()}"))
        except SystemExit as leaving:  # at once: an orderly exit would wait for `listen`
            os._exit(leaving.code if isinstance(leaving.code, int) else 1)
        sys.stdout.flush()
        send(answers, answer)


def _kill_group(leader: int) -> None:
    """A worker leads a session, so all that it started dies with it."""
    if sys.platform == "win32":
        os.kill(leader, signal.SIGTERM)
    else:
        os.killpg(leader, signal.SIGKILL)
