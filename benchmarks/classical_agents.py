"""What distilled trees, fitted Q with a forest and Q-learning on k-means states score with their default settings."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from statistics import median

from threadpoolctl import threadpool_limits

from agents.core.agent import Agent
from agents.core.evaluation import episode_cap, evaluate
from agents.distill import Distill
from agents.fitted_q import FittedQ
from agents.ppo import PPO
from agents.q_learning import QLearning
from benchmarks.common import print_table
from envs.task import Task
from runkit import cli
from runkit.seeds import derive_seed
from runkit.settings import Count, Natural

EPISODES = 100

METHODS: dict[str, Callable[[str, int], Agent]] = {
    "tree of depth 4 from PPO": lambda env, seed: Distill(PPO(env, seed=seed).learn(), seed=seed),
    "fitted Q with a forest": lambda env, seed: FittedQ(env, seed=seed, threads=1),
    "Q-learning on k-means states": lambda env, seed: QLearning(env, seed=seed, states="kmeans"),
}


@dataclass(frozen=True)
class Config:
    envs: tuple[str, ...] = ("CartPole-v1", "MountainCar-v0")
    seeds: Count = 5
    first_seed: Natural = 0


def examine(agent: Agent, env: str, seed: int) -> float:
    """On Gymnasium's own environment, not the twin that it was trained on."""
    task = Task(env, native=False)
    with closing(task.batch(EPISODES)) as envs:
        return evaluate(agent.best.player(), envs, EPISODES, derive_seed(seed, "exam"), episode_cap(task, None)).mean


def row(method: str, env: str, seeds: range) -> list[str]:
    scores, seconds = [], []
    for seed in seeds:
        with closing(METHODS[method](env, seed)) as agent, threadpool_limits(1):
            started = time.process_time()
            agent.learn()
            seconds.append(time.process_time() - started)
            scores.append(f"{examine(agent, env, seed):.1f}")
    return [method, env, f"{agent.steps:,}", ", ".join(scores), f"{median(seconds):.1f}"]


def main() -> None:
    config = cli.parse(Config, __doc__)
    seeds = range(config.first_seed, config.first_seed + config.seeds)
    header = ["method", "task", "steps", f"mean return, seeds {seeds[0]} to {seeds[-1]}", "CPU seconds (median)"]
    print_table(header, (row(method, env, seeds) for env in config.envs for method in METHODS))


if __name__ == "__main__":
    cli.run(main)
