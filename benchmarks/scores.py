"""What PPO scores with its preset or defaults, over 100 fresh episodes of Gymnasium's own environment."""

from contextlib import closing
from dataclasses import dataclass
from statistics import median
from typing import Literal

from agents.core.evaluation import episode_cap, evaluate
from agents.ppo import PPO
from benchmarks.common import print_table, spread
from envs.task import Task
from runkit import cli
from runkit.seeds import derive_seed
from runkit.settings import Count


@dataclass(frozen=True)
class Config:
    envs: tuple[str, ...] = ("CartPole-v1",)
    seeds: Count = 20
    objective: Literal["clip", "penalty"] = "clip"


def row(env: str, config: Config) -> list[str]:
    task, scores, seconds = Task(env, native=False), [], []
    for seed in range(config.seeds):
        with closing(PPO(env, seed=seed, objective=config.objective)) as agent, closing(task.batch(20)) as exam:
            player = agent.learn().best.player(agent.hardware)
            scores.append(evaluate(player, exam, 100, derive_seed(seed, "benchmark"), episode_cap(task, None)).mean)
        seconds.append(agent.summary["train_seconds"])
    bar = task.reward_threshold
    solved = "" if bar is None else f"{sum(score >= bar for score in scores)} of {config.seeds} at {bar:g}"
    return [env, f"{agent.config.steps:,}", f"{median(seconds):.1f}", spread(scores, ".4g"), solved]


def main() -> None:
    config = cli.parse(Config, __doc__)
    header = ["task", "steps", "seconds of training", "score", "seeds at the threshold"]
    print_table(header, (row(env, config) for env in config.envs))


if __name__ == "__main__":
    cli.run(main)
