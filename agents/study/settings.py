"""Stable-Baselines3's hyperparameters: its defaults, the zoo's, or our own translated.

Each is a flat dict under SB3's names. `algo` is the name of our agent, which `counterpart_of` pairs with one of SB3's;
`remembers` says that ours has a memory.
"""

import math
import re
import tomllib
from dataclasses import asdict
from pathlib import Path
from typing import Any

from agents.study.counterparts import RECURRENT_PPO, TABULAR, Settings, counterpart_of
from agents.study.translation import Translation
from envs.task import Task

ZOO = Path(__file__).with_name("zoo.toml")
ATARI = "atari"  # the zoo's one entry for every game


def default_settings(task: Task, algo: str = "ppo", remembers: bool = False) -> Settings:
    layers: Settings = {"net_arch": []} if Translation(task).policy == "CnnPolicy" else {}  # SB3's default after a CNN
    clipping = {"clip_reward": True} if task.preprocessing.atari else {}  # as SB3's own AtariWrapper does
    return counterpart_of(algo, remembers).defaults | layers | clipping


def zoo_settings(task: Task, algo: str = "ppo", steps: int | None = None, remembers: bool = False) -> Settings:
    """What rl-baselines3-zoo gives for the task, or SB3's defaults where it gives nothing.

    DQN's exploration is a share of the budget. With more `steps` than the zoo's it keeps the length it was tuned to.
    """
    entry = _zoo_entry(zoo_name(task, algo, remembers), algo)[1]
    settings = default_settings(task, algo, remembers)
    settings |= {name: value for name, value in entry.items() if name != "budget"}
    if "exploration_fraction" in entry and steps and steps > entry["budget"]:
        settings["exploration_fraction"] *= entry["budget"] / steps
    return settings


def zoo_name(task: Task, algo: str = "ppo", remembers: bool = False) -> str | None:
    """What to look up in the zoo. Its settings for a task are not for that task's pixels, nor for RecurrentPPO."""
    if task.preprocessing.pixels or counterpart_of(algo, remembers) is RECURRENT_PPO:
        return None
    return ATARI if task.preprocessing.atari else task.id


def zoo_budget(name: str | None, algo: str = "ppo") -> int | None:
    return _zoo_entry(name, algo)[1].get("budget")


def zoo_notes(task: Task, steps: int, algo: str = "ppo", remembers: bool = False) -> list[str]:
    """`steps` is SB3's budget."""
    name, entry = _zoo_entry(zoo_name(task, algo, remembers), algo)
    if not entry:
        theirs, where = (
            counterpart_of(algo, remembers).name,
            task.name + " from pixels" * bool(task.preprocessing.pixels),
        )
        return [f"Palaestra carries no zoo settings for {theirs} on {where}, so SB3 runs with its defaults, untuned."]
    notes = []
    if name == ATARI:
        notes.append(
            "The zoo's Atari settings were tuned with a wrapper that ends an episode at each lost life and presses "
            "FIRE to start one. Here both sides play whole games."
        )
    elif name != task.id:
        notes.append(f"SB3 has the zoo's settings for {name}, another version of this task.")
    elif task.preprocessing.describe():
        notes.append("The zoo's settings were tuned for single observations, not stacks.")
    if entry["budget"] != steps:
        note = f"The zoo trains for {entry['budget']:,} steps; here SB3 has {steps:,}."
        if "exploration_fraction" in entry:
            tuned = round(entry["exploration_fraction"] * entry["budget"])
            here = round(entry["exploration_fraction"] * min(steps, entry["budget"]))
            note += f" Its exploration falls over {here:,} steps, "
            note += "as in the zoo." if here == tuned else f"not the zoo's {tuned:,}."
        if "linear" in entry.values():
            note += " Its schedules fall to 0 over that budget."
        notes.append(note)
    return notes


def matched_settings(task: Task, ours: Any, algo: str = "ppo") -> Settings:
    """Our agent's resolved config, as nearly as SB3 can take it."""
    remembers = has_memory(ours)
    settings = default_settings(task, algo, remembers)
    settings |= {theirs: getattr(ours, name) for theirs, name in counterpart_of(algo, remembers).our_names.items()}
    if (clips := getattr(ours, "clip_reward", False)) or "clip_reward" in settings:
        settings["clip_reward"] = clips
    if "shared_lstm" in settings:
        settings |= {"shared_lstm": True, "enable_critic_lstm": False}
    settings["net_arch"] = list(settings["net_arch"])
    if algo in ("ppo", "trpo"):
        settings["batch_size"] = min(ours.batch_size, ours.num_envs * ours.rollout_steps)
    if algo == "dqn" and len(task.observations.parts) > 1:
        settings["n_steps"] = 1
    if _cannot_scale_rewards(task, algo):
        settings["norm_reward"] = False
    if "use_rms_prop" in settings:
        settings["use_rms_prop"] = False
    if settings.get("max_grad_norm") == 0:
        settings["max_grad_norm"] = 1e30  # to SB3, 0 would mean no gradient at all
    if "log_std_init" in settings and not task.actions.sizes:  # ours is in half-ranges, SB3's in the action's units
        radii = _action_scale(task)[1]
        settings["log_std_init"] += sum(map(math.log, radii)) / len(radii)
    return settings


def unmatched(task: Task, ours: Any, algo: str = "ppo") -> list[str]:
    """What still differs under `matched_settings`, for this task and these settings."""
    if algo in TABULAR:
        return ["A table and a network share only the discount, so SB3 has its defaults for the rest, untuned."]
    has, kinds = asdict(ours).get, {part.kind for part in task.observations.parts}
    size = ours.num_envs * has("rollout_steps", 0)
    minibatches = algo in ("ppo", "trpo") and ours.batch_size < size
    centres, radii = ([], []) if task.actions.sizes else _action_scale(task)
    differences = {
        "Palaestra standardises advantages over the rollout; SB3 does so in each minibatch.": (
            algo == "ppo" and minibatches and ours.normalize_advantage
        ),
        "Palaestra tops up an epoch's uneven last minibatch; SB3 leaves it short.": (
            minibatches and size % ours.batch_size
        ),
        "Palaestra divides rewards by the root mean square of the discounted return; SB3 divides by its standard "
        "deviation and clips at 10.": ours.normalize_reward and not _cannot_scale_rewards(task, algo),
        "Palaestra scales rewards; SB3's DQN fails if it does so on a Discrete observation.": (
            ours.normalize_reward and _cannot_scale_rewards(task, algo)
        ),
        "Palaestra's observation statistics change once a rollout; SB3's change at every step.": (
            ours.normalize_obs and "vector" in kinds
        ),
        "Palaestra's mean action is in half-ranges around the centre of the bounds; SB3's is in the action's units "
        "around 0. Its log_std_init is shifted to give the same noise.": any(centres) or set(radii) - {1},
        "The action's ranges differ, and SB3 takes one log_std_init: it gets the mean over the dimensions.": (
            len(set(radii)) > 1
        ),
        "Palaestra's schedules read the progress before a rollout; SB3's read it after.": (
            ours.lr_schedule != "constant" or (has("objective") == "clip" and ours.clip_schedule != "constant")
        ),
        "Palaestra charges for the KL divergence; SB3 has only the clipped objective.": has("objective") == "penalty",
        "Palaestra minimises the squared TD error; SB3 minimises the Huber loss.": algo == "dqn",
        "Palaestra uses double Q-learning, which SB3 lacks.": has("double"),
        "Palaestra uses a dueling network, which SB3 lacks.": has("dueling"),
        "Palaestra uses prioritised replay, which SB3 lacks.": has("prioritised"),
        "Palaestra uses n-step returns, which SB3 lacks for observations in several parts.": (
            has("n_step", 1) > 1 and len(task.observations.parts) > 1
        ),
        "Palaestra learns from whole episodes; A2C bootstraps from its critic every 5 steps.": algo == "reinforce",
        "Palaestra estimates the curvature on a sample of the rollout; SB3 uses all of it.": (
            0 < (has("fisher_rows") or 0) < size
        ),
        "Palaestra has an entropy bonus, which SB3's TRPO lacks.": algo == "trpo" and ours.entropy_weight,
        "Palaestra clips the critic's gradient; SB3's TRPO does not.": algo == "trpo" and ours.max_grad_norm,
        "Each side encodes images in its own way.": "image" in kinds,
        f"Palaestra's layers have {has('norm')} normalisation, which SB3's lack.": has("norm") != "none",
        "Palaestra's critic trains the memory too; RecurrentPPO's only reads it.": algo == "ppo" and has_memory(ours),
        f"Palaestra learns from sequences of {has('sequence_length')} steps; RecurrentPPO's run to the end of an "
        "episode or of a minibatch.": algo == "ppo" and has_memory(ours),
    }
    return [text for text, applies in differences.items() if applies]


def network_notes(task: Task, ours: Any, algo: str = "ppo") -> list[str]:
    """What our network has that SB3's cannot be given, whether the settings are tuned or matched."""
    if algo in TABULAR:
        return []
    has_images = any(part.kind == "image" for part in task.observations.parts)
    differences = {
        f"Palaestra's encoder is {ours.encoder}; SB3 has its default.": ours.encoder != "auto",
        f"Palaestra's encoder starts from that of {ours.encoder_run}, whose training is not counted.": ours.encoder_run,
        "Palaestra's encoder is frozen; SB3 trains all of its network.": ours.freeze_encoder,
        f"Palaestra's memory is {ours.memory}; RecurrentPPO's is an LSTM.": (
            algo == "ppo" and ours.memory not in ("none", "lstm")
        ),
        f"Palaestra has a memory ({ours.memory}); SB3's {counterpart_of(algo, True).name} can have none.": (
            algo != "ppo" and has_memory(ours)
        ),
        "Palaestra trains a large encoder in bfloat16 where the processor has it; SB3 uses float32.": (
            ours.mixed_precision and has_images
        ),
    }
    return [text for text, applies in differences.items() if applies]


def has_memory(ours: Any) -> bool:
    return getattr(ours, "memory", "none") != "none"


def _cannot_scale_rewards(task: Task, algo: str) -> bool:
    return algo == "dqn" and Translation(task).observation_space.shape == ()


def _zoo_entry(wanted: str | None, algo: str) -> tuple[str, Settings]:
    """Versions are ignored: the zoo's MuJoCo settings are for v2 and v4, and Gymnasium has moved on to v5."""
    entries = tomllib.loads(ZOO.read_text(encoding="utf-8"))[counterpart_of(algo, False).name.lower()]
    family = re.sub(r"-v\d+$", "", wanted or "")
    return next(((name, entry) for name, entry in entries.items() if name.split("-v")[0] == family), ("", {}))


def _action_scale(task: Task) -> tuple[list[float], list[float]]:
    from agents.core.heads import GaussianHead

    head = GaussianHead(task.actions, 0.0)
    return head.centre.tolist(), head.radius.tolist()
