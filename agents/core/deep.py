"""What agents with a neural policy share: their settings, and a policy on the hardware that suits it."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta
from torch import nn

from agents.core.config import AgentConfig
from agents.core.encoders import PCA, PRETRAINED
from agents.core.neural import Architecture, HiddenNorm, MemorySize, NeuralPolicy, Span
from agents.core.policy import Policy
from agents.core.reuse import copy_encoder, with_encoder_resolved
from envs.task import Task
from runkit.errors import UserError
from runkit.hardware import Hardware, seeded
from runkit.schedules import Schedule
from runkit.seeds import derive_seed
from runkit.settings import NonNegative, Positive
from supervised.nets.layers import Activation, Width
from supervised.nets.memory import MemoryKind

SHORTEST_ROLLOUT = 32  # steps, to which more environments may shorten it
ATARI = {"steps": 10_000_000, "hidden": (), "clip_reward": True}  # the usual budget, network and rewards
CHEAPER_WITHOUT_GRADIENTS = 4  # roughly, in memory: a pass then keeps only a layer or two


@dataclass(frozen=True, kw_only=True)
class DeepConfig(AgentConfig):
    hidden: tuple[Width, ...] = (64, 64)  # The layers of each network.
    activation: Activation = "tanh"  # Between those layers.
    norm: HiddenNorm = "none"  # Before each of those activations.
    encoder: str = "auto"  # auto, mlp, cnn, dcgan, lenet, alexnet, vgg, resnet or vit; or an agent's or a model's run.
    encoder_kwargs: dict[str, Any] = field(default_factory=dict)  # The named network's options: '{"pool": "mean"}'.
    encoder_run: str | None = None  # Set by --encoder RUN: where the encoder's first weights came from.
    encoder_statistics: bool = False  # Set by --encoder RUN: an agent's run brought its features' statistics.
    freeze_encoder: bool = False  # Train only what comes after the encoder.
    memory: MemoryKind = "none"  # Between the encoder and the layers, for tasks that hide part of their state.
    memory_size: MemorySize = 64  # Its width, a multiple of 16.
    memory_window: Span = 32  # The earlier steps that a transformer can see.
    sequence_length: Span = 32  # With a memory: consecutive steps that a gradient passes through.
    normalize_obs: bool = True  # Standardise vector observations by their running mean and variance.
    normalize_reward: bool = True  # Scale rewards so that returns are near 1 in size. Scores are never scaled.
    clip_reward: bool = False  # Learn from the sign of each reward. On for Atari.
    lr: Positive = 1e-3  # Adam's learning rate at the start.
    lr_schedule: Schedule = "linear"  # linear and cosine fall to 0 over the budget.
    max_grad_norm: NonNegative = 0.5  # Longer gradients are shortened to this; 0: never.
    compile: bool = True  # Run small networks as machine code. Turn it off to step through a loss in a debugger.
    mixed_precision: bool = False  # Train large encoders in bfloat16 where the hardware has it. On, except in TRPO.

    @classmethod
    def resolve(cls, given: dict[str, Any]) -> dict[str, Any]:
        return with_encoder_resolved(given) if "encoder" in given else given

    @classmethod
    def suited_to(cls, task: Task) -> dict[str, Any]:
        return {"mixed_precision": True} | (ATARI if task.preprocessing.atari else {})

    def architecture(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(Architecture)}


@dataclass(frozen=True, kw_only=True)
class PolicyGradientConfig(DeepConfig):
    log_std_init: Annotated[float, Meta(ge=-20, le=5)] = 0.0  # Log of actions' noise, in half-ranges. A Box: -0.5.
    entropy_weight: NonNegative = 0.0  # The bonus for staying undecided. Discrete actions get some.


def has_images(task: Task, given: dict[str, Any] | None = None) -> bool:
    """To learn from: behind an image model's frozen encoder, an agent learns from vectors."""
    hidden = given and given.get("encoder") == PRETRAINED and given.get("freeze_encoder")
    return not hidden and any(part.kind == "image" for part in task.observations.parts)


def has_memory(*settings: dict[str, Any]) -> bool:
    """The last that says decides."""
    return next((each["memory"] for each in reversed(settings) if "memory" in each), "none") != "none"


def with_rollout_size_kept(chosen: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Another number of environments changes the rollout's length, unless that would leave too little to look ahead."""
    if "num_envs" in given:
        length = chosen["rollout_steps"] * chosen["num_envs"] // given["num_envs"]
        chosen = chosen | {"rollout_steps": max(length, SHORTEST_ROLLOUT)}
    return with_room_for_sequences(chosen, given)


def with_room_for_sequences(chosen: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A sequence lies within a rollout, so whichever length was not given follows the other."""
    if not has_memory(chosen, given):
        return chosen
    rollout = (chosen | given)["rollout_steps"]
    if "sequence_length" not in given:
        return chosen | {"sequence_length": min(chosen.get("sequence_length", DeepConfig.sequence_length), rollout)}
    if "rollout_steps" in given and given["sequence_length"] > rollout:
        raise UserError(f"A sequence lies within a rollout, so --sequence-length cannot pass {rollout} steps.")
    return chosen | {"rollout_steps": max(rollout, given["sequence_length"])}


def make_policy(
    task: Task, config: PolicyGradientConfig, batch_size: int, own: Any = None, in_chunks: bool = False
) -> tuple[Policy, Hardware]:
    shape = Architecture(**config.architecture())
    make = partial(Policy, task.observations, task.actions, shape, own, config.log_std_init)
    return placed(make, config, batch_size, in_chunks)


def placed[Network: NeuralPolicy](
    make: Callable[[], Network], config: DeepConfig, batch_size: int, in_chunks: bool = False
) -> tuple[Network, Hardware]:
    """A new network, seeded, on the hardware that suits batches of this size, which must fit unless `in_chunks`."""
    with seeded(derive_seed(config.seed, "weights")):
        policy = make()
    if config.encoder_run and not config.resume:
        copy_encoder(Path(config.encoder_run), policy)
    policy.row_bytes = policy.activation_bytes()
    if config.freeze_encoder:
        brought = config.encoder not in (PCA, PRETRAINED) or config.encoder_statistics  # only an agent has any
        policy.encoder.freeze(statistics=config.encoder_run is not None and brought)
    flags = config.device, config.threads, config.compile, config.mixed_precision
    hardware = Hardware.choose(policy, batch_size, *flags)
    if policy.encoder.perceives:  # what is left to train is small, and may be compiled
        rest = nn.ModuleList(part for part in policy.children() if part is not policy.encoder)
        hardware = replace(
            Hardware.choose(rest, batch_size, hardware.device.type, *flags[1:]), threads=hardware.threads
        )
        policy.row_bytes = 0
    row_bytes, free = (
        policy.row_bytes // (CHEAPER_WITHOUT_GRADIENTS if config.freeze_encoder else 1),
        hardware.free_bytes(),
    )
    if row_bytes * batch_size > free and not in_chunks:
        raise UserError(
            f"An update on {batch_size:,} steps would take {row_bytes * batch_size / 2**30:,.1f} GiB with this "
            f"encoder, and {free / 2**30:,.1f} GiB are free. Lower --batch-size (for the actor-critic, --num-envs) to "
            f"about {max(free // 3 // row_bytes, 1):,} steps, or use smaller images or a smaller encoder."
        )
    return policy.to(hardware.device), hardware
