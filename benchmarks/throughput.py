"""Steps a second of PPO on CartPole-v1 at equal settings, beside SB3 and rejax, on one core."""

import time
from dataclasses import dataclass
from statistics import median
from typing import Any

import torch

from agents.ppo import PPO
from agents.study.baselines import build_model
from agents.study.settings import matched_settings
from benchmarks.common import HERE, keep_to_one_core, measure, print_table, spread
from envs.task import Task
from runkit import cli
from runkit.settings import Count

# Environments, rollout steps, minibatch, epochs; then the steps for which SB3 is timed, a few seconds' worth.
SHAPES = {"narrow": (1, 2048, 64, 10, 8192), "zoo": (8, 32, 256, 20, 20_480), "wide": (256, 32, 2048, 4, 163_840)}
SHARED: dict[str, Any] = {"lr": 3e-4, "lr_schedule": "constant", "clip_schedule": "constant", "gamma": 0.99}


@dataclass(frozen=True)
class Config:
    repeats: Count = 5  # Each takes a new seed, and times every library in turn.
    rejax: str | None = None  # A Python interpreter that has rejax 0.1.3 and gymnax 0.0.9.


def rates(shape: str, seed: int, rejax: str | None) -> dict[str, float]:
    *sizes, steps = SHAPES[shape]
    settings = dict(zip(("num_envs", "rollout_steps", "batch_size", "epochs"), sizes, strict=True)) | SHARED
    ours = [PPO("CartPole-v1", native=on, seed=seed, eval_every=0, eval_episodes=1, **settings) for on in (True, False)]
    task = Task("CartPole-v1", native=False)
    theirs = build_model(task, matched_settings(task, ours[0].config), seed)
    found = {"Palaestra": _rate(ours[0], 20 * steps), "`--no-native`": _rate(ours[1], 5 * steps)}
    found["SB3"] = _rate(theirs, steps)
    if rejax:
        found["rejax"] = float(measure(rejax, HERE / "peers/rejax_ppo.py", *sizes, 10 * steps, seed).output.split()[-1])
    return found


def _rate(agent: Any, steps: int) -> float:
    """The whole of `learn`, logging included. Every budget is a whole number of rollouts."""
    started = time.perf_counter()
    agent.learn(steps)
    return steps / (time.perf_counter() - started)


def main() -> None:
    config = cli.parse(Config, __doc__)
    keep_to_one_core()
    torch.set_num_threads(1)
    trials = [[rates(shape, seed, config.rejax) for seed in range(config.repeats)] for shape in SHAPES]
    names = list(trials[0][0])
    rows = [[name, *(f"{median(one[name] for one in shape):,.0f}" for shape in trials)] for name in names]
    for a, b in [(names[0], "SB3"), (names[1], "SB3"), (names[0], "rejax")]:
        if b in names:
            rows.append([f"{a} / {b}", *(spread([one[a] / one[b] for one in shape], ".2f") for shape in trials)])
    print_table(["steps a second", *SHAPES], rows)


if __name__ == "__main__":
    cli.run(main)
