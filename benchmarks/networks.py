"""How soon agents solve tasks that need a convolution, attention or a memory, with default settings on one thread."""

import math
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from agents.core.catalogue import agent_class, title_of
from benchmarks.common import print_table, processor_seconds_to_learn, spread
from envs.task import Task
from runkit import cli
from runkit.settings import Count


class Case(NamedTuple):
    env: str
    algo: str
    settings: dict[str, Any]


def maze(length: int, algo: str, memory: str) -> Case:
    return Case("TMaze-v0", algo, {"env_kwargs": {"length": length}, "memory": memory})


CASES = [
    Case("Catch-v0", "ppo", {"pixels": True}),
    Case("Catch-v0", "dqn", {"pixels": True}),
    Case("Catch-v0", "ppo", {"pixels": True, "encoder": "vit"}),
    *(maze(20, "ppo", memory) for memory in ("lstm", "transformer", "none")),
    *(maze(10, algo, "lstm") for algo in ("dqn", "reinforce", "actor_critic", "trpo")),
    *(Case("CartPoleNoVelocity-v0", "ppo", {"memory": memory}) for memory in ("lstm", "transformer", "none")),
    *(Case("CartPoleNoVelocity-v0", algo, {"memory": "lstm"}) for algo in ("dqn", "reinforce", "actor_critic", "trpo")),
]


@dataclass(frozen=True)
class Config:
    seeds: Count = 3
    envs: tuple[str, ...] = ("Catch-v0", "TMaze-v0", "CartPoleNoVelocity-v0")


def row(case: Case, seeds: int) -> list[str]:
    """The seconds come from a run that stops at the threshold, and the score from one that spends its whole budget."""
    threshold, make = Task(case.env).reward_threshold, agent_class(case.algo)
    settings = case.settings | {"threads": 1, "device": "cpu"}
    to_reach, scores, whole = [], [], []
    for seed in range(seeds):
        to_reach.append(processor_seconds_to_learn(make(case.env, seed=seed, stop_at=threshold, **settings)))
        started = time.process_time()
        agent = make(case.env, seed=seed, **settings).learn()
        whole.append(time.process_time() - started)
        scores.append(agent.summary["eval_mean"])
    shown = case.settings.get("env_kwargs", {}) | case.settings
    flags = ", ".join(f"{name} {value}" for name, value in shown.items() if name != "env_kwargs")
    seconds = "never" if all(map(math.isinf, to_reach)) else spread(to_reach, ".3g")
    named = [case.env, f"{threshold:g}", title_of(case.algo), flags.replace(" True", "")]
    return [*named, seconds, spread(scores, ".4g"), f"{agent.steps:,}", spread(whole, ".3g")]


def main() -> None:
    config = cli.parse(Config, __doc__)
    header = ["task", "threshold", "agent", "with", "seconds to reach it", "final score", "steps", "seconds in all"]
    print_table(header, (row(case, config.seeds) for case in CASES if case.env in config.envs))


if __name__ == "__main__":
    cli.run(main)
