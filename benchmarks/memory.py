"""Peak memory of the training command, as the run grows tenfold and a hundredfold."""

import sys
import tempfile

from benchmarks.common import measure, print_table

BUDGETS = (100_000, 1_000_000, 10_000_000)


def peak(steps: int, flag: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        usage = measure(sys.executable, "-m", "agents.ppo", "--env", "CartPole-v1", "--steps", steps, flag, cwd=folder)
    return f"{usage.peak_megabytes:.0f} MB"


if __name__ == "__main__":
    flags = ("--native", "--no-native")
    for flag in flags:
        peak(1, flag)  # compiling takes memory of its own, and would hide growth
    rows = ([f"`{flag}`", *(peak(steps, flag) for steps in BUDGETS)] for flag in flags)
    print_table(["steps", *(f"{steps:,}" for steps in BUDGETS)], rows)
