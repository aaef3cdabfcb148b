import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest

from envs.task import Task
from envs.workers import WorkerError
from runkit.errors import UserError
from tests.toy_envs import Echo, Faulty, OneLegal, rollout

NESTED = gym.spaces.Dict({"a": gym.spaces.Discrete(5), "b": gym.spaces.Box(0, 255, (6, 6, 3), "uint8")})

SCRIPT = """
import os, signal, time
import gymnasium as gym
from envs.task import Task
from tests.toy_envs import Counter, rollout

class Noisy(Counter):
    def step(self, action):
        print("chatter", flush=True)
        if self.count[0] == 2:
            os.kill(PARENT, signal.SIGKILL)
            time.sleep(600)
        return super().step(action)

PARENT = os.getpid()
gym.register("Noisy-v0", "__main__:Noisy")
for source in ("Noisy-v0", lambda: gym.make("Noisy-v0")):
    batch = Task(source).batch(1, workers=1)
    print(rollout(batch, 2)[-1][0], flush=True)
rollout(batch, 3)
"""


@pytest.mark.parametrize("source", ["CartPole-v1", OneLegal, lambda: Echo(NESTED, gym.spaces.Box(-1, 1, (2,)))])
def test_workers_change_nothing(source):
    task = Task(source, native=False)
    with contextlib.closing(task.batch(5, workers=2)) as batch:
        assert rollout(batch, 40, seed=7) == rollout(task.batch(5), 40, seed=7)


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("nan", UserError, "step 3, returned NaN in observation"),
        ("raise", WorkerError, r"(?s)toy_envs.py.*ZeroDivisionError: the user's own bug"),
        ("die", UserError, "killed by signal 9"),
    ],
)
def test_failures_reach_the_parent(fault, error, message):
    batch = Task(Faulty, {"fault": fault, "at": 3}).batch(1, workers=4)
    with pytest.raises(error, match=message):
        rollout(batch, 3)
    assert [process.poll() is None for process in batch._processes] == [False]


def test_workers_outlast_signals_and_end_on_close():
    batch = Task(Echo).batch(2, workers=1)
    expected = rollout(batch, 3)
    (process,) = batch._processes
    process.send_signal(signal.SIGINT), process.send_signal(signal.SIGTERM)
    assert rollout(batch, 3) == expected
    batch.close(), batch.close()
    assert process.returncode == 0


def test_an_unguarded_script_that_is_killed_leaves_no_worker(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    # Workers share the script's stderr, so this returns only once all have gone, the stuck one too.
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, env=variables, timeout=60)
    assert (done.returncode, done.stdout) == (-signal.SIGKILL, b"[[2.0]]\n[[2.0]]\n"), done.stderr
