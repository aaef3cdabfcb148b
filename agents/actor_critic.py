"""Train with the advantage actor-critic, which over longer rollouts is A2C.

REINFORCE waits for the episode's end to learn how an action turned out. Here the critic says so after one step: the TD
error r + gamma V(s') - V(s) is the advantage A. That trades variance for the critic's bias. With --rollout-steps n, up
to n real rewards come before the critic's guess (Mnih et al., 2016).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.core.agent import Agent
from agents.core.command import main
from agents.core.config import EnvCount
from agents.core.deep import PolicyGradientConfig, has_images, has_memory, make_policy, with_room_for_sequences
from agents.core.policy import Policy
from agents.core.rollout import Rollout
from envs.task import Task
from runkit.descent import Descent
from runkit.logs import Row
from runkit.schedules import scheduled
from runkit.settings import Count, Fraction, NonNegative


@dataclass(frozen=True, kw_only=True)
class ActorCriticConfig(PolicyGradientConfig):
    num_envs: EnvCount = 16  # Environments stepped side by side.
    rollout_steps: Count = 1  # Steps in each environment between updates. 1: the advantage is the TD error.
    gae_lambda: Fraction = 1.0  # In a longer rollout, 1: n-step returns less the value; 0: still TD errors.
    value_weight: NonNegative = 0.5  # The critic's share of the loss.
    normalize_advantage: bool = False  # Standardise each rollout's advantages.


def advantage_objective(log_prob: Tensor, advantage: Tensor) -> Tensor:
    """The mean of A log pi(a | s): make an action likelier if it turned out better than the critic expected."""
    return (advantage * log_prob).mean()


LOSSES = ("policy_loss", "value_loss", "entropy_loss")


class ActorCritic(Agent[ActorCriticConfig]):
    name = "actor_critic"
    config_class = ActorCriticConfig
    saved = ("adam", "rollout")
    policy: Policy

    def build(self) -> None:
        config, size = self.config, self.config.num_envs * self.config.rollout_steps
        self.policy, hardware = make_policy(self.task, config, size, self.own_encoder)
        self.hardware, self.adam = hardware, Descent(self.policy, config.max_grad_norm, hardware)
        self.rollout = Rollout(self.envs, self.policy, hardware, config, config.rollout_steps)
        self.captured_update = hardware.capture(self.update, np.zeros(self.rollout.size, int), 0.0)
        self.losses = np.zeros(len(LOSSES))

    def step(self, progress: float) -> None:
        config = self.config
        self.steps += self.rollout.collect(config.gamma, config.gae_lambda, config.normalize_advantage)

        self.lr = scheduled(config.lr, config.lr_schedule, progress)
        for rows in self.rollout.minibatches(self.rollout.size, epochs=1):  # the whole rollout, once
            (self.losses,) = self.captured_update(rows, self.lr)
        self.adam.check_finite(self.steps)

    def update(self, rows: Tensor, lr: Tensor) -> tuple[Tensor]:
        config, batch = self.config, self.rollout.batch(rows)
        policy, value = self.policy(*batch.inputs)
        gain = advantage_objective(policy.log_prob(batch.action), batch.advantage)
        value_loss = (value - batch.target).square().mean()
        entropy = policy.entropy().mean()
        self.adam.step(-gain + config.value_weight * value_loss - config.entropy_weight * entropy, lr)
        return (torch.stack([-gain, value_loss, -entropy]).detach(),)

    @classmethod
    def defaults(cls, task: Task, preset: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        chosen: dict[str, Any] = {"lr": 2.5e-4} if has_images(task, given) else {}
        chosen |= {"entropy_weight": 0.001} if task.actions.sizes else {"log_std_init": -0.5}
        chosen |= {"rollout_steps": 32, "gae_lambda": 0.95} if has_memory(preset, given) else {}  # to learn through
        return with_room_for_sequences(chosen | preset, given)

    def restart(self) -> None:
        self.rollout.restart()

    def metrics(self) -> Row:
        figures = dict(zip(LOSSES, self.losses.tolist(), strict=True)) | {"learning_rate": self.lr}
        return self.rollout.metrics() | {f"train/{name}": value for name, value in figures.items()}


if __name__ == "__main__":
    main(ActorCritic)
