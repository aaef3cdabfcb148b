"""The terms of a comparison: all that decides a trial but its side and its seed, resolved and checked beforehand."""

import importlib
import json
import math
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any, Literal

from agents.core.evaluation import episode_cap
from agents.study.settings import Settings, matched_settings, unmatched, zoo_notes, zoo_settings
from agents.study.translation import Translation
from envs.task import Task
from runkit.errors import UserError

EVALUATIONS, EPISODES = 25, 20  # unless the user says otherwise
# What a comparison decides, whatever a settings file says.
FIXED = {"device": "cpu", "threads": 1, "workers": 0, "render": False, "stop_at": None, "checkpoint_every": 0}
PER_TRIAL = ("env", "seed", "out", "resume", "config")


@dataclass(frozen=True)
class Matchup:
    """Plain JSON values, so that it can be stored, and sent to another process or machine."""

    env: str
    env_kwargs: dict[str, Any]
    name: str
    algo: str
    settings: Literal["tuned", "matched"]
    steps: int
    eval_every: int
    eval_episodes: int
    eval_max_steps: int
    reward_threshold: float | None
    ours: Settings
    sb3: Settings
    notes: list[str]  # how the sides' conditions differ

    @property
    def title(self) -> str:
        return f"{self.algo.upper()} on {self.name}"


def agent_class(algo: str) -> Any:
    return getattr(importlib.import_module(f"agents.{algo}"), algo.upper())


def prepare(env: str, algo: str = "ppo", settings: Literal["tuned", "matched"] = "tuned", **ours: Any) -> Matchup:
    """`ours` are our agent's settings. Its steps, env_kwargs and eval_* hold for both sides."""
    from agents.study.baselines import build_model

    ours = {name: value for name, value in ours.items() if name not in PER_TRIAL} | FIXED
    with closing(agent_class(algo)(env, **ours)) as agent:
        task, config = agent.task, agent.config
    if task.entry is None:
        raise UserError(f"Other processes could not make {env}. Give an id, module:Id or module:EnvClass.")
    plain = Task(env, config.env_kwargs, native=False)
    notes = Translation(plain).notes()
    if task.native:
        notes.append(f"Palaestra trains on a compiled twin of {task.name}; --no-native gives it Gymnasium's, like SB3.")
    if settings == "matched":
        sb3, notes = matched_settings(task, config), notes + unmatched(task, config)
    else:
        sb3, notes = zoo_settings(task), notes + zoo_notes(task, config.steps)
    try:
        build_model(plain, sb3, 0).env.close()  # type: ignore[union-attr]
    except (AssertionError, NotImplementedError) as error:
        raise UserError(f"SB3 refuses this task or these settings: {error}") from None

    rollouts = config.num_envs * config.rollout_steps, sb3["n_envs"] * sb3["n_steps"]
    every = evaluation_interval(config.steps, rollouts) if config.eval_every is None else config.eval_every
    if every == 0:
        raise UserError("A comparison draws learning curves, so eval_every cannot be 0.")
    if rollouts[0] != rollouts[1]:
        notes.append(
            f"Palaestra's rollouts are {rollouts[0]:,} steps and SB3's {rollouts[1]:,}. Each side finishes its rollout "
            "and its update before an evaluation, and at the end of the budget."
        )
    shared = {
        "env_kwargs": config.env_kwargs,
        "steps": config.steps,
        "eval_every": every,
        "eval_episodes": config.eval_episodes or EPISODES,
        "eval_max_steps": episode_cap(plain, config.eval_max_steps),
    }
    own = {name: value for name, value in asdict(config).items() if name not in (*PER_TRIAL, *shared)}
    terms = {"env": env, "name": task.name, "algo": algo, "settings": settings, "ours": own, "sb3": sb3}
    terms |= shared | {"reward_threshold": task.reward_threshold, "notes": notes}
    return Matchup(**json.loads(json.dumps(terms)))


def evaluation_interval(steps: int, rollouts: tuple[int, int]) -> int:
    """A whole number of both sides' rollouts where that leaves enough points, so that their curves share steps."""
    unit = math.lcm(*rollouts)
    if unit > max(steps / 10, *rollouts):
        unit = max(rollouts)
    return unit * max(1, round(steps / EVALUATIONS / unit))
