"""The flags with which `watch` and `evaluate` name a run, and the policy and task that those stand for."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import tyro

from agents.core.acting import BasePolicy
from agents.core.loading import load_policy, load_task
from envs.task import Task
from runkit import runs
from runkit.settings import Natural


@dataclass(frozen=True, kw_only=True)
class RunFlags:
    # A run folder. Default: the latest under ./runs.
    run: Annotated[str | None, tyro.conf.Positional, tyro.conf.arg(metavar="[RUN]")] = None
    seed: Natural = 0  # Chooses the episodes. Whatever it is, they are not those of training.
    stochastic: bool = False  # Draw each action from the policy, instead of taking the likeliest.
    env: str | None = None  # Another environment with the same spaces: an id, module:Id or module:EnvClass.
    env_kwargs: dict[str, Any] = field(default_factory=dict)  # Arguments to change or add: '{"g": 9.81}'.


def find_run(flags: RunFlags) -> Path:
    folder = runs.latest_run() if flags.run is None else Path(flags.run).expanduser()
    if flags.run is None:
        print(f"Using the latest run, {folder}", file=sys.stderr)
    return folder


def open_run(flags: RunFlags, native: bool = False) -> tuple[Path, BasePolicy, Task]:
    folder = find_run(flags)
    settings = runs.read_config(folder)["settings"]
    stored = settings.get("env_kwargs") if flags.env in (None, settings.get("env")) else None
    task = load_task(folder, flags.env, (stored if isinstance(stored, dict) else {}) | flags.env_kwargs, native)
    policy = load_policy(folder)
    task.check_fits(policy.observations, policy.actions)
    return folder, policy, task
