"""Fit a policy to demonstrations by gradient descent. The environment serves only to score it."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
import tyro
from numpy import ndarray
from torch import Tensor

from agents.core.deep import has_images, placed
from agents.core.inputs import Inputs
from agents.core.neural import NeuralPolicy
from agents.imitation.demonstrations import Demonstrations
from agents.imitation.imitator import ImitationConfig, Imitator
from agents.imitation.points import DemonstratedHead
from envs.task import Task
from runkit.descent import Descent
from runkit.logs import Row
from runkit.schedules import scheduled
from runkit.seeds import derive_seed
from runkit.settings import Count, Fraction, Natural, NonNegative

UPDATES, EVALUATIONS = 25, 5  # in an iteration; in a run


@dataclass(frozen=True, kw_only=True)
class OfflineConfig(ImitationConfig):
    steps: Count = 5000  # The budget in gradient updates. With images, a fifth as many.
    eval_every: Natural | None = None  # Updates between evaluations; 0: only at the end. Default: 5 a run.
    batch_size: Count = 256  # Demonstrated steps in an update.
    weight_decay: NonNegative = 0.01  # Each update shrinks the matrices by this share of the learning rate.
    # No reward is read.
    gamma: Annotated[Fraction, tyro.conf.Suppress] = 0.99
    normalize_reward: Annotated[bool, tyro.conf.Suppress] = False
    clip_reward: Annotated[bool, tyro.conf.Suppress] = False


class OfflineImitator(Imitator):
    """A method supplies its policy and its loss."""

    unit = "updates"
    saved = ("adam", "generator", "state")
    config: OfflineConfig
    policy: NeuralPolicy

    @abstractmethod
    def make_policy(self) -> NeuralPolicy: ...

    @abstractmethod
    def loss(self, features: Tensor, mask: Tensor | None, action: Tensor, *draws: Tensor) -> Tensor: ...

    def draws(self, count: int) -> tuple[ndarray, ...]:
        """The random numbers that `loss` needs for so many rows."""
        return ()

    def build(self) -> None:
        config = self.config
        self.demos = Demonstrations(self.recording, self.task)
        self.policy, hardware = placed(self.make_policy, config, config.batch_size)
        self.hardware, self.rng = hardware, np.random.default_rng(derive_seed(config.seed, "demonstrations"))
        self.adam = Descent(self.policy, config.max_grad_norm, hardware, weight_decay=config.weight_decay)
        self.policy.masked = self.envs.reset(0).mask is not None
        if isinstance(head := self.policy.head, DemonstratedHead):
            head.cover(self.demos.actions)
        with hardware.active():
            self.demos.perceive(self.policy.encoder, hardware)
            self.demos.standardise(self.policy.encoder, hardware.device)

        self.span = min(config.sequence_length, config.batch_size) if self.policy.memory else 1
        self.state = np.zeros((config.batch_size // self.span, self.policy.state_size), np.float32)
        draws, batch = self.draws(len(self.state) * self.span), self.batch()
        self.num_draws = len(draws)
        self.captured_update = hardware.capture(self.update, 0.0, *draws, *batch)

    def batch(self) -> Inputs:
        """Actions, then the policy's inputs.

        With a memory, evenly spaced readers go round the recording, each taking its state from one update to the next.
        """
        demos, count = self.demos, len(self.state)
        if self.policy.memory:
            places = np.arange(count) * demos.size // count + self.steps * self.span
            rows = (places[:, None] + np.arange(self.span)).ravel() % demos.size
        else:
            rows = self.rng.integers(demos.size, size=count)
        mask = (demos.masks[rows],) if demos.masks is not None and self.policy.masked else ()
        memory = (demos.starts[rows] == rows, self.state) if self.policy.memory else ()
        return demos.actions.take(rows, 0), *demos.observations(rows), *mask, *memory

    def step(self, progress: float) -> None:
        config, losses = self.config, []
        self.lr = scheduled(config.lr, config.lr_schedule, progress)
        for _ in range(min(UPDATES, config.steps - self.steps)):
            loss, *state = self.captured_update(self.lr, *self.draws(len(self.state) * self.span), *self.batch())
            if state:
                self.state[:] = state[0]
            losses.append(float(loss))
            self.steps += 1
        self.mean_loss = sum(losses) / len(losses)
        self.adam.check_finite(self.steps)

    def update(self, lr: Tensor, *arguments: Tensor) -> tuple[Tensor, ...]:
        draws, (action, *inputs) = arguments[: self.num_draws], arguments[self.num_draws :]
        features, mask, state = self.policy.encode(tuple(inputs))
        loss = self.loss(features, mask, action, *draws)
        self.adam.step(loss, lr)
        return loss.detach(), *map(torch.detach, state)

    @property
    def generator(self) -> Any:
        return self.rng.bit_generator.state

    @generator.setter
    def generator(self, state: Any) -> None:
        self.rng.bit_generator.state = state

    @classmethod
    def defaults(cls, task: Task, preset: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        usual = cls.config_class()
        chosen = {"steps": usual.steps, "hidden": usual.hidden, "clip_reward": False}  # even for Atari
        if has_images(task, given):
            chosen |= {"steps": usual.steps // 5, "batch_size": 64, "lr": 1e-3}
        if not task.live_envs:
            chosen["eval_every"] = max(given.get("steps", chosen["steps"]) // EVALUATIONS, 1)
        return chosen | ({} if task.native else {"eval_episodes": 20})

    def restart(self) -> None:
        """No episode is under way."""

    def metrics(self) -> Row:
        return {"train/loss": self.mean_loss, "train/learning_rate": self.lr}
