"""The settings that agents share, and how defaults, presets, files and flags combine."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from envs.task import Task
from runkit.config import RunConfig
from runkit.errors import UserError
from runkit.settings import Count, Finite, Fraction, Natural, build

Episodes = Annotated[int, Meta(ge=1, le=1_000_000)]

PRESETS = Path(__file__).parents[1] / "presets.toml"

# What may change when a run is resumed: none of it alters the algorithm.
CHANGEABLE = (
    *("steps", "stop_at", "eval_every", "eval_episodes", "eval_max_steps", "checkpoint_every"),
    *("render", "workers", "device", "threads", "compile"),
)


@dataclass(frozen=True, kw_only=True)
class AgentConfig(RunConfig):
    env: str | None = None  # A Gymnasium id, module:Id or module:EnvClass. `python -m envs` lists the ids.
    env_kwargs: dict[str, Any] = field(default_factory=dict)  # The environment's arguments: '{"g": 9.81}'.
    native: bool = True  # Use the task's compiled twin where it has one.
    num_envs: Annotated[int, Meta(ge=1, le=65_536)] = 8  # Environments stepped side by side.
    workers: Annotated[int, Meta(ge=0, le=1024)] = 0  # Processes that share the environments, if those are slow.
    steps: Count = 500_000  # The budget in environment steps, rounded up to whole iterations.
    gamma: Fraction = 0.99  # The discount.
    stop_at: Finite | None = None  # Stop once an evaluation's mean return reaches this.
    eval_every: Natural | None = None  # Steps between evaluations; 0: only at the end. Default: up to 20 a run.
    eval_episodes: Episodes | None = None  # Default: 100 on a compiled twin; otherwise 20, and up to 100 at last.
    eval_max_steps: Count | None = None  # Cut evaluation episodes here. Default: the task's limit, or 10,000.
    checkpoint_every: Natural | None = None  # Steps between checkpoints. Default: every 20 seconds.
    render: bool = False  # Show an episode after each evaluation.


def preset(agent: str, task: Task) -> dict[str, Any]:
    return tomllib.loads(PRESETS.read_text(encoding="utf-8")).get(agent, {}).get(task.id, {})


def resumed_settings(cls: type[AgentConfig], stored: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A run's own settings, with the changes that resuming allows."""
    before, after = build(cls, stored), build(cls, stored | given)
    for name in given:
        if name not in CHANGEABLE and getattr(before, name) != getattr(after, name):
            raise UserError(
                f"A resumed run keeps its settings, and its {name} is {getattr(before, name)!r}. "
                f"Only these may change: {', '.join(CHANGEABLE)}."
            )
    return stored | given
