import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from envs.check import check
from tests.toy_envs import Counter, Faulty, OneLegal


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=Path(__file__).parents[2])


class Sloppy(Counter):
    def observe(self):
        return 10 + np.random.default_rng().random(1)

    def render(self):
        return None


class TwoFaults(Counter):
    def step(self, action):
        return np.zeros(2), float("inf"), False, True, {}


def test_listing_needs_neither_torch_nor_numba():
    done = python("-X", "importtime", "-m", "envs")
    assert done.stdout.index("CartPole-v1") < done.stdout.index("Taxi") < done.stdout.index("LunarLander")
    assert "python -m envs.check" in done.stdout and "GridWorldWindy-v0" in done.stdout
    assert "torch" not in done.stderr and "numba" not in done.stderr


def test_exit_codes():
    good = python("-m", "envs.check", "tests.toy_envs:Counter", "--steps", "50")
    assert (good.returncode, good.stdout.splitlines()[-1]) == (0, "Ready for training.")
    bad = python("-m", "envs.check", "tests.toy_envs:Faulty", "--env-kwargs", '{"at": 7}', "--steps", "50")
    assert bad.returncode == 1
    assert "At step 7, it returned NaN in observation" in bad.stdout


@pytest.mark.parametrize(
    ("source", "kwargs", "faults", "warnings"),
    [
        ("CartPole-v1", {}, set(), set()),
        ("Pendulum-v1", {}, set(), set()),
        (OneLegal, {}, set(), {"rendering"}),
        (Counter, {"reuse": True}, set(), {"reuse observation"}),
        (Counter, {"ending": "never", "length": 999}, set(), {"episodes"}),
        (Sloppy, {}, set(), {"dtype observation", "bounds observation", "seeding", "rendering"}),
        (TwoFaults, {}, {"observation", "reward"}, set()),
        (Faulty, {"fault": "old", "at": 1}, {"API"}, set()),
        (OneLegal, {"empty_at": 2, "n": 1}, {"mask"}, {"rendering"}),
        ("Nothing-v0", {}, {"making"}, set()),
    ],
)
def test_findings(source, kwargs, faults, warnings):
    report = check(source, kwargs, steps=200)
    assert (set(report.faults), set(report.warnings)) == (faults, warnings)
