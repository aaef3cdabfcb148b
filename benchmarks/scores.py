"""What an agent's saved policy scores on Gymnasium's own environment, with its preset or its defaults."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from agents.core.catalogue import agent_class, title_of
from agents.core.evaluation import episode_cap, evaluate
from agents.core.resolving import presets_of
from agents.tabular.exact import exact_return, optimum
from benchmarks.common import print_table, spread
from envs.task import Task
from runkit import cli
from runkit.seeds import derive_seed
from runkit.settings import Count, read_settings


@dataclass(frozen=True)
class Config:
    algo: str = "ppo"
    envs: tuple[str, ...] = ("CartPole-v1",)
    seeds: Count = 20
    config: str | None = None  # A file of other settings.


class Scored(NamedTuple):
    score: float
    steps: int


def scored(algo: str, env: str, seed: int, **settings: Any) -> Scored:
    """The mean of 100 fresh episodes, or the exact expectation where the task has a transition table."""
    task = Task(env, native=False)
    with closing(agent_class(algo)(env, seed=seed, **settings)) as agent, closing(task.batch(20)) as exam:
        policy = agent.learn().best
        if task.table:
            score = exact_return(task, policy)
        else:
            score = evaluate(policy.player(), exam, 100, derive_seed(seed, "benchmark"), episode_cap(task, None)).mean
    return Scored(score, agent.config.steps)


def row(env: str, config: Config) -> list[str]:
    task, settings = Task(env, native=False), read_settings(config.config) if config.config else {}
    scores, steps = zip(*(scored(config.algo, env, s, **settings) for s in range(config.seeds)), strict=True)
    if (best := optimum(task)) is not None:
        mark = f"the optimum is {best:.3g}"
    elif (bar := task.reward_threshold) is not None:
        mark = f"{sum(score >= bar for score in scores)} of {config.seeds} reach {bar:g}"
    else:
        mark = ""
    source = "preset" if task.id in presets_of(config.algo) else "defaults"
    return [title_of(config.algo), task.name, source, f"{steps[0]:,}", spread(scores, ".4g"), mark]


def main() -> None:
    config = cli.parse(Config, __doc__)
    header = ["agent", "task", "settings", "steps", "score", "for scale"]
    print_table(header, (row(env, config) for env in config.envs))


if __name__ == "__main__":
    cli.run(main)
