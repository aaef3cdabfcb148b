"""Train a deep Q-network (DQN).

Q-learning, with a network in place of the table. A network's errors spread between states, so two things keep it
steady: it learns from random past steps in a replay buffer, and its targets come from a copy of itself that changes
only now and then (Mnih et al., 2015). Four later ideas are options: double, dueling, prioritised and n-step.
"""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor

from agents.core.agent import Agent
from agents.core.collector import Collector, rows_of
from agents.core.command import main
from agents.core.deep import DeepConfig, has_images, has_memory, placed
from agents.core.encoders import Encoder
from agents.core.q_policy import QArchitecture, QPolicy
from agents.core.replay import Replay
from agents.core.sequence_replay import SequenceReplay
from envs.task import Task
from runkit.descent import Descent
from runkit.errors import UserError
from runkit.hardware import seeded
from runkit.logs import Row
from runkit.schedules import crossed, ramp, scheduled
from runkit.settings import Count, Fraction, Natural, NonNegative
from runkit.storage import State

USUAL_BUFFER_BYTES = 2**31  # the default buffer is shortened to fit


@dataclass(frozen=True, kw_only=True)
class DQNConfig(DeepConfig):
    rollout_steps: Count = 4  # Steps in each environment in an iteration.
    updates: Count = 8  # Gradient steps in an iteration.
    batch_size: Annotated[int, Meta(ge=1, le=65_536)] = 64  # Steps in a minibatch.
    buffer_size: Count = 100_000  # Frames kept for replay.
    learning_starts: Natural = 1000  # Steps of random play before the first update.
    target_every: Count = 256  # Environment steps between copies of the network into its target.
    epsilon_start: Fraction = 1.0  # The share of random actions at the start.
    epsilon_end: Fraction = 0.05  # And after it has fallen.
    epsilon_fraction: Fraction = 0.2  # The share of the budget over which it falls.
    max_grad_norm: NonNegative = 10.0  # Longer gradients are shortened to this; 0: never.
    double: bool = True  # The network chooses the next action, and its target values it.
    dueling: bool = True  # Learn Q as a state's value plus each action's advantage.
    n_step: Annotated[int, Meta(ge=1, le=1000)] = 1  # Real rewards in a target. More learn faster, with a bias.
    burn_in: Annotated[int, Meta(ge=0, le=1024)] = 8  # With a memory: steps that warm it up before each sequence.
    prioritised: bool = False  # Replay a step more often the larger its error.
    priority_alpha: Fraction = 0.6  # A priority is the error to this power.
    priority_beta: Fraction = 0.4  # How much of the resulting bias is undone at the start; it rises to 1.


def td_target(reward: Tensor, discount: Tensor, later: Tensor, chooser: Tensor) -> Tensor:
    """r + gamma Q'(s', a'), where a' is the chooser's best action.

    In plain DQN the chooser is Q' itself, so this is its maximum, which favours whatever it overrates. Double DQN lets
    the learning network choose (van Hasselt et al., 2016).
    """
    return reward + discount * later.gather(-1, chooser.argmax(-1, keepdim=True)).squeeze(-1)


def matching_window(length: int, given: dict[str, Any]) -> dict[str, Any]:
    """A transformer should look no further back in play than in a replayed sequence."""
    if given.get("memory") != "transformer":
        return {}
    burn_in = max(DQNConfig.burn_in, given.get("memory_window", 0) - length + 1)
    return {"burn_in": burn_in, "memory_window": min(max(given.get("burn_in", burn_in) + length - 1, 1), 1024)}


class DQN(Agent[DQNConfig]):
    name = "dqn"
    config_class = DQNConfig
    saved = ("adam", "collector", "replay")
    policy: QPolicy

    def build(self) -> None:
        config, task, batch_size = self.config, self.task, self.config.batch_size
        shape = QArchitecture(**config.architecture(), dueling=config.dueling, epsilon=config.epsilon_end)
        make = partial(QPolicy, task.observations, task.actions, shape, self.own_encoder)
        self.policy, hardware = placed(make, config, batch_size)
        self.target = copy.deepcopy(self.policy).requires_grad_(False)
        self.hardware, self.adam = hardware, Descent(self.policy, config.max_grad_norm, hardware)
        self.collector = Collector(self.envs, self.policy, hardware, config, config.rollout_steps)
        self.normalise = self.policy.encoder.observer(hardware, [rows_of(part[:-1]) for part in self.collector.inputs])
        kind = SequenceReplay if self.policy.memory else Replay
        stack = 1 if self.policy.encoder.perceives else task.frame_stack
        self.replay = kind(self.collector, hardware, config.buffer_size, stack, config.prioritised)
        self.replay.prepare(batch_size, config.sequence_length, config.burn_in, config.n_step)
        self.captured_update, self.captured_sync = hardware.capture(self.update, 0.0), hardware.capture(self.sync)
        self.errors = np.zeros(1)

    def step(self, progress: float) -> None:
        config, collector, before = self.config, self.collector, self.steps
        falling = ramp(config.epsilon_start, config.epsilon_end, config.epsilon_fraction, progress)
        self.epsilon = falling if before >= config.learning_starts else 1.0
        noise = self.policy.noise(collector.rng, config.rollout_steps, config.num_envs, epsilon=self.epsilon)
        self.replay.add(collector.play(noise))
        self.steps += int(np.count_nonzero(collector.real))
        collector.tally(config.rollout_steps, config.gamma)
        self.normalise()

        if crossed(config.target_every, before, self.steps):
            self.captured_sync()
        self.lr = scheduled(config.lr, config.lr_schedule, progress)
        if self.steps >= config.learning_starts:
            beta = ramp(config.priority_beta, 1.0, 1.0, progress)
            for _ in range(config.updates):
                self.replay.sample(config.n_step, config.gamma, beta)
                (self.errors,) = self.captured_update(self.lr)
                if config.prioritised:  # Schaul et al. (2016). The constant leaves every step a chance.
                    self.replay.prioritise((np.abs(self.errors) + 1e-4) ** config.priority_alpha)
            self.adam.check_finite(self.steps)

    def update(self, lr: Tensor) -> tuple[Tensor]:
        """One gradient step on the latest sample's squared TD errors, which it returns."""
        inputs, action, reward, discount, weight, later, ahead = self.replay.batch()
        with torch.no_grad():
            values = self.target(*later)[ahead]
            target = td_target(reward, discount, values, self.policy(*later)[ahead] if self.config.double else values)
        error = (self.policy(*inputs).gather(-1, action).squeeze(-1) - target) / self.policy.value_scale
        error = torch.where(weight > 0, error, 0)
        self.adam.step((weight * error.square()).mean(), lr)
        return (error.detach(),)

    def sync(self) -> None:
        """The statistics of observations and rewards are copied too, so the target agrees with its source."""
        for old, new in zip(self.target.state_dict().values(), self.policy.state_dict().values(), strict=True):
            old.copy_(new)

    @classmethod
    def defaults(cls, task: Task, preset: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        if len(task.actions.sizes) != 1:
            raise UserError(
                f"DQN needs a value for each action, so it takes only a Discrete action space, and {task.name} has "
                f"{task.actions.space}. Try python -m agents.ppo, or trpo, actor_critic or reinforce."
            )
        frame = sum(part.nbytes for part in task.observations.zeros(1)) // task.frame_stack
        if has_images(task) and not has_images(task, given):  # the buffer holds a frozen encoder's features
            with seeded(0):
                frame = 4 * Encoder(task.observations, False, given["encoder"], given["encoder_kwargs"]).size
        chosen: dict[str, Any] = {"num_envs": 8, "rollout_steps": 4, "updates": 8}
        chosen["learning_starts"] = min(DQNConfig.learning_starts, given.get("steps", DQNConfig.steps) // 2)
        chosen["buffer_size"] = min(DQNConfig.buffer_size, USUAL_BUFFER_BYTES // frame)
        if has_images(task, given):
            chosen |= {"lr": 2.5e-4, "batch_size": 32, "updates": 4, "hidden": (), "target_every": 2000}
        if has_memory(preset, given):
            chosen |= {"batch_size": 256, "updates": 1, "sequence_length": 16, "target_every": 1000}
            chosen |= matching_window(given.get("sequence_length", 16), given)
        chosen |= preset
        # However the steps of an iteration are changed, each is replayed as often.
        steps = [(source["num_envs"] * source["rollout_steps"]) for source in (chosen, chosen | given)]
        return chosen | {"updates": max(round(chosen["updates"] * steps[1] / steps[0]), 1)}

    def restart(self) -> None:
        self.collector.restart()
        self.replay.break_off()

    def metrics(self) -> Row:
        figures = {"rollout/exploration_rate": self.epsilon, "train/learning_rate": self.lr}
        if self.steps >= self.config.learning_starts:
            figures["train/loss"] = float(np.square(self.errors).mean())
        return self.collector.metrics() | figures

    def state_dict(self) -> State:
        return super().state_dict() | {"target": self.target.snapshot()}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.target.restore(state["target"])


if __name__ == "__main__":
    main(DQN)
