"""What agents with a neural policy share: their settings, and a policy on the hardware that suits it."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from agents.core.config import AgentConfig
from agents.core.neural import Architecture
from agents.core.policy import Policy
from envs.task import Task
from runkit.hardware import Hardware, seeded
from runkit.schedules import Schedule
from runkit.seeds import derive_seed
from runkit.settings import Count, NonNegative, Positive
from supervised.nets.mlp import Activation, Width


@dataclass(frozen=True, kw_only=True)
class DeepConfig(AgentConfig):
    hidden: tuple[Width, ...] = (64, 64)  # The layers of the actor, and of the critic.
    activation: Activation = "tanh"  # Between those layers.
    log_std_init: Annotated[float, Meta(ge=-20, le=5)] = 0.0  # Continuous actions' noise, in half-ranges, as a log.
    normalize_obs: bool = True  # Standardise vector observations by their running mean and variance.
    normalize_reward: bool = True  # Scale rewards so that returns are near 1 in size. Scores are never scaled.
    batch_size: Count = 128  # Steps in a minibatch.
    lr: Positive = 1e-3  # Adam's learning rate at the start.
    lr_schedule: Schedule = "linear"  # linear and cosine fall to 0 over the budget.
    max_grad_norm: NonNegative = 0.5  # Longer gradients are shortened to this; 0: never.
    compile: bool = True  # Run small networks as machine code. Turn it off to step through a loss in a debugger.


def has_images(task: Task) -> bool:
    return any(part.kind == "image" for part in task.observations.parts)


def make_policy(task: Task, config: DeepConfig) -> tuple[Policy, Hardware]:
    architecture = Architecture(config.hidden, config.activation, config.normalize_obs)
    with seeded(derive_seed(config.seed, "weights")):
        policy = Policy(task.observations, task.actions, architecture, config.log_std_init)
    hardware = Hardware.choose(policy, config.batch_size, config.device, config.threads, config.compile)
    return policy.to(hardware.device), hardware
