"""The tabular agents: exact returns beside value iteration's, the cliff, binned tasks, and speed against Python."""

import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import mean, median
from typing import Any

import gymnasium as gym
import numpy as np

from agents.core.agent import Agent
from agents.core.catalogue import agent_class, title_of
from agents.core.evaluation import episode_cap, evaluate
from agents.tabular.exact import exact_return, optimum
from benchmarks.common import keep_to_one_core, measure, print_table, spread
from envs.task import Task
from runkit.loop import TRAIN_SCORE

SEEDS = range(5)
LEARNERS = ("monte_carlo", "sarsa", "q_learning")
TABLES = ("FrozenLake-v1", "FrozenLake8x8-v1", "Taxi-v4", "CliffWalking-v1", "Blackjack-v1")
BINNED = ("CartPole-v1", "MountainCar-v0")
TIMED = "FrozenLake8x8-v1"


def trained(name: str, env: str, **settings: Any) -> Iterator[Agent]:
    for seed in SEEDS:
        with closing(agent_class(name)(env, seed=seed, **settings)) as agent:
            yield agent.learn()


def exact_row(env: str) -> list[str]:
    planner = agent_class("value_iteration")(env).learn()
    row = [env, f"{optimum(planner.task):.4g}", f"{exact_return(planner.task, planner.best):.4g}"]
    for name in LEARNERS:
        agents = list(trained(name, env))
        assert agents[0].config.gamma == planner.config.gamma
        row.append(spread([exact_return(agent.task, agent.best) for agent in agents], ".4g"))
    return row


def cliff_row(name: str) -> list[str]:
    agents = list(trained(name, "CliffWalking-v1"))
    earned = [mean(row[TRAIN_SCORE] for row in agent.trainer.history if TRAIN_SCORE in row) for agent in agents]
    greedy = [exact_return(agent.task, agent.best) for agent in agents]
    return [title_of(name), spread(greedy, ".4g"), spread(earned, ".1f")]


def binned_row(env: str) -> list[str]:
    task, row = Task(env, native=False), [env]
    with closing(task.batch(20)) as envs:
        for name in LEARNERS:
            players = [agent.best.player() for agent in trained(name, env)]
            row.append(spread([evaluate(act, envs, 100, 0, episode_cap(task, None)).mean for act in players], ".0f"))
    return row


def python_rate(seed: int, steps: int = 200_000) -> float:
    """Q-learning as a tutorial writes it."""
    env, rng, q = gym.make(TIMED), random.Random(seed), np.zeros((64, 4))
    started, (state, _) = time.perf_counter(), env.reset(seed=seed)
    for _step in range(steps):
        action = rng.randrange(4) if rng.random() < 0.1 else int(q[state].argmax())
        after, reward, terminated, truncated, _ = env.step(action)
        q[state, action] += 0.1 * (float(reward) + (0.0 if terminated else 0.99 * q[after].max()) - q[state, action])
        state = env.reset()[0] if terminated or truncated else after
    return steps / (time.perf_counter() - started)


def our_rate(seed: int, **settings: Any) -> float:
    """Through the whole of `learn`, evaluations included."""
    with closing(agent_class("q_learning")(TIMED, seed=seed, **settings)) as agent:
        started = time.perf_counter()
        return agent.learn().steps / (time.perf_counter() - started)


def speed_rows() -> Iterator[list[str]]:
    rounds = [(python_rate(seed), our_rate(seed), our_rate(seed, native=False)) for seed in SEEDS]
    for k, label in enumerate(("a plain Python loop", "`agents.q_learning`", "with `--no-native`")):
        yield [label, spread([rates[k] for rates in rounds], ",.0f"), f"{median(r[k] / r[0] for r in rounds):.1f}x"]


def command_row(name: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        command = sys.executable, "-m", f"agents.{name}", "--env", TIMED, "--out"
        seconds = [measure(*command, Path(folder, str(attempt))).seconds for attempt in range(4)]
    return [f"`python -m agents.{name} --env {TIMED}`", spread(seconds[1:], ".2f")]  # the first may compile


def main() -> None:
    keep_to_one_core()
    titles = [title_of(name) for name in LEARNERS]
    print("Exact return of the saved greedy policy within the time limit: median (range) of seeds 0 to 4\n")
    print_table(["task", "optimum", "Value iteration", *titles], map(exact_row, TABLES))
    print("\nCliffWalking-v1, exploring a tenth of the time\n")
    print_table(["agent", "greedy return", "mean return in training"], map(cliff_row, LEARNERS[1:]))
    print("\nBinned observations: mean of 100 episodes on Gymnasium's own environment\n")
    print_table(["task", *titles], map(binned_row, BINNED))
    print(f"\nQ-learning on {TIMED}, one core\n")
    print_table(["", "steps a second", "ratio"], speed_rows())
    print()
    print_table(["command", "seconds from start to exit"], map(command_row, ("value_iteration", "q_learning")))


if __name__ == "__main__":
    main()
