"""A batch whose environments are shared among worker processes. Each is sent its environments' factory by value."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from envs.adapter import CheckedBatch, GymBatch
from envs.batch import Step
from envs.making import portable
from envs.spaces import ActionLayout, ObservationLayout
from runkit.errors import UserError
from runkit.processes import how_it_ended, send, spawn, take_pipes

# The parent handles signals: it finishes its iteration and saves, and needs its workers for that.
BOOTSTRAP = """
import signal
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: None)  # SIG_IGN would pass on to a simulator that the environment starts
from envs.workers import serve
serve(parent={parent})
"""
SECONDS_TO_CLOSE = 3


class WorkerError(RuntimeError):
    """An exception in a worker, with its traceback as the message."""


class WorkerBatch(CheckedBatch):
    def __init__(
        self,
        make: Callable[[], gym.Env],
        name: str,
        observations: ObservationLayout,
        actions: ActionLayout,
        num_envs: int,
        workers: int,
        registered_id: str | None = None,
    ) -> None:
        super().__init__(name, num_envs, observations.space, actions.space)
        try:
            factory = cloudpickle.dumps((make, _portable_registration(registered_id)))
        except (pickle.PicklingError, TypeError) as error:
            raise UserError(f"{name} cannot be sent to worker processes ({error}). Use --workers 0.") from None
        shares = np.array_split(np.arange(num_envs), min(workers, num_envs))
        self._slices = [slice(int(share[0]), int(share[-1]) + 1) for share in shares]
        self._processes: list[subprocess.Popen] = []
        self._stop = weakref.finalize(self, _stop, self._processes)
        for _ in shares:
            self._processes.append(spawn(BOOTSTRAP.format(parent=os.getpid()), {"OMP_NUM_THREADS": "1", **os.environ}))
        self._ask([(factory, name, rows) for rows in self._slices])

    def reset(self, seed: int) -> Step:
        answers = self._ask([("reset", seed)] * len(self._slices))
        self._begin(masked=len(answers[0]) > len(_arrays(self._out._replace(mask=None))))
        return self._gather(answers)

    def step(self, actions: np.ndarray) -> Step:
        return self._gather(self._ask([("step", actions[rows]) for rows in self._slices]))

    def close(self) -> None:
        self._stop()

    def _gather(self, answers: list[list[bytes]]) -> Step:
        for rows, answer in zip(self._slices, answers, strict=True):
            for array, data in zip(_arrays(self._out), answer, strict=True):
                array[rows].data.cast("B")[:] = data
        return self._out

    def _ask(self, requests: list[Any]) -> list[Any]:
        if not self._stop.alive:
            raise WorkerError(f"The workers of {self.name} have been closed.")
        try:
            for process, request in zip(self._processes, requests, strict=True):
                with contextlib.suppress(OSError):  # a dead worker is noticed below
                    send(process.stdin, request)
            return [self._receive(process) for process in self._processes]
        except BaseException:
            self.close()  # answers are left unread, so the pipes are of no more use
            raise

    def _receive(self, process: Any) -> Any:
        try:
            answer = pickle.load(process.stdout)
        except EOFError, pickle.UnpicklingError:
            self.close()
            cause = how_it_ended(process.returncode)
            raise UserError(f"A worker process of {self.name} {cause}. Try --workers 0 to see why.") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


def serve(parent: int) -> None:
    """A worker's life: make its share of the environments, then answer until the parent hangs up."""
    requests, answers = take_pipes()
    if sys.platform != "win32":
        nowhere = os.open(os.devnull, os.O_RDWR)  # a process that an environment forks must not hold the pipe open
        os.register_at_fork(after_in_child=lambda: os.dup2(nowhere, answers.fileno()))
        threading.Thread(target=_follow, args=(parent,), daemon=True).start()

    batch = None
    with contextlib.suppress(EOFError, BrokenPipeError), answers:
        while True:
            request = pickle.load(requests)
            answer: Any = None
            try:
                if batch is None:
                    batch = _make_share(*request)
                else:
                    answer = [array.tobytes() for array in _arrays(getattr(batch, request[0])(request[1]))]
            except UserError as error:
                answer = UserError(str(error))
            except Exception:
                answer = WorkerError(f"An environment failed in a worker process.\n\n{traceback.format_exc()}")
            send(answers, answer)
    if batch is not None:
        batch.close()


def _make_share(factory: bytes, name: str, rows: slice) -> GymBatch:
    make, registration = pickle.loads(factory)
    gym.registry.update(registration)
    return GymBatch([make() for _ in range(rows.start, rows.stop)], name, first=rows.start)


def _portable_registration(env_id: str | None) -> dict[str, Any]:
    """The registry's entry for a worker, which has not run the code that registered it."""
    spec = gym.registry.get(env_id or "")
    return {spec.id: portable(spec)} if spec else {}


def _arrays(step: Step) -> list[np.ndarray]:
    masks = [] if step.mask is None or step.final_mask is None else [step.mask, step.final_mask]
    return [*step.obs, step.reward, step.terminated, step.truncated, *step.final_obs, *masks]


def _follow(parent: int) -> None:
    """Exit after the parent does, even if an environment is stuck in its step."""
    while os.getppid() == parent:
        time.sleep(0.5)
    time.sleep(1)  # a worker that is not stuck closes its environments meanwhile
    os._exit(1)


def _stop(processes: list[Any]) -> None:
    for process in processes:
        for pipe in (process.stdin, process.stdout):
            with contextlib.suppress(OSError):
                pipe.close()
    deadline = time.monotonic() + SECONDS_TO_CLOSE
    for process in processes:
        try:
            process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
