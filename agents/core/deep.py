"""What agents with a neural policy share: their settings, and a policy on the hardware that suits it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from msgspec import Meta

from agents.core.config import AgentConfig
from agents.core.neural import Architecture, NeuralPolicy
from agents.core.policy import Policy
from envs.task import Task
from runkit.hardware import Hardware, seeded
from runkit.schedules import Schedule
from runkit.seeds import derive_seed
from runkit.settings import NonNegative, Positive
from supervised.nets.mlp import Activation, Width

Network = TypeVar("Network", bound=NeuralPolicy)

SHORTEST_ROLLOUT = 32  # steps, to which more environments may shorten it


@dataclass(frozen=True, kw_only=True)
class DeepConfig(AgentConfig):
    hidden: tuple[Width, ...] = (64, 64)  # The layers of each network.
    activation: Activation = "tanh"  # Between those layers.
    normalize_obs: bool = True  # Standardise vector observations by their running mean and variance.
    normalize_reward: bool = True  # Scale rewards so that returns are near 1 in size. Scores are never scaled.
    lr: Positive = 1e-3  # Adam's learning rate at the start.
    lr_schedule: Schedule = "linear"  # linear and cosine fall to 0 over the budget.
    max_grad_norm: NonNegative = 0.5  # Longer gradients are shortened to this; 0: never.
    compile: bool = True  # Run small networks as machine code. Turn it off to step through a loss in a debugger.


@dataclass(frozen=True, kw_only=True)
class PolicyGradientConfig(DeepConfig):
    log_std_init: Annotated[float, Meta(ge=-20, le=5)] = 0.0  # Log of actions' noise, in half-ranges. A Box: -0.5.
    entropy_weight: NonNegative = 0.0  # The bonus for staying undecided. Discrete actions get some.


def has_images(task: Task) -> bool:
    return any(part.kind == "image" for part in task.observations.parts)


def with_rollout_size_kept(chosen: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Another number of environments changes the rollout's length, unless that would leave too little to look ahead."""
    if "num_envs" not in given:
        return chosen
    length = chosen["rollout_steps"] * chosen["num_envs"] // given["num_envs"]
    return chosen | {"rollout_steps": max(length, SHORTEST_ROLLOUT)}


def make_policy(task: Task, config: PolicyGradientConfig, batch_size: int) -> tuple[Policy, Hardware]:
    architecture = Architecture(config.hidden, config.activation, config.normalize_obs)
    return placed(
        lambda: Policy(task.observations, task.actions, architecture, config.log_std_init), config, batch_size
    )


def placed(make: Callable[[], Network], config: DeepConfig, batch_size: int) -> tuple[Network, Hardware]:
    """A new network, seeded, on the hardware that suits batches of this size."""
    with seeded(derive_seed(config.seed, "weights")):
        policy = make()
    hardware = Hardware.choose(policy, batch_size, config.device, config.threads, config.compile)
    return policy.to(hardware.device), hardware
