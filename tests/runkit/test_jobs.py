import os
import signal
import subprocess
import sys
import time

import filelock
import pytest

from runkit.errors import UserError
from runkit.jobs import Job, JobError, run_jobs

# Each job holds a lock, and so does a process that it starts. A lock is freed only when its holder dies.
PARENT = """
import subprocess, sys
from runkit.jobs import Job, run_jobs

HOLD = "import filelock, time; lock = filelock.FileLock({!r}); lock.acquire(); print('up', flush=True); time.sleep(600)"

def hold(name):
    child = subprocess.Popen([sys.executable, "-c", HOLD.format(name + "-child")])
    exec(HOLD.format(name))

list(run_jobs([Job(name, hold, (name,)) for name in "ab"], 2))
"""


def test_every_job_is_answered_in_few_processes_with_one_thread(capfd):
    def square(x):
        print("chatter")
        return x * x, os.getpid(), os.environ["OPENBLAS_NUM_THREADS"]

    answers = {job.name: result for job, result in run_jobs([Job(str(x), square, (x,)) for x in range(6)], 2)}
    assert {name: result[0] for name, result in answers.items()} == {str(x): x * x for x in range(6)}
    assert len({result[1] for result in answers.values()} - {os.getpid()}) == 2
    assert {result[2] for result in answers.values()} == {"1"}
    assert capfd.readouterr().err.count("chatter") == 6


def test_large_arguments_and_results_pass_and_no_jobs_is_fine():
    assert [result for _, result in run_jobs([Job("big", bytes.upper, (b"a" * 5_000_000,))], 3)] == [b"A" * 5_000_000]
    assert list(run_jobs([], 2)) == []
    with pytest.raises(UserError, match="0 processes"):
        list(run_jobs([], 0))


def refuse():
    raise UserError("no such task")


def die_leaving_a_fork():
    if os.fork() == 0:
        time.sleep(600)
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (refuse, UserError, "^bad: no such task$"),
        (lambda: 1 / 0, JobError, "(?s)^bad: .*Traceback.*ZeroDivisionError"),
        (lambda: sys.exit(3), UserError, "^bad: its process exited with code 3"),
        (die_leaving_a_fork, UserError, "^bad: its process was killed by signal 9"),
    ],
)
def test_a_failure_names_its_job_and_stops_the_rest(function, error, message):
    with pytest.raises(error, match=message):
        list(run_jobs([Job("slow", time.sleep, (600,)), Job("bad", function)], 2))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_parent(tmp_path, number):
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + PARENT
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stderr=subprocess.PIPE) as parent:
        said = b""
        while said.count(b"up") < 4:
            said += parent.stderr.readline() or pytest.fail(said.decode())
        parent.send_signal(number)
        assert parent.wait(60) == -number
    for name in ("a", "b", "a-child", "b-child"):
        with filelock.FileLock(tmp_path / name, timeout=60) as lock:
            assert lock.is_locked
