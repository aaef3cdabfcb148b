"""Say what is wrong with an environment, before you train on it."""

import contextlib
import copy
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import tyro
from gymnasium.utils.env_checker import data_equivalence

from envs import fields
from envs.adapter import STEP_API, mask_method, reset_env, wrong_api
from envs.display import quiet_pygame
from envs.preprocessing import PIXEL_SIZE, PixelSize, Preprocessing, StackSize
from envs.spaces import Part
from envs.task import Task
from runkit import cli
from runkit.errors import UserError
from runkit.settings import Count, Positive

REPLAYED_STEPS = 100
SLOW_STEP = 100e-6  # seconds; below this, talking to a worker costs about as much as it saves


@dataclass
class Config:
    # A registered id, module:Id or module:Class.
    env: Annotated[str, tyro.conf.Positional]
    # Arguments for the environment, as JSON.
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    # Observe the environment's rendering, as the agents do with this flag.
    pixels: bool = False
    # The side of that image.
    pixel_size: PixelSize = PIXEL_SIZE
    # Observe this many of the latest observations at once. Default: 1, or 4 with Atari preprocessing.
    frame_stack: StackSize | None = None
    # Give an ALE game standard Atari preprocessing.
    atari: bool = True
    # How many random actions to try.
    steps: Count = 5000
    # Stop trying actions after this long.
    seconds: Positive = 10.0


@dataclass
class Report:
    """Findings by topic. Only the first on a topic is kept, since a mistake usually repeats at every step."""

    faults: dict[str, str] = field(default_factory=dict)  # training would stop, or learn the wrong thing
    warnings: dict[str, str] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = [f"{topic + ':':<14}{text}" for topic, text in self.facts.items()]
        lines += [f"{'warning:':<14}{text}" for text in self.warnings.values()]
        lines += [f"{'FAULT:':<14}{text}" for text in self.faults.values()]
        verdict = f"{len(self.faults)} fault(s) would break training." if self.faults else "Ready for training."
        return "\n".join([*lines, "", verdict])


class Trial:
    """Random legal actions in one environment. Training stops at the first bad answer; this notes it and goes on."""

    def __init__(self, task: Task, env: gym.Env, report: Report) -> None:
        self.task, self.env, self.report = task, env, report
        self.steps, self.seconds = 0, 0.0
        self.lengths: list[int] = []
        self.history: list[Any] = []  # the first observations and rewards
        self.masked: bool | None = None
        self._legal: np.ndarray | None = None
        self._previous: dict[str, np.ndarray] = {}
        self._write = [fields.part_writer(p, np.zeros((1, *p.shape), p.dtype)) for p in task.observations.parts]

    def play(self, steps: int, seconds: float) -> None:
        rng, deadline = np.random.default_rng(0), time.monotonic() + seconds
        with self._noting("API"):
            self._look(*reset_env(self.env, 0))
            while self.steps < steps and time.monotonic() < deadline:
                action = self._choose(rng)
                self.steps += 1
                began = time.perf_counter()
                answer = self.env.step(action)
                self.seconds += time.perf_counter() - began
                if not isinstance(answer, tuple | list) or len(answer) != 5:
                    raise wrong_api(answer, STEP_API)
                obs, reward, terminated, truncated, info = answer
                ended = False
                with self._noting("reward"):
                    self._remember(fields.read_reward(reward))
                with self._noting("flags"):
                    ended = fields.read_flag(terminated, "terminated") | fields.read_flag(truncated, "truncated")
                self._look(obs, info, ended)
                if ended:
                    self.lengths.append(self.steps - sum(self.lengths))
                    self._look(*reset_env(self.env, None))

    def _choose(self, rng: np.random.Generator) -> Any:
        layout = self.task.actions
        if layout.sizes:
            scores = rng.random(sum(layout.sizes)) + (0 if self._legal is None else self._legal)
            row = np.array([choice.argmax() for choice in np.split(scores, np.cumsum(layout.sizes)[:-1])])
        else:
            row = rng.uniform(layout.low, layout.high) if layout.space.is_bounded() else rng.normal(size=layout.width)
        return layout.to_env(row[None])[0]

    def _look(self, obs: Any, info: Any, ended: bool = False) -> None:
        self._remember(obs)
        for part, write in zip(self.task.observations.parts, self._write, strict=True):
            with self._noting(part.name):
                value = fields.pick(part, obs)
                write(0, value)
                fields.check_finite(part, np.asarray(value))
                self._look_closer(part, value)
        with self._noting("info"):
            fields.mask_in(info)
        if self.task.actions.sizes and not ended:
            with self._noting("mask"):
                method = mask_method(self.env)
                mask = method() if method else info.get("action_mask") if isinstance(info, dict) else None
                self.masked = mask is not None if self.masked is None else self.masked
                self._legal = None
                if self.masked != (mask is not None):
                    raise fields.BadField("an action mask at some steps only. Every reset and step must give one")
                if self.masked:
                    self._legal = fields.read_mask(mask, self.task.actions)

    def _look_closer(self, part: Part, value: Any) -> None:
        """What training copes with, though it is probably a mistake."""
        warn, space, array = self.report.warnings.setdefault, part.space, np.asarray(value)
        if part.kind != "categorical" and array.dtype != space.dtype:
            warn(f"dtype {part.name}", f"{part.name} is {array.dtype}, but its space says {space.dtype}.")
        low, high = (space.low, space.high) if isinstance(space, gym.spaces.Box) else (0, 1)
        stored = array.astype(space.dtype) if space.dtype.kind == "f" else array
        if part.kind != "categorical" and (outside := (stored < low) | (stored > high)).any():
            text = f"At step {self.steps:,}, {part.name} held {array[outside][0]:g}, which is outside its space."
            warn(f"bounds {part.name}", text)
        if part.name in self._previous and np.shares_memory(array, self._previous[part.name]):
            warn(
                f"reuse {part.name}",
                f"{part.name} reuses one array. We copy it, but Gymnasium's wrappers and vector environments "
                "may see it change under them. Return a copy.",
            )
        self._previous[part.name] = array

    def _remember(self, value: Any) -> None:
        if self.steps <= REPLAYED_STEPS:
            self.history.append(copy.deepcopy(value))

    @contextlib.contextmanager
    def _noting(self, topic: str) -> Iterator[None]:
        try:
            yield
        except fields.BadField as problem:
            when = f"step {self.steps:,}" if self.steps else "its first reset"
            self.report.faults.setdefault(topic, f"At {when}, it returned {problem}.")


def check(
    source: Any,
    kwargs: dict[str, Any] | None = None,
    steps: int = 5000,
    seconds: float = 10.0,
    preprocessing: Preprocessing | None = None,
) -> Report:
    report = Report()
    try:
        seen = Task(source, kwargs, preprocessing=preprocessing)
        # Training checks each frame before it is stacked, and so do we.
        unstacked = replace(seen.preprocessing, frame_stack=1)
        task = seen if unstacked == seen.preprocessing else Task(source, kwargs, preprocessing=unstacked)
    except UserError as error:
        report.faults["making"] = str(error)
        return report
    observed = " ".join(str(seen.observations.space).split())
    observed += f", after {done}" if (done := seen.preprocessing.describe()) else ""
    report.facts = {"name": task.name, "observations": observed, "actions": str(task.actions.space)}
    with task.single() as env:
        trial = Trial(task, env, report)
        trial.play(steps, seconds)
    if "API" in report.faults:
        return report
    if trial.masked:
        report.facts["masks"] = "found; agents will take only legal actions"
    if not task.actions.sizes and not task.actions.space.is_bounded():
        report.warnings["actions"] = "The actions have no bounds. Most continuous tasks learn best within [-1, 1]."
    _check_episodes(task, trial, report)
    _check_speed(seen, trial, report)
    if not report.faults.keys() - {"mask", "info", "flags"}:  # NaN never equals itself, so it would look unseeded
        _check_seeding(task, trial, report, seconds)
    _check_rendering(task, report)
    return report


def _check_episodes(task: Task, trial: Trial, report: Report) -> None:
    limit = f"a limit of {task.max_episode_steps:,} steps" if task.max_episode_steps else "no TimeLimit wrapper"
    typical = f", after {np.mean(trial.lengths):,.1f} steps on average" if trial.lengths else ""
    report.facts["episodes"] = f"{len(trial.lengths):,} ended in {trial.steps:,} random steps{typical}; {limit}"
    if not trial.lengths and not task.max_episode_steps:
        report.warnings["episodes"] = (
            f"No episode ended in {trial.steps:,} steps, so there may be no returns to report. "
            """Set a limit with --env-kwargs '{"max_episode_steps": 1000}'."""
        )


def _check_speed(task: Task, trial: Trial, report: Report) -> None:
    seconds = max(trial.seconds, 1e-9) / max(trial.steps, 1)
    if task.native:
        advice = "training uses its much faster compiled twin"
    elif seconds > SLOW_STEP:
        advice = f"try --workers {os.cpu_count()}, which steps environments in parallel"
    else:
        advice = "too fast to gain much from --workers"
    report.facts["speed"] = f"{1 / seconds:,.0f} steps a second; {advice}"


def _check_seeding(task: Task, first: Trial, report: Report, seconds: float) -> None:
    with task.single() as env:
        for _ in range(2):  # the second time, it must also forget the episodes before
            again = Trial(task, env, Report())
            again.play(min(first.steps, REPLAYED_STEPS), seconds)
            if not all(map(_same, first.history, again.history, strict=False)):
                report.warnings["seeding"] = (
                    "The same seed and actions gave different results, so runs will not repeat. In reset, call "
                    "super().reset(seed=seed) and restore all state; draw random numbers only from self.np_random."
                )
                return


def _same(a: Any, b: Any) -> bool:
    return np.array_equal(a, b) if isinstance(a, list) else data_equivalence(a, b, exact=True)


def _check_rendering(task: Task, report: Report) -> None:
    try:
        with task.single("rgb_array") as env:
            reset_env(env, 0)
            frame: Any = env.render()
    except Exception as error:  # training needs no pictures, so this is never a fault
        cause = str(error) if isinstance(error, UserError) else f"rendering raised {error!r}."
        report.warnings["rendering"] = f"Episodes cannot be watched: {cause}"
        return
    if isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.ndim == 3 and frame.shape[2] == 3:
        report.facts["rendering"] = f"{frame.shape[1]} x {frame.shape[0]} pixels"
    else:
        got = f"{frame.dtype} {list(frame.shape)}" if isinstance(frame, np.ndarray) else type(frame).__name__
        report.warnings["rendering"] = f"render() must return a uint8 array [height, width, 3], not {got}."


def main() -> int:
    config = cli.parse(Config, __doc__)
    preprocessing = Preprocessing.asked_in(vars(config) | {"atari": None if config.atari else False})
    with quiet_pygame(headless=True):
        report = check(config.env, config.env_kwargs, config.steps, config.seconds, preprocessing)
    print(report)
    return 1 if report.faults else 0


if __name__ == "__main__":
    cli.run(main)
