"""Train with trust region policy optimisation (TRPO).

The actor-critic steps a fixed distance in the weights, which may change the policy very little or ruin it. TRPO
measures the step in the policy instead: it maximises E[r A], where r is the action's probability now over its
probability when it was taken, while KL(old || new) stays within a limit (Schulman et al., 2015). Near the old policy
that divergence is s F s / 2 for a step s, with F the Fisher matrix, so the best step lies along F^-1 g.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from agents.core.agent import Agent
from agents.core.collector import rows_of
from agents.core.command import main
from agents.core.critic import Critic
from agents.core.deep import PolicyGradientConfig, make_policy, with_rollout_size_kept
from agents.core.policy import Policy
from agents.core.rollout import Rollout
from envs.task import Task
from runkit.descent import Weights
from runkit.logs import Row
from runkit.schedules import scheduled
from runkit.settings import Count, Fraction, NonNegative, Positive


@dataclass(frozen=True, kw_only=True)
class TRPOConfig(PolicyGradientConfig):
    rollout_steps: Count = 256  # Steps in each environment between updates.
    gae_lambda: Fraction = 0.95  # 0: advantages are one-step TD errors; 1: whole returns less the value.
    normalize_advantage: bool = True  # Standardise each rollout's advantages.
    kl_limit: Positive = 0.01  # The trust region: the mean divergence that a step may cause.
    cg_iterations: Count = 10  # Of conjugate gradient.
    cg_damping: NonNegative = 0.1  # Added to the Fisher matrix's diagonal.
    fisher_rows: Count = 512  # Steps on which the Fisher matrix is estimated. The limit is checked on all.
    backtracks: Count = 10  # Lengths that the line search tries.
    backtrack_factor: Annotated[float, Meta(gt=0, lt=1)] = 0.8  # From one length to the next.
    epochs: Count = 5  # The critic's passes over each rollout. --lr is the critic's too.
    batch_size: Count = 128  # Steps in the critic's minibatch.


def conjugate_gradient(product: Callable[[np.ndarray], np.ndarray], b: np.ndarray, iterations: int) -> np.ndarray:
    """Solve F x = b for a positive definite F, of which only products F v are known."""
    x, residual, direction = np.zeros_like(b), b, b
    error = first_error = residual @ residual
    for _ in range(iterations):
        bent = product(direction)
        curvature = direction @ bent
        if not (curvature > 0 and error > 1e-12 * first_error):
            break
        x, residual = x + error / curvature * direction, residual - error / curvature * bent
        previous, error = error, residual @ residual
        direction = residual + error / previous * direction
    return x


def natural_step(
    product: Callable[[np.ndarray], np.ndarray], gradient: np.ndarray, kl_limit: float, iterations: int
) -> np.ndarray:
    """The step s along F^-1 g for which s F s / 2 is the limit. No gradient, no step."""
    direction = conjugate_gradient(product, gradient, iterations)
    curvature = direction @ product(direction)
    return direction * (math.sqrt(2 * kl_limit / curvature) if curvature > 0 else 0.0)


class TRPO(Agent[TRPOConfig]):
    name = "trpo"
    config_class = TRPOConfig
    saved = ("critic", "rollout")
    policy: Policy

    def build(self) -> None:
        config, size = self.config, self.config.num_envs * self.config.rollout_steps
        self.policy, hardware = make_policy(self.task, config, size, self.own_encoder, in_chunks=True)
        self.hardware, self.weights = hardware, Weights(self.policy.acting_part())
        self.critic = Critic(self.policy, hardware, min(config.batch_size, size), config.max_grad_norm)
        self.rollout = rollout = Rollout(self.envs, self.policy, hardware, config, config.rollout_steps)
        self.fisher_rows, vector = rollout.whole_sequences(config.fisher_rows), self.weights.vector.numpy(force=True)
        self.captured_gradient = rollout.averaged(self.gradient, rollout.size)
        self.captured_product = rollout.averaged(self.fisher_product, self.fisher_rows, vector)
        self.captured_outcome = rollout.averaged(torch.no_grad()(self.gain_and_kl), rollout.size)

    def step(self, progress: float) -> None:
        config, rollout = self.config, self.rollout
        self.steps += rollout.collect(config.gamma, config.gae_lambda, config.normalize_advantage)

        self.accepted, self.gain, self.kl = False, 0.0, 0.0
        for rows in rollout.minibatches(rollout.size, epochs=1):  # the whole rollout, once
            gradient = self.captured_gradient(rows)[0].astype(np.float64)
            product = partial(self.damped_product, next(rollout.minibatches(self.fisher_rows, epochs=1)))
            self.line_search(rows, natural_step(product, gradient, config.kl_limit, config.cg_iterations))

        self.lr = scheduled(config.lr, config.lr_schedule, progress)
        inputs, real = tuple(map(rows_of, rollout.inputs)), np.flatnonzero(rollout.real)
        self.critic.fit(inputs, rollout.targets.ravel(), real, config.epochs, self.lr, rollout.rng)
        self.critic.adam.check_finite(self.steps)

    def line_search(self, rows: np.ndarray, step: np.ndarray) -> None:
        """s F s / 2 was only an estimate. Take the longest step that really gains within the limit, or none at all."""
        config, weights, start = self.config, self.weights.vector, self.weights.vector.clone()
        before = float(self.captured_outcome(rows)[0])
        for tries in range(config.backtracks):
            weights.copy_(start + torch.from_numpy(config.backtrack_factor**tries * step).to(start))
            gain, kl = map(float, self.captured_outcome(rows))
            if before < gain < math.inf and kl <= config.kl_limit:  # a NaN fails
                self.accepted, self.gain, self.kl = True, gain - before, kl
                return
        weights.copy_(start)

    def gain_and_kl(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The surrogate objective E[r A], with any entropy bonus, and KL(old || new)."""
        batch = self.rollout.batch(rows)
        new = self.policy.distribution(*batch.inputs)
        ratio = (new.log_prob(batch.action) - batch.old.log_prob(batch.action)).exp()
        gain = ratio * batch.advantage + self.config.entropy_weight * new.entropy()
        return gain.mean(), batch.old.kl(new).mean()

    def gradient(self, rows: Tensor) -> tuple[Tensor]:
        return (self.weights.gradient(self.gain_and_kl(rows)[0]),)

    def fisher_product(self, rows: Tensor, v: Tensor) -> tuple[Tensor]:
        """F v, without F: F is the divergence's second derivative, so F v is the gradient of (its gradient . v)."""
        with sdpa_kernel(SDPBackend.MATH):  # fused attention has no second derivative
            slope = self.weights.gradient(self.gain_and_kl(rows)[1], create_graph=True)
        return (self.weights.gradient((slope * v).sum()),)

    def damped_product(self, rows: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Damping keeps the step short in directions that these rows say little about."""
        return self.captured_product(rows, v)[0] + self.config.cg_damping * v

    @classmethod
    def defaults(cls, task: Task, preset: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        chosen: dict[str, Any] = {"num_envs": 8, "rollout_steps": 256}
        chosen["mixed_precision"] = False  # conjugate gradient needs products more exact than bfloat16 gives
        chosen |= {"entropy_weight": 0.01} if task.actions.sizes else {"log_std_init": -0.5}
        return with_rollout_size_kept(chosen | preset, given)

    def restart(self) -> None:
        self.rollout.restart()

    def metrics(self) -> Row:
        figures = {"policy_objective": self.gain, "kl_divergence_loss": self.kl, "value_loss": self.critic.loss}
        figures |= {"is_line_search_success": float(self.accepted), "learning_rate": self.lr}
        return self.rollout.metrics() | {f"train/{name}": value for name, value in figures.items()}


if __name__ == "__main__":
    main(TRPO)
