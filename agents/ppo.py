"""Train with proximal policy optimisation (PPO).

Each iteration plays a rollout, estimates how much better than expected each action turned out (its advantage A), and
then climbs E[r A] for several epochs, where r is the action's probability now over its probability when it was taken.
Left alone that would move the policy far from where the data came from. Schulman et al. (2017) give two restraints:
clip r, or charge for the KL divergence.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from agents.core.agent import Agent
from agents.core.command import main
from agents.core.deep import PolicyGradientConfig, has_images, make_policy, with_rollout_size_kept
from agents.core.policy import Policy
from agents.core.rollout import Rollout
from envs.task import Task
from runkit.descent import Descent
from runkit.logs import Row
from runkit.schedules import Schedule, scheduled
from runkit.settings import Count, Fraction, NonNegative, Positive


@dataclass(frozen=True, kw_only=True)
class PPOConfig(PolicyGradientConfig):
    objective: Literal["clip", "penalty"] = "clip"  # Clip the ratio, or charge for the exact KL divergence.
    rollout_steps: Count = 128  # Steps in each environment between updates.
    epochs: Count = 10  # Passes over each rollout.
    batch_size: Count = 128  # Steps in a minibatch.
    gae_lambda: Fraction = 0.95  # 0: advantages are one-step TD errors; 1: whole returns less the value.
    clip_range: Positive = 0.2  # With clip: how far from 1 the ratio may go and still gain.
    clip_schedule: Schedule = "constant"  # linear and cosine fall to 0 over the budget.
    kl_target: Positive = 0.01  # With penalty: the divergence that each iteration aims at.
    kl_weight: Positive = 1.0  # With penalty: the charge at the start; it then adapts.
    value_weight: NonNegative = 0.5  # The critic's share of the loss.
    normalize_advantage: bool = True  # Standardise each rollout's advantages.


def clipped_objective(ratio: Tensor, advantage: Tensor, epsilon: Tensor | float) -> Tensor:
    """min(r A, clip(r, 1 - eps, 1 + eps) A): no gain from moving the policy further than eps."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - epsilon, 1 + epsilon) * advantage).mean()  # type: ignore


def penalised_objective(ratio: Tensor, advantage: Tensor, kl: Tensor, beta: Tensor | float) -> Tensor:
    """r A - beta KL(old || new): moving the policy has a price."""
    return (ratio * advantage - beta * kl).mean()


def adapted_weight(beta: float, kl: float, target: float) -> float:
    """Double the price after too long a step, and halve it after too short a one."""
    factor = 2.0 if kl > 1.5 * target else 0.5 if kl < target / 1.5 else 1.0
    return min(max(beta * factor, 2**-10), 2**20)  # from further out it would take too long to come back


LOSSES = ("policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction")


class PPO(Agent[PPOConfig]):
    name = "ppo"
    config_class = PPOConfig
    saved = ("adam", "rollout", "beta")
    policy: Policy

    def build(self) -> None:
        config = self.config
        self.policy, hardware = make_policy(self.task, config, config.batch_size, self.own_encoder)
        self.hardware, self.adam = hardware, Descent(self.policy, config.max_grad_norm, hardware)
        self.rollout = Rollout(self.envs, self.policy, hardware, config, config.rollout_steps)
        self.batch_size = self.rollout.whole_sequences(config.batch_size)
        self.beta = config.kl_weight
        self.totals = torch.zeros(len(LOSSES) + 1, device=hardware.device)  # and the number of updates
        self.captured_update = hardware.capture(self.update, np.zeros(self.batch_size, int), 0.0, 0.0, 0.0)

    def step(self, progress: float) -> None:
        config = self.config
        self.steps += self.rollout.collect(config.gamma, config.gae_lambda, config.normalize_advantage)

        self.lr = scheduled(config.lr, config.lr_schedule, progress)
        self.epsilon = scheduled(config.clip_range, config.clip_schedule, progress)
        self.totals.zero_()
        for rows in self.rollout.minibatches(self.batch_size, config.epochs):
            self.captured_update(rows, self.lr, self.epsilon, self.beta)
        self.adam.check_finite(self.steps)

        if config.objective == "penalty":
            self.kl = self.rollout.kl()
            self.beta = adapted_weight(self.beta, self.kl, config.kl_target)

    def update(self, rows: Tensor, lr: Tensor, epsilon: Tensor, beta: Tensor) -> None:
        """One gradient step. It is plain torch: `capture` compiles your edits too, or warns that it cannot."""
        config, batch = self.config, self.rollout.batch(rows)
        new, value = self.policy(*batch.inputs)
        log_ratio = new.log_prob(batch.action) - batch.old.log_prob(batch.action)
        ratio = log_ratio.clamp(max=20).exp()  # an overflow would turn the gradient to NaN

        if config.objective == "clip":
            gain = clipped_objective(ratio, batch.advantage, epsilon)
        else:
            gain = penalised_objective(ratio, batch.advantage, batch.old.kl(new), beta)
        value_loss = (value - batch.target).square().mean()
        entropy = new.entropy().mean()
        self.adam.step(-gain + config.value_weight * value_loss - config.entropy_weight * entropy, lr)

        with torch.no_grad():
            approx_kl, clipped = (ratio - 1 - log_ratio).mean(), ((ratio - 1).abs() > epsilon).float().mean()
            figures = torch.stack([-gain, value_loss, -entropy, approx_kl, clipped, torch.ones_like(gain)])
            self.totals.copy_(self.totals + figures)

    @classmethod
    def defaults(cls, task: Task, preset: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        chosen: dict[str, Any] = {"num_envs": 8, "rollout_steps": 128}
        if task.actions.sizes:
            chosen |= {"entropy_weight": 0.01}
        else:
            chosen |= {"rollout_steps": 256, "lr": 5e-4, "log_std_init": -0.5}
        if has_images(task, given):
            chosen |= {"lr": 2.5e-4, "epochs": 4, "batch_size": 256}
        return with_rollout_size_kept(chosen | preset, given)

    def restart(self) -> None:
        self.rollout.restart()

    def metrics(self) -> Row:
        figures = dict(zip(LOSSES, (self.totals[:-1] / self.totals[-1]).tolist(), strict=True))
        figures["learning_rate"] = self.lr
        clipping = self.config.objective == "clip"
        figures |= {"clip_range": self.epsilon} if clipping else {"kl": self.kl, "kl_weight": self.beta}
        return self.rollout.metrics() | {f"train/{name}": value for name, value in figures.items()}


if __name__ == "__main__":
    main(PPO)
