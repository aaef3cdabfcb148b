"""Each deep agent's score, and its time to a threshold beside SB3's with the zoo's settings and budget."""

import math
import sys
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from agents.core.catalogue import title_of
from agents.study.matchup import Side, prepare
from agents.study.trial import run_trial
from benchmarks.common import print_table, spread
from benchmarks.scores import Scored, scored
from envs.task import Task
from runkit import cli
from runkit.jobs import Job, cores, run_jobs
from runkit.settings import Count


class Bar(NamedTuple):
    threshold: float
    algos: tuple[str, ...]
    seeds: int
    eval_every: int  # steps, on both sides


DEEP = ("dqn", "reinforce", "actor_critic", "trpo", "ppo")
BARS = {
    "CartPole-v1": Bar(475, DEEP, 5, 2048),
    "Acrobot-v1": Bar(-100, DEEP, 5, 4096),
    "MountainCar-v0": Bar(-110, ("dqn", "trpo", "ppo"), 5, 4096),
    "Pendulum-v1": Bar(-200, ("trpo", "ppo"), 5, 4096),
    "MountainCarContinuous-v0": Bar(90, ("ppo",), 5, 2048),
    "LunarLander-v3": Bar(200, ("dqn", "ppo"), 3, 8192),
    "Hopper-v5": Bar(2400, ("ppo",), 3, 32_768),
}


@dataclass(frozen=True)
class Config:
    algos: tuple[str, ...] = DEEP
    envs: tuple[str, ...] = tuple(BARS)  # LunarLander and Hopper need the box2d and mujoco extras.
    jobs: Count | None = None  # Seeds at once. Default: one for each core.


class Race(NamedTuple):
    seconds: float  # of training: to the threshold, or for the whole budget
    reached: bool


class Seed(NamedTuple):
    final: Scored
    ours: Race
    plain: Race  # ours, on Gymnasium's own environment
    sb3: Race


def one_seed(algo: str, env: str, seed: int) -> Seed:
    """The sides run one after the other in one process."""

    def race(side: Side, native: bool) -> Race:
        matchup = prepare(env, algo, budget="own", eval_every=BARS[env].eval_every, native=native)
        trial = run_trial(matchup, side, seed, stop_at=BARS[env].threshold)
        seconds = trial.curve.to_reach(BARS[env].threshold)[1]
        return Race(min(seconds, trial.summary["train_seconds"]), seconds < math.inf)

    ours = race("palaestra", True)
    plain = race("palaestra", False) if Task(env).native else ours
    return Seed(scored(algo, env, seed), ours, plain, race("sb3", False))


def row(algo: str, env: str, seeds: list[Seed]) -> list[str]:
    finals, *sides = zip(*seeds, strict=True)
    # A miss of ours counts as never, and one of SB3's as the time of its whole budget.
    ours, plain = (median(race.seconds if race.reached else math.inf for race in side) for side in sides[:2])
    theirs = median(race.seconds for race in sides[2])
    misses = [sum(not race.reached for race in side) for side in sides]
    times = [
        f"{seconds:.3g}" + f" ({missed} missed)" * bool(missed)
        for seconds, missed in zip((ours, plain, theirs), misses, strict=True)
    ]
    score = [f"{finals[0].steps:,}", spread([final.score for final in finals], ".4g")]
    return [
        env,
        f"{BARS[env].threshold:g}",
        title_of(algo),
        *score,
        *times,
        f"{ours / theirs:.3f}",
        f"{plain / theirs:.3f}",
    ]


def main() -> None:
    config = cli.parse(Config, __doc__)
    from benchmarks.family import one_seed  # under its own name, by which another process can find it

    pairs = [(algo, env) for env in config.envs for algo in BARS[env].algos if algo in config.algos]
    jobs = [
        Job(f"{algo} on {env}, seed {seed}", one_seed, (algo, env, seed))
        for algo, env in reversed(pairs)  # the longest first
        for seed in range(BARS[env].seeds)
    ]
    results = defaultdict(list)
    with closing(run_jobs(jobs, config.jobs or cores())) as finished:
        for job, seed in finished:
            print(f"{job.name}: {seed}", file=sys.stderr, flush=True)
            results[job.arguments[:2]].append(seed)
    header = ["task", "threshold", "agent", "steps", "score", "seconds", "`--no-native`", "SB3"]
    print_table([*header, "ratio", "`--no-native` ratio"], (row(*pair, results[pair]) for pair in pairs))


if __name__ == "__main__":
    cli.run(main)
