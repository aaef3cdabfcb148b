"""The one evaluator: it scores our policies and other libraries' alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from agents.core.inputs import Inputs, inputs_of
from envs.batch import BatchEnv
from envs.task import Task
from runkit import signals
from runkit.logs import Row
from runkit.seeds import derive_seed

# Observations and masks, and whether they all begin new episodes, to rows of actions as `ActionLayout` describes them.
Act = Callable[[Inputs, bool], np.ndarray]

DEFAULT_CAP = 10_000  # steps, for a task with no time limit


@dataclass(frozen=True)
class Evaluation:
    returns: np.ndarray
    lengths: np.ndarray
    capped: int  # episodes that had not ended when they reached the cap
    exact: float | None = None  # the expected return, where a transition table gives it

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def steps(self) -> int:
        return int(self.lengths.sum())

    def metrics(self) -> Row:
        lengths = float(self.lengths.mean())
        return {
            "eval/mean_reward": self.mean,
            "eval/std_reward": float(self.returns.std()),
            "eval/mean_ep_length": lengths,
        }

    def summary(self) -> dict[str, Any]:
        std, episodes = float(self.returns.std()), len(self.returns)
        sampled = {"eval_mean": self.mean, "eval_std": std, "eval_episodes": episodes, "eval_capped": self.capped}
        return sampled if self.exact is None else sampled | {"eval_exact": self.exact}


def describe(summary: dict[str, Any]) -> str:
    text = f"{summary['eval_mean']:.5g} +/- {summary['eval_std']:.3g} over {summary['eval_episodes']} episode"
    text += "s" * (summary["eval_episodes"] > 1)
    if summary["eval_capped"]:
        text += f" ({summary['eval_capped']} never ended and were stopped at the cap; see --eval-max-steps)"
    return text


def episode_cap(task: Task, asked: int | None) -> int:
    return asked or task.max_episode_steps or DEFAULT_CAP


def evaluate(act: Act, envs: BatchEnv, episodes: int, seed: int, cap: int) -> Evaluation:
    """Play in rounds of one episode in each environment. Taking the first to finish would favour short episodes."""
    returns, lengths, capped = np.zeros(episodes), np.zeros(episodes, np.int64), 0
    for start in range(0, episodes, envs.num_envs):
        totals, counts = returns[start : start + envs.num_envs], lengths[start : start + envs.num_envs]
        playing = np.ones(len(totals), bool)
        step = envs.reset(derive_seed(seed, "round", start))
        for t in range(cap):
            signals.give_way()
            step = envs.step(act(inputs_of(step), t == 0))
            totals += step.reward[: len(totals)] * playing
            counts += playing
            playing &= ~(step.terminated | step.truncated)[: len(totals)]
            if not np.count_nonzero(playing):
                break
        capped += int(playing.sum())
    return Evaluation(returns, lengths, capped)
