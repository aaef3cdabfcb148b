"""Stable-Baselines3's hyperparameters: the zoo's, or our own translated. Either is a flat dict under SB3's names."""

import math
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agents.study.translation import Translation
from envs.task import Task

if TYPE_CHECKING:
    from agents.ppo import PPOConfig

Settings = dict[str, Any]

ZOO = Path(__file__).with_name("zoo.toml")
# SB3's own defaults, spelt out so that a report can show them.
DEFAULTS: Settings = {
    **{"n_envs": 1, "n_steps": 2048, "batch_size": 64, "n_epochs": 10, "gamma": 0.99, "gae_lambda": 0.95},
    **{"learning_rate": 3e-4, "learning_rate_schedule": "constant", "clip_range": 0.2},
    **{"clip_range_schedule": "constant", "ent_coef": 0.0, "vf_coef": 0.5, "max_grad_norm": 0.5},
    **{"normalize_advantage": True, "norm_obs": False, "norm_reward": False},
    **{"net_arch": [64, 64], "activation_fn": "tanh", "log_std_init": 0.0},
}
# Our name for each of them.
OUR_NAMES = {
    **{"n_envs": "num_envs", "n_steps": "rollout_steps", "batch_size": "batch_size", "n_epochs": "epochs"},
    **{"gamma": "gamma", "gae_lambda": "gae_lambda", "learning_rate": "lr", "learning_rate_schedule": "lr_schedule"},
    **{"clip_range": "clip_range", "clip_range_schedule": "clip_schedule", "ent_coef": "entropy_weight"},
    **{"vf_coef": "value_weight", "max_grad_norm": "max_grad_norm", "normalize_advantage": "normalize_advantage"},
    **{"norm_obs": "normalize_obs", "norm_reward": "normalize_reward", "net_arch": "hidden"},
    **{"activation_fn": "activation", "log_std_init": "log_std_init"},
}


def zoo_settings(task: Task) -> Settings:
    """What rl-baselines3-zoo gives for the task, or SB3's defaults where it gives nothing."""
    layers: Settings = {"net_arch": []} if Translation(task).policy == "CnnPolicy" else {}  # SB3's default after a CNN
    return DEFAULTS | layers | {name: value for name, value in _zoo_entry(task)[1].items() if name != "budget"}


def zoo_notes(task: Task, steps: int) -> list[str]:
    name, entry = _zoo_entry(task)
    if not entry:
        return [f"Palaestra carries no zoo settings for {task.name}, so SB3 runs with its defaults, untuned."]
    notes = [] if name == task.id else [f"SB3 has the zoo's settings for {name}, another version of this task."]
    if entry["budget"] != steps:
        notes.append(f"The zoo trains for {entry['budget']:,} steps; here both sides have {steps:,}.")
    return notes


def matched_settings(task: Task, ours: "PPOConfig") -> Settings:
    """Our resolved hyperparameters, as nearly as SB3 can take them."""
    settings = {theirs: getattr(ours, name) for theirs, name in OUR_NAMES.items()}
    settings["net_arch"] = list(ours.hidden)
    settings["batch_size"] = min(ours.batch_size, ours.num_envs * ours.rollout_steps)
    settings["max_grad_norm"] = ours.max_grad_norm or 1e30  # to SB3, 0 would mean no gradient at all
    if not task.actions.sizes:  # our noise is in half-ranges, and SB3's in the action's own units
        radii = _action_scale(task)[1]
        settings["log_std_init"] += sum(map(math.log, radii)) / len(radii)
    return settings


def unmatched(task: Task, ours: "PPOConfig") -> list[str]:
    """What still differs under `matched_settings`, for this task and these settings."""
    size, kinds = ours.num_envs * ours.rollout_steps, {part.kind for part in task.observations.parts}
    centres, radii = ([], []) if task.actions.sizes else _action_scale(task)
    differences = {
        "Palaestra standardises advantages over the rollout; SB3 does so in each minibatch.": (
            ours.normalize_advantage and ours.batch_size < size
        ),
        "Palaestra tops up an epoch's uneven last minibatch; SB3 leaves it short.": (
            ours.batch_size < size and size % ours.batch_size
        ),
        "Palaestra divides rewards by the root mean square of the discounted return; SB3 divides by its standard "
        "deviation and clips at 10.": ours.normalize_reward,
        "Palaestra's observation statistics change once a rollout; SB3's change at every step.": (
            ours.normalize_obs and "vector" in kinds
        ),
        "Palaestra's mean action is in half-ranges around the centre of the bounds; SB3's is in the action's units "
        "around 0. Its log_std_init is shifted to give the same noise.": any(centres) or set(radii) - {1},
        "The action's ranges differ, and SB3 takes one log_std_init: it gets the mean over the dimensions.": (
            len(set(radii)) > 1
        ),
        "Palaestra's schedules read the progress before a rollout; SB3's read it after.": (
            ours.lr_schedule != "constant" or (ours.clip_schedule != "constant" and ours.objective == "clip")
        ),
        "Palaestra charges for the KL divergence; SB3 has only the clipped objective.": ours.objective == "penalty",
        "Each side encodes images in its own way.": "image" in kinds,
    }
    return [text for text, applies in differences.items() if applies]


def _zoo_entry(task: Task) -> tuple[str, Settings]:
    """Versions are ignored: the zoo's MuJoCo settings are for v2 and v4, and Gymnasium has moved on to v5."""
    entries = tomllib.loads(ZOO.read_text(encoding="utf-8"))["ppo"]
    family = (task.id or "").rpartition("-v")[0]
    return next(((name, entry) for name, entry in entries.items() if name.rpartition("-v")[0] == family), ("", {}))


def _action_scale(task: Task) -> tuple[list[float], list[float]]:
    from agents.core.heads import GaussianHead

    head = GaussianHead(task.actions, 0.0)
    return head.centre.tolist(), head.radius.tolist()
