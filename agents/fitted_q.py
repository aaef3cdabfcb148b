"""Train any regressor, such as a random forest, by fitted Q iteration.

Value iteration, with a batch of recorded steps in place of the rules and a regression in place of the table. Each sweep
works out a target for every step from the last model, and fits a new one to them, so that after n sweeps the values
look n steps ahead (Ernst, Geurts and Wehenkel, 2005). Between sweeps the agent plays, and the batch grows.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy import ndarray

from agents.classical.agent import SLOW, ClassicalAgent, ClassicalConfig, check_suits
from agents.classical.exploration import Explorer
from agents.classical.policies import FittedQPolicy
from agents.core.command import main
from agents.core.inputs import Inputs
from agents.tabular.states import as_numbers
from envs.task import Task
from runkit.errors import UserError
from runkit.logs import Row
from runkit.schedules import ramp
from runkit.settings import Count, Fraction

MOST_ACTIONS, LONGEST_HORIZON = 1024, 1e6

Share = Annotated[float, Meta(ge=0, lt=1)]


@dataclass(frozen=True, kw_only=True)
class FittedQConfig(ClassicalConfig):
    model: str = "forest"  # forest, tree, knn, linear, ridge, gradient-descent, polynomial, radial or mlp.
    steps: Count = 30_000  # The budget in environment steps. Every one is kept.
    sweeps: Count = 10  # Regressions on the whole batch in an iteration.
    widen_gaps: Share = 0.0  # Advantage learning's weight. Try 0.8 where a single step changes little.
    epsilon_start: Fraction = 1.0  # The share of random actions at the start.
    epsilon_end: Fraction = 0.05  # And after it has fallen.
    epsilon_fraction: Fraction = 0.2  # The share of the budget over which it falls.
    persistence: Share = 0.0  # The chance that a random action is held for another step.


def best_values(values: ndarray, legal: ndarray) -> ndarray:
    """max_a Q(s, a), over the legal actions."""
    return values.max(1, where=legal, initial=-np.inf)


def fitted_q_targets(reward: ndarray, terminated: ndarray, future: ndarray, gamma: float) -> ndarray:
    """r + gamma max_a' Q(s', a'). A real ending has no future; a time limit has one.

    The future is held to what the rewards seen could add up to, or a model that extrapolates could diverge.
    """
    horizon = 1 / max(1 - gamma, 1 / LONGEST_HORIZON)
    possible = np.clip(future, reward.min(initial=0) * horizon, reward.max(initial=0) * horizon)
    return reward + gamma * np.where(terminated, 0.0, possible)


def shortfalls(values: ndarray, legal: ndarray, action: ndarray) -> ndarray:
    """max_b Q(s, b) - Q(s, a).

    Where one step changes little, the actions' values differ by less than the model's errors. Taking a share of this
    from each target moves them apart, and keeps the best one best (advantage learning; Bellemare et al., 2016).
    """
    return best_values(values, legal) - values[np.arange(len(action)), action]


def usual_settings(model: str, task: Task) -> dict[str, Any]:
    """A leaf should average over nearby states, and categories have no neighbours."""
    leaf = 1 if all(part.kind == "categorical" for part in task.observations.parts) else 15
    settings: dict[str, dict[str, Any]] = {
        "forest": {"n_estimators": 10, "min_samples_leaf": leaf, "max_samples": 0.6},
        "tree": {"min_samples_leaf": leaf},
        "radial": {"alpha": 1e-3},
        "mlp": {"max_iter": 30},
    }
    return settings.get(model, {})


class FittedQ(ClassicalAgent[FittedQConfig]):
    name = "fitted_q"
    config_class = FittedQConfig
    saved = (*ClassicalAgent.saved, "explorer")
    policy: FittedQPolicy

    def build(self) -> None:
        config, task = self.config, self.task
        blank = self.prepare(False, math.prod(task.actions.sizes), usual_settings(config.model, task))
        self.policy = FittedQPolicy(task.observations, task.actions, blank, config.epsilon_end)
        self.explorer = Explorer(config.num_envs, config.persistence, self.play.rng)

    def step(self, progress: float) -> None:
        config = self.config
        self.epsilon = ramp(config.epsilon_start, config.epsilon_end, config.epsilon_fraction, progress)
        for _ in self.rollout():
            self.collect()
        self.sweep()

    def collect(self) -> None:
        """Take an epsilon-greedy step in each environment, and keep it."""
        policy, inputs = self.policy, self.play.inputs
        obs, legal = self.describe(inputs)
        action = self.explorer.choose(policy.values(obs), legal, self.play.first, self.epsilon)
        reward, terminated, after, real = self.play.step(policy.choices[action])
        next_obs, next_legal = self.describe(after)
        self.batch.add(real, obs=obs, legal=legal, action=action, reward=reward, terminated=terminated)
        self.batch.add(real, next_obs=next_obs, next_legal=next_legal)
        self.steps += int(real.sum())

    def sweep(self) -> None:
        """Q <- the regression of the targets on the observations, with a model for each action."""
        config, policy, batch = self.config, self.policy, self.batch
        rescaled = policy.models.encoding(batch["obs"])  # for the batch as it now is
        taken = [np.flatnonzero(batch["action"] == action) for action in range(len(policy.choices))]
        lessons = [rescaled.matrix(batch["obs"][rows]) for rows in taken]
        for sweep in range(config.sweeps):
            future = best_values(policy.values(batch["next_obs"]), batch["next_legal"])
            targets = fitted_q_targets(batch["reward"], batch["terminated"], future, config.gamma)
            if config.widen_gaps:
                targets -= config.widen_gaps * shortfalls(policy.values(batch["obs"]), batch["legal"], batch["action"])
            policy.models = self.fit(rescaled, zip(lessons, (targets[rows] for rows in taken), strict=True), sweep)
            policy.tried[:] = [len(rows) > 0 for rows in taken]
        self.mean_target = float(targets.mean())

    def describe(self, inputs: Inputs) -> tuple[ndarray, ndarray]:
        """Observations as rows of numbers, and the actions that are legal in each."""
        obs, mask, _ = self.policy.split(inputs)
        everything = np.ones((len(obs[0]), len(self.policy.choices)), bool)
        return as_numbers(obs), everything if mask is None else self.policy.legal(mask)

    @classmethod
    def defaults(cls, task: Task, preset: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        if not task.actions.sizes or math.prod(task.actions.sizes) > MOST_ACTIONS:
            raise UserError(
                f"Fitted Q needs a model for each action, so it takes up to {MOST_ACTIONS:,} discrete ones, and "
                f"{task.name} has {task.actions.space}. Try python -m agents.ppo."
            )
        model = given.get("model", FittedQConfig.model)
        check_suits(task, model, False, "Fitted Q predicts values")
        return preset | {"steps": preset.get("steps", FittedQConfig.steps) // (3 if model in SLOW else 1)}

    def metrics(self) -> Row:
        figures = {"rollout/exploration_rate": self.epsilon, "train/mean_target": self.mean_target}
        return self.play.episodes.metrics() | figures


if __name__ == "__main__":
    main(FittedQ)
