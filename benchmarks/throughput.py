"""Steps a second on CartPole-v1 at equal settings, beside SB3 and rejax, on one core."""

import json
import time
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any, NamedTuple

import torch

from agents.core.catalogue import agent_class
from agents.study.baselines import build_model
from agents.study.counterparts import COUNTERPARTS
from agents.study.settings import default_settings, matched_settings
from benchmarks.common import HERE, keep_to_one_core, measure, print_table, spread
from envs.task import Task
from runkit import cli
from runkit.settings import Count

ENV, NAMES = "CartPole-v1", ("Palaestra", "`--no-native`", "SB3", "rejax")


class Case(NamedTuple):
    algo: str
    steps: int  # for which SB3 is timed, a few seconds' worth; a whole number of rollouts
    settings: dict[str, Any]
    has_rejax: bool = False
    matched: bool = True  # SB3 is given these settings; otherwise they are its own defaults


def ppo_shape(steps: int, *sizes: int) -> Case:
    settings = dict(zip(("num_envs", "rollout_steps", "batch_size", "epochs"), sizes, strict=True))
    return Case("ppo", steps, settings | {"lr": 3e-4, "clip_schedule": "constant", "gamma": 0.99}, True)


def lstm_shape(steps: int, memory_size: int, *sizes: int) -> Case:
    case = ppo_shape(steps, *sizes)
    return case._replace(settings=case.settings | {"memory": "lstm", "memory_size": memory_size}, has_rejax=False)


def sb3_defaults(algo: str, steps: int, has_rejax: bool = False, **others: Any) -> Case:
    theirs = COUNTERPARTS[algo]
    settings = {ours: theirs.defaults[name] for name, ours in theirs.our_names.items()} | others
    return Case(algo, steps, settings, has_rejax, matched=False)


PLAIN_DQN: dict[str, Any] = {"double": False, "dueling": False}
# The nearest that rejax can come to those. It slows in proportion to its buffer, so that is made small.
REJAX_DQN = PLAIN_DQN | {"num_envs": 4, "rollout_steps": 1, "buffer_size": 1000}
CASES = {
    "PPO, narrow": ppo_shape(8192, 1, 2048, 64, 10),
    "PPO, zoo": ppo_shape(20_480, 8, 32, 256, 20),
    "PPO, wide": ppo_shape(163_840, 256, 32, 2048, 4),
    "PPO, LSTM of 64": lstm_shape(2048, 64, 8, 128, 128, 10),
    "PPO, LSTM of 256": lstm_shape(512, 256, 1, 128, 128, 10),
    "DQN": sb3_defaults("dqn", 12_000, **PLAIN_DQN),
    "DQN, 4 environments": sb3_defaults("dqn", 12_000, True, **REJAX_DQN)._replace(matched=True),
    "Actor-critic": sb3_defaults("actor_critic", 8000),
    "TRPO": sb3_defaults("trpo", 12_288, fisher_rows=2048, entropy_weight=0.0),
}


@dataclass(frozen=True)
class Config:
    algos: tuple[str, ...] = ("ppo", "dqn", "actor_critic", "trpo")
    repeats: Count = 5  # Each takes a new seed, and times every library in turn.
    rejax: str | None = None  # A Python interpreter that has rejax 0.1.3 and gymnax 0.0.9.


def rates(case: Case, seed: int, rejax: str | None) -> dict[str, float]:
    algo, steps, task = case.algo, case.steps, Task(ENV, native=False)
    settings = case.settings | {"seed": seed, "lr_schedule": "constant", "eval_every": 0, "eval_episodes": 1}
    twin, plain = (agent_class(algo)(ENV, native=on, **settings) for on in (True, False))
    theirs = matched_settings(task, twin.config, algo) if case.matched else default_settings(task, algo)
    found = [_rate(twin, 20 * steps), _rate(plain, 5 * steps), _rate(build_model(task, theirs, seed, algo), steps)]
    if rejax and case.has_rejax:
        arguments = algo, json.dumps(asdict(twin.config)), 10 * steps, seed
        found.append(float(measure(rejax, HERE / "peers/rejax_rate.py", *arguments).output.split()[-1]))
    return dict(zip(NAMES, found, strict=False))


def _rate(agent: Any, steps: int) -> float:
    """The whole of `learn`, logging included."""
    started = time.perf_counter()
    agent.learn(steps)
    return steps / (time.perf_counter() - started)


def row(name: str, config: Config) -> list[str]:
    trials = [rates(CASES[name], seed, config.rejax) for seed in range(config.repeats)]
    speeds = [f"{median(one[who] for one in trials):,.0f}" if who in trials[0] else "" for who in NAMES]
    pairs = (NAMES[0], "SB3"), (NAMES[1], "SB3"), (NAMES[0], "rejax")
    ratios = [spread([one[a] / one[b] for one in trials], ".3g") if b in trials[0] else "" for a, b in pairs]
    return [name, *speeds, *ratios]


def main() -> None:
    config = cli.parse(Config, __doc__)
    keep_to_one_core()
    torch.set_num_threads(1)
    rows = (row(name, config) for name, case in CASES.items() if case.algo in config.algos)
    print_table(["steps a second", *NAMES, "over SB3", "`--no-native` over SB3", "over rejax"], rows)


if __name__ == "__main__":
    cli.run(main)
