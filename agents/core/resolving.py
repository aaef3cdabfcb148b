"""From what a user gave to a task and its full settings, for a new run or a resumed one."""

import tomllib
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agents.core.config import AgentConfig
from agents.core.loading import load_task
from envs.preprocessing import Preprocessing
from envs.task import Task
from runkit.errors import UserError
from runkit.keeper import changed, stored_settings
from runkit.settings import build, read_settings

if TYPE_CHECKING:
    from agents.core.agent import Agent

PRESETS = Path(__file__).parents[1] / "presets"  # a file for each agent, with a table for each task

# What may change when a run is resumed: none of it alters the algorithm.
CHANGEABLE = (
    *("steps", "stop_at", "eval_every", "eval_episodes", "eval_max_steps", "checkpoint_every"),
    *("render", "workers", "device", "threads", "compile", "mixed_precision"),
)


def presets_of(agent: str) -> dict[str, dict[str, Any]]:
    path = PRESETS / f"{agent}.toml"
    return tomllib.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def over_file(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings, laid over those in their `config` file. Another encoder also replaces what went with the file's."""
    filed = read_settings(settings["config"]) if settings.get("config") else {}
    if "encoder" in settings and "encoder" in filed and settings["encoder"] != filed["encoder"]:
        filed = {name: value for name, value in filed.items() if not name.startswith("encoder_")}
    return filed | settings


def for_new_run[Config: AgentConfig](
    agent: type[Agent[Config]], env: Any, given: dict[str, Any]
) -> tuple[Task, Config]:
    """Later wins: the agent's defaults, the task's preset, what was given."""
    given = agent.config_class.resolve(given)
    asked = build(agent.config_class, given)
    if env is None:
        raise UserError("Name an environment, as in --env CartPole-v1. `python -m envs` lists them.")
    task = Task(env, asked.env_kwargs, native=asked.native, preprocessing=Preprocessing.asked_in(given))
    given = {name: getattr(asked, name) for name in given}
    if task.live_envs:
        given.setdefault("num_envs", task.live_envs)
    preset = presets_of(agent.name).get(task.preset_name, {})
    facts = {"env": task.entry, "env_kwargs": task.kwargs, "native": task.native} | asdict(task.preprocessing)
    defaults = agent.config_class.suited_to(task) | agent.defaults(task, preset, given)
    return task, build(agent.config_class, defaults | given | facts)


def for_resumed_run[Config: AgentConfig](
    agent: type[Agent[Config]], folder: Path, env: Any, given: dict[str, Any]
) -> tuple[Task, Config]:
    """The run's own settings, with the changes that resuming allows."""
    stored = stored_settings(folder, agent.name)
    before, spelt_out = build(agent.config_class, stored), agent.config_class.resolve(given)
    given = {name: spelt_out[name] for name in given}
    task = load_task(folder, env, given.pop("env_kwargs", None), before.native)
    if before.env is not None:
        given |= {"env": task.entry, "env_kwargs": task.kwargs}
    return task, changed(agent.config_class, stored | {"resume": folder}, given, CHANGEABLE)
