"""Imitate with GAIL: a discriminator tells the teacher's steps from the policy's, and PPO is paid for fooling it.

The policy stands where a GAN's generator would, and its reward is -log(1 - D(s, a)) (Ho and Ermon, 2016). That is
always positive, so by itself it would pay for staying alive, whatever the teacher does. As in Kostrikov et al. (2019),
an ending is therefore no escape from the discriminator: the last step is judged as one that repeats for ever.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
import tyro
from msgspec import Meta
from numpy import ndarray
from torch import Tensor, nn

from agents import check_not_shadowed
from agents.core.collector import rows_of
from agents.core.deep import make_policy
from agents.core.inputs import Inputs
from agents.core.policy import Policy
from agents.core.rollout import Rollout
from agents.imitation.demonstrations import Demonstrations
from agents.imitation.imitator import ImitationConfig, Imitator
from agents.imitation.points import point_of
from agents.ppo import LOSSES, PPO, PPOConfig
from envs.task import Task
from runkit.capture import in_chunks
from runkit.descent import Descent
from runkit.errors import UserError
from runkit.hardware import seeded
from runkit.logs import Row
from runkit.seeds import derive_seed
from runkit.settings import Count, Positive
from runkit.storage import State
from supervised.nets.layers import Width
from supervised.nets.mlp import MLP

check_not_shadowed("generative", error=UserError)
from generative.adversarial import discriminator_loss  # noqa: E402


@dataclass(frozen=True, kw_only=True)
class GAILConfig(ImitationConfig, PPOConfig):
    gamma: Annotated[float, Meta(ge=0, lt=1)] = 0.95  # The discount.
    discriminator_hidden: tuple[Width, ...] = (64, 64)  # Its layers, after an encoder like the policy's.
    discriminator_lr: Positive = 1e-3  # Its learning rate, which is constant.
    discriminator_updates: Count = 8  # Its minibatches after each rollout.
    clip_reward: Annotated[bool, tyro.conf.Suppress] = False  # every reward has the same sign


def imitation_reward(logit: ndarray, terminated: ndarray, gamma: float) -> ndarray:
    """-log(1 - D), and for an ending the discounted sum of that for ever."""
    return np.logaddexp(0, logit) / np.where(terminated, 1 - gamma, 1)


class Discriminator(nn.Module):
    """The logit that a step is the teacher's, from its action, whether it ended the episode, and its observation."""

    def __init__(self, policy: Policy, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.encoder, self.head = copy.deepcopy(policy.encoder), copy.deepcopy(policy.head).requires_grad_(False)
        self.layers = MLP(self.encoder.size + self.head.size + 1, hidden, 1, "tanh")

    def forward(self, action: Tensor, terminated: Tensor, *obs: Tensor) -> Tensor:
        seen = self.encoder(obs), point_of(self.head, action), terminated.float()[:, None]
        return self.layers(torch.cat(seen, 1)).squeeze(-1)


class JudgedRollout(Rollout):
    """The environment's rewards go to the log, and those of `judge` take their place before anything learns."""

    judge: Callable[[], ndarray]

    def tally(self, steps: int, gamma: float) -> float:
        if not steps:
            return super().tally(steps, gamma)
        ended = self.terminated | self.truncated
        self.episodes.tally(self.rewards, ended, self.real)
        self.rewards[:] = self.judge().reshape(self.rewards.shape) * self.real
        self._set_scale(scale := self.scale.update(self.rewards, ended, gamma) if self.scale else 1.0)
        return scale


class GAIL(Imitator, PPO):
    name, method = Imitator.name, "gail"
    config_class = GAILConfig
    saved = (*PPO.saved, "discriminator_adam")  # type: ignore[assignment]
    config: GAILConfig
    policy: Policy

    def build(self) -> None:
        config = self.config
        self.demos = Demonstrations(self.recording, self.task)
        self.policy, hardware = make_policy(self.task, config, config.batch_size, self.own_encoder)
        with seeded(derive_seed(config.seed, "discriminator")):
            self.discriminator = Discriminator(self.policy, config.discriminator_hidden).to(hardware.device)
        self.discriminator_adam = Descent(self.discriminator, config.max_grad_norm, hardware)
        with hardware.active():
            self.demos.perceive(self.policy.encoder, hardware)
            self.demos.standardise(self.discriminator.encoder, hardware.device)

        self.hardware, self.adam = hardware, Descent(self.policy, config.max_grad_norm, hardware)
        self.rollout = rollout = JudgedRollout(self.envs, self.policy, hardware, config, config.rollout_steps)
        rollout.judge, self.batch_size = self.judge, rollout.whole_sequences(config.batch_size)
        self.beta, self.totals = config.kl_weight, torch.zeros(len(LOSSES) + 1, device=hardware.device)
        self.captured_update = hardware.capture(self.update, np.zeros(self.batch_size, int), 0.0, 0.0, 0.0)

        example = self.taught(np.zeros(self.batch_size, int))
        self.captured_discriminate = hardware.capture(self.discriminate, 0.0, *example, *example)
        self.captured_logits = hardware.capture(torch.no_grad()(lambda *steps: (self.discriminator(*steps),)), *example)

    def taught(self, rows: ndarray) -> Inputs:
        return self.demos.actions.take(rows, 0), self.demos.terminated[rows], *self.demos.observations(rows)

    def played(self) -> Inputs:
        """The rollout's steps. Actions are as the environment took them, or their bounds would give the policy away."""
        rollout, layout = self.rollout, self.task.actions
        actions = rollout.actions if layout.sizes else rollout.actions.clip(layout.low, layout.high).astype(np.float32)
        obs = (part[:-1] for part in self.policy.split(rollout.inputs)[0])
        return tuple(map(rows_of, (actions, rollout.terminated, *obs)))

    def judge(self) -> ndarray:
        """Teach the discriminator the new rollout, and give each of its steps a reward."""
        config, rng, played = self.config, self.rollout.rng, self.played()
        real, shape = np.flatnonzero(self.rollout.real), (config.discriminator_updates, self.batch_size)
        for theirs, ours in zip(rng.integers(self.demos.size, size=shape), rng.choice(real, shape), strict=True):
            fake = (part.take(ours, 0) for part in played)
            loss, accuracy = self.captured_discriminate(config.discriminator_lr, *self.taught(theirs), *fake)
        self.verdict = {"discriminator_loss": float(loss), "discriminator_accuracy": float(accuracy)}
        self.discriminator_adam.check_finite(self.steps)
        (logits,) = in_chunks(self.captured_logits, self.batch_size, played)
        self.verdict["imitation_reward"] = float(np.logaddexp(0, logits[real]).mean())
        return imitation_reward(logits, played[1], config.gamma)

    def discriminate(self, lr: Tensor, *steps: Tensor) -> tuple[Tensor, Tensor]:
        """One gradient step, on the teacher's steps and then as many of the policy's."""
        real, fake = self.discriminator(*steps[: len(steps) // 2]), self.discriminator(*steps[len(steps) // 2 :])
        loss = discriminator_loss(real, fake)
        self.discriminator_adam.step(loss, lr)
        return loss.detach(), ((real > 0).float().mean() + (fake < 0).float().mean()) / 2

    @classmethod
    def defaults(cls, task: Task, preset: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        if given.get("clip_reward"):
            raise UserError("GAIL's rewards are all positive, so clip_reward would leave nothing to learn from.")
        return super().defaults(task, preset, given) | {"clip_reward": False}

    def metrics(self) -> Row:
        return super().metrics() | {f"train/{name}": value for name, value in self.verdict.items()}

    def state_dict(self) -> State:
        weights = {name: each.numpy(force=True).copy() for name, each in self.discriminator.state_dict().items()}
        return super().state_dict() | {"discriminator": weights}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        weights = state["discriminator"]
        self.discriminator.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
