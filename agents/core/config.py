"""The settings that every agent has."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta

from envs.preprocessing import PIXEL_SIZE, PixelSize, StackSize
from envs.task import Task
from runkit.config import RunConfig
from runkit.settings import Count, Finite, Fraction, Natural

EnvCount = Annotated[int, Meta(ge=1, le=65_536)]
EpisodeCount = Annotated[int, Meta(ge=1, le=1_000_000)]


@dataclass(frozen=True, kw_only=True)
class AgentConfig(RunConfig):
    env: str | None = None  # A Gymnasium id, module:Id or module:EnvClass. `python -m envs` lists the ids.
    env_kwargs: dict[str, Any] = field(default_factory=dict)  # The environment's arguments: '{"g": 9.81}'.
    pixels: bool = False  # Observe the environment's rendering, as RGB bytes.
    pixel_size: PixelSize = PIXEL_SIZE  # The side of that image.
    frame_stack: StackSize = 1  # Observe this many of the latest observations at once. With --atari, 4.
    atari: bool = False  # Standard Atari preprocessing. It is on for an ALE game, unless you pass --no-atari.
    native: bool = True  # Use the task's compiled twin where it has one.
    num_envs: EnvCount = 8  # Environments stepped side by side.
    workers: Annotated[int, Meta(ge=0, le=1024)] = 0  # Processes that share the environments, if those are slow.
    steps: Count = 500_000  # The budget in environment steps, rounded up to whole iterations.
    gamma: Fraction = 0.99  # The discount.
    stop_at: Finite | None = None  # Stop once an evaluation's mean return reaches this.
    eval_every: Natural | None = None  # Steps between evaluations; 0: only at the end. Default: up to 20 a run.
    eval_episodes: EpisodeCount | None = None  # Default: 100 on a compiled twin; otherwise 20, and 8 to 100 at last.
    eval_max_steps: Count | None = None  # Cut evaluation episodes here. Default: the task's limit, or 10,000.
    checkpoint_every: Natural | None = None  # Steps between checkpoints. Default: every 20 seconds.
    render: bool = False  # Show an episode after each evaluation.

    @classmethod
    def resolve(cls, given: dict[str, Any]) -> dict[str, Any]:
        """What was given, with any setting that stands for several spelt out."""
        return given

    @classmethod
    def suited_to(cls, task: Task) -> dict[str, Any]:
        """Defaults that follow from the task alike for every agent with these settings."""
        return {}
