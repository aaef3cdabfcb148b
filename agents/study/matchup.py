"""The terms of a comparison: all that decides a trial but its side and its seed, resolved and checked beforehand."""

import json
import math
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any, Literal

from agents.core.catalogue import agent_class, title_of
from agents.core.evaluation import episode_cap
from agents.study.counterparts import PLANNER, TABULAR, Counterpart, Settings, counterpart_with
from agents.study.settings import (
    has_memory,
    matched_settings,
    network_notes,
    unmatched,
    zoo_budget,
    zoo_name,
    zoo_notes,
    zoo_settings,
)
from agents.study.translation import Translation
from envs.preprocessing import Preprocessing
from envs.task import Task
from runkit.errors import UserError

Side = Literal["palaestra", "sb3"]
SIDES: dict[Side, str] = {"palaestra": "Palaestra", "sb3": "SB3"}

EVALUATIONS, EPISODES = 25, 20  # unless the user says otherwise
STAND_IN_STEPS = 100_000  # DQN's most against a table where the zoo gives none: a table's millions would take it hours
# What a comparison decides, whatever a settings file says.
FIXED = {"device": "cpu", "threads": 1, "workers": 0, "render": False, "stop_at": None, "checkpoint_every": 0}
PER_TRIAL = ("env", "seed", "out", "resume", "config")
SHARED = ("env_kwargs", "steps", "eval_every", "eval_episodes", "eval_max_steps")  # kept in a Matchup's own fields


@dataclass(frozen=True, kw_only=True)
class Matchup:
    """Plain JSON values, so that it can be stored, and sent to another process or machine."""

    env: str
    env_kwargs: dict[str, Any]
    name: str
    algo: str
    settings: Literal["tuned", "matched"]
    budget: Literal["shared", "own"]
    steps: int
    eval_every: int
    sb3_steps: int
    sb3_eval_every: int
    zoo_steps: int | None  # the budget that SB3's settings were tuned for, if they are the zoo's
    eval_episodes: int
    eval_max_steps: int
    reward_threshold: float | None
    optimum: float | None  # the best expected return, where the task has a transition table
    ours: Settings
    sb3: Settings  # empty where the optimum takes SB3's place
    asked: list[str]  # those of our settings that the user chose
    notes: list[str]  # how the sides' conditions differ

    @property
    def title(self) -> str:
        return f"{title_of(self.algo)} on {self.name}"

    @property
    def sides(self) -> dict[Side, str]:
        return {side: name for side, name in SIDES.items() if self.sb3 or side != "sb3"}

    @property
    def plans(self) -> bool:
        return self.algo == PLANNER

    @property
    def our_settings(self) -> Settings:
        return self.ours | {name: getattr(self, name) for name in SHARED}

    @property
    def preprocessing(self) -> Preprocessing:
        """Stored among our settings, but for both sides."""
        return Preprocessing.stored_in(self.ours)

    @property
    def counterpart(self) -> Counterpart:
        return counterpart_with(self.algo, self.sb3)

    @property
    def baseline(self) -> str:
        return f"SB3's {self.counterpart.name}" if self.sb3 else "the exact optimum"

    @property
    def sb3_label(self) -> str:
        """For a legend that may hold other pairs."""
        return f"SB3 {self.counterpart.name}" + (f" for {title_of(self.algo)}" if self.stand_in else "")

    @property
    def stand_in(self) -> str | None:
        """What to tell the reader where SB3 lacks our algorithm."""
        return next(iter(stand_ins([self])), None)

    @property
    def budgets(self) -> str:
        ours = f"up to {self.steps:,} sweeps" if self.plans else f"{self.steps:,} steps"
        if not self.sb3:
            return ours
        return f"{ours} a side" if self.equal_budgets else f"{ours} (SB3: {self.sb3_steps:,} steps)"

    @property
    def equal_budgets(self) -> bool:
        return not self.plans and (not self.sb3 or self.steps == self.sb3_steps)


def prepare(
    env: str,
    algo: str = "ppo",
    settings: Literal["tuned", "matched"] = "tuned",
    *,
    budget: Literal["shared", "own"] = "shared",
    sb3_eval_every: int | None = None,
    **ours: Any,
) -> Matchup:
    """`ours` are our agent's settings. Its steps, env_kwargs, preprocessing and eval_* hold for both sides.

    With `budget="own"`, SB3 takes the zoo's steps instead, and its schedules run over those.
    """
    if budget == "own" and settings == "matched":
        raise UserError("Matched settings include the budget, so they cannot go with --budget own.")
    ours = {name: value for name, value in ours.items() if name not in (*PER_TRIAL, *FIXED)}
    with closing(agent_class(algo)(env, **ours, **FIXED)) as agent:
        task, config = agent.task, agent.config
    if task.entry is None:
        raise UserError(f"Other processes could not make {env}. Give an id, module:Id or module:EnvClass.")
    if 0 in (config.eval_every, sb3_eval_every):
        raise UserError("A comparison draws learning curves, so eval_every cannot be 0.")

    plain = Task(env, config.env_kwargs, native=False, preprocessing=task.preprocessing)
    optimum = _optimum(plain)
    zoo_steps = zoo_budget(zoo_name(task, algo, has_memory(config)), algo) if settings == "tuned" else None
    sb3_steps = min(config.steps, zoo_steps or STAND_IN_STEPS) if algo in TABULAR else config.steps
    if budget == "own" and zoo_steps:
        sb3_steps = zoo_steps
    sb3: Settings = {}
    notes: list[str] = []
    if algo not in TABULAR or optimum is None:
        sb3, notes = _baseline(task, plain, algo, config, settings, sb3_steps)

    # A table's steps and REINFORCE's episodes come in no rollouts of a fixed size.
    counterpart = counterpart_with(algo, sb3)
    theirs = sb3["n_envs"] * sb3[counterpart.rollout] if sb3 else 1
    rollouts = (theirs if counterpart.stands_in else config.num_envs * asdict(config)["rollout_steps"]), theirs
    if rollouts[0] != rollouts[1]:
        notes.append(
            f"Palaestra's rollouts are {rollouts[0]:,} steps and SB3's {rollouts[1]:,}. Each side finishes its rollout "
            "and its update before an evaluation, and at the end of the budget."
        )
    # The side that is evaluated more often would seem to reach a threshold sooner, so both follow the shorter budget.
    shorter, longer = sorted((config.steps, sb3_steps if sb3 else config.steps))
    spans = (config.steps, sb3_steps) if algo in TABULAR else (max(shorter, longer // 4),) * 2
    every, sb3_every = (config.eval_every or evaluation_interval(span, rollouts) for span in spans)
    every, sb3_every = 1 if algo == PLANNER else every, sb3_eval_every or sb3_every
    if sb3 and every != sb3_every and algo != PLANNER:
        notes.append(
            f"Palaestra is evaluated every {every:,} steps and SB3 every {sb3_every:,}, and neither can be seen to "
            "reach the threshold in between."
        )
    matchup = Matchup(
        env=env,
        env_kwargs=config.env_kwargs,
        name=task.name,
        algo=algo,
        settings=settings,
        budget=budget,
        steps=config.steps,
        eval_every=every,
        sb3_steps=sb3_steps,
        sb3_eval_every=sb3_every,
        zoo_steps=zoo_steps,
        eval_episodes=config.eval_episodes or EPISODES,
        eval_max_steps=episode_cap(plain, config.eval_max_steps),
        reward_threshold=task.reward_threshold,
        optimum=optimum,
        ours=own_settings(config),
        sb3=sb3,
        asked=sorted(ours),
        notes=notes,
    )
    return Matchup(**json.loads(json.dumps(asdict(matchup))))


def stand_ins(matchups: list[Matchup]) -> list[str]:
    """A sentence for each baseline that stands in for algorithms that SB3 lacks."""
    lacking: dict[str, list[Matchup]] = {}
    for matchup in matchups:
        if (counterpart := matchup.counterpart).stands_in:
            instead = f"its nearest algorithm, {counterpart.name}" if matchup.sb3 else matchup.baseline
            lacking.setdefault(instead, []).append(matchup)
    sentences = []
    for instead, pairs in lacking.items():
        algos = dict.fromkeys(pair.algo for pair in pairs)
        everywhere = len(pairs) == sum(matchup.algo in algos for matchup in matchups)
        where = "" if everywhere else f"on {', '.join(dict.fromkeys(pair.name for pair in pairs))} "
        titles = " or ".join(", ".join(map(title_of, algos)).rsplit(", ", 1))
        sentences.append(f"SB3 has no {titles}, so {where}the baseline is {instead}.")
    return sentences


def own_settings(config: Any) -> Settings:
    """Of our agent's config, what is for it alone and for every seed, as JSON values."""
    return json.loads(json.dumps({k: value for k, value in asdict(config).items() if k not in (*PER_TRIAL, *SHARED)}))


def evaluation_interval(steps: int, rollouts: tuple[int, int]) -> int:
    """A whole number of both sides' rollouts where that leaves enough points, so that their curves share steps."""
    unit = math.lcm(*rollouts)
    if unit > max(steps / 10, *rollouts):
        unit = max(rollouts)
    return unit * max(1, round(steps / EVALUATIONS / unit))


def _optimum(task: Task) -> float | None:
    from agents.tabular.exact import optimum

    return optimum(task)


def _baseline(task: Task, plain: Task, algo: str, ours: Any, settings: str, steps: int) -> tuple[Settings, list[str]]:
    """SB3's settings, which it is known to accept, and the notes on them."""
    from agents.study.baselines import build_model

    translation = Translation(plain)
    notes = translation.notes() + network_notes(task, ours, algo)
    if task.native:
        notes.append(f"Palaestra trains on a compiled twin of {task.name}; --no-native gives it Gymnasium's, like SB3.")
    if settings == "matched":
        sb3, notes = matched_settings(task, ours, algo), notes + unmatched(task, ours, algo)
    else:
        remembers = has_memory(ours)
        sb3, notes = zoo_settings(task, algo, steps, remembers), notes + zoo_notes(task, steps, algo, remembers)
        if "buffer_size" in sb3 and translation.policy != "MlpPolicy":  # a million frames would not fit in memory
            sb3["buffer_size"] = min(sb3["buffer_size"], steps + sb3["train_freq"])
    try:
        build_model(plain, sb3, 0, algo).env.close()  # type: ignore[union-attr]
    except (AssertionError, NotImplementedError, MemoryError) as error:
        raise UserError(f"SB3 refuses this task or these settings: {error}") from None
    return sb3, notes
