"""Time to 475 on CartPole-v1, beside SB3 with the zoo's settings, on one core."""

import os
import sys
import tempfile
from dataclasses import dataclass
from statistics import median

from agents.study.matchup import prepare
from agents.study.trial import SIDES, run_trial
from benchmarks.common import HERE, keep_to_one_core, measure, print_table, spread
from runkit import cli
from runkit.settings import Count

COMMAND = (sys.executable, "-m", "agents.ppo", "--env", "CartPole-v1", "--stop-at", 475)


@dataclass(frozen=True)
class Config:
    seeds: Count = 20


def main() -> None:
    config = cli.parse(Config, __doc__)
    keep_to_one_core()
    matchup = prepare("CartPole-v1", eval_every=2048, eval_episodes=100)
    steps, training, whole = ({side: list[float]() for side in SIDES} for _ in range(3))
    with tempfile.TemporaryDirectory() as folder:
        empty_caches = os.environ | dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"), folder)
        first, second = (measure(*COMMAND, cwd=folder, env=empty_caches) for _ in range(2))
        for seed in range(config.seeds):
            for side in SIDES:
                taken, seconds = run_trial(matchup, side, seed, stop_at=475).curve.to_reach(475)
                steps[side].append(taken)
                training[side].append(seconds)
            needed = int(min(steps["sb3"][-1], matchup.steps))
            whole["palaestra"].append(measure(*COMMAND, "--seed", seed, cwd=folder, env=empty_caches).seconds)
            whole["sb3"].append(measure(sys.executable, HERE / "peers/sb3_ppo.py", needed, cwd=folder).seconds)

    figures = [("steps", steps, ",.0f"), ("seconds of training", training, ".2f"), ("seconds in all", whole, ".2f")]
    print_table(
        ["to 475", *SIDES.values(), "ratio of medians"],
        (
            [name, *(spread(by[side], style) for side in SIDES), f"{median(by['palaestra']) / median(by['sb3']):.3f}"]
            for name, by, style in figures
        ),
    )
    said = "says" if "Compiling" in first.output else "does not say"
    print(f"\nEmpty caches: {first.seconds:.1f} s, and it {said} that it is compiling. Again: {second.seconds:.1f} s.")


if __name__ == "__main__":
    cli.run(main)
