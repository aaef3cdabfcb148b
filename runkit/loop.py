"""The one outer loop: it gives any learner logging, evaluation, early stopping, checkpoints and resume."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from runkit import runs, signals
from runkit.figures import draw_learning_curve
from runkit.logs import EventLog, Row, write_table
from runkit.progress import progress
from runkit.seeds import derive_seed
from runkit.storage import State, write_json, write_state

LOGGED_ROWS = 200  # over a whole run, so that neither memory nor logging time grows with its length
CHECKPOINT_SECONDS = 20
TRAIN_SCORE, EVAL_SCORE = "rollout/ep_rew_mean", "eval/mean_reward"

Show = Callable[[int, Callable[[], bool]], None]  # shows what was just evaluated, given the steps and "should I stop?"


class Score(Protocol):
    @property
    def mean(self) -> float: ...

    @property
    def steps(self) -> int:
        """What the evaluation cost, in the learner's own unit."""
        ...

    def metrics(self) -> Row:
        """What is logged."""
        ...

    def summary(self) -> dict[str, Any]:
        """What goes into summary.json."""
        ...


class Learner(Protocol):
    steps: int

    def step(self, progress: float) -> None:
        """One iteration. `progress` is the share of the budget already spent, for schedules."""
        ...

    def metrics(self) -> Row:
        """Figures about the last iteration, asked for only when they will be logged."""
        ...

    def snapshot(self) -> State:
        """A copy of all that is needed to use the model."""
        ...

    def score(self, snapshot: State, seed: int, final: bool) -> Score: ...

    def state_dict(self) -> State:
        """All that is needed to go on training."""
        ...

    def load_state_dict(self, state: State) -> None: ...


@dataclass(frozen=True)
class Plan:
    title: str
    seed: int
    steps: int
    eval_every: int  # 0: only at the end
    checkpoint_every: int | None  # None: by the clock; 0: only at the end
    stop_at: float | None
    thrifty: bool = False  # skip evaluations that would take more steps than the training between them


@dataclass
class Trainer:
    SAVED = ("history", "train_seconds", "best", "paid_off_at")

    learner: Learner
    history: list[Row] = field(default_factory=list)
    train_seconds: float = 0.0  # inside `learner.step` alone
    best: State | None = None  # of the evaluated snapshots: {"snapshot", "score", "steps"}
    paid_off_at: int = 0  # the step by which training has gone on for as long as the last evaluation did
    summary: dict[str, Any] = field(default_factory=dict)

    def run(self, plan: Plan, folder: Path | None, verbose: bool, show: Show | None = None) -> None:
        """Train until the plan is met or a signal arrives, and keep `folder` up to date."""
        with signals.deferred() as received:
            self._iterate(plan, folder, verbose, show, received)
            if folder:  # before the final evaluation, which may be long or fail
                self.write_checkpoint(folder)
            self._summarise("finished" if self._done(plan) else "interrupted", plan)
            if folder:
                self._write_results(folder)
                self._draw(folder, plan)
            if show and not plan.eval_every and not received:
                show(self.learner.steps, lambda: bool(received))

    def export(self, plan: Plan, folder: Path) -> None:
        """Write all that `run` would have."""
        if not self.summary:
            self._summarise("interrupted", plan)
        self.write_checkpoint(folder)
        self._write_results(folder)
        EventLog(folder, self.history)
        self._draw(folder, plan)

    def reached(self, score: float | None) -> bool:
        return score is not None and self.best is not None and self.best["score"] >= score

    def kept(self) -> State:
        """The best snapshot, or the latest where none has been evaluated."""
        return self.best["snapshot"] if self.best else self.learner.snapshot()

    def write_checkpoint(self, folder: Path) -> None:
        own = {name: getattr(self, name) for name in self.SAVED}
        write_state(folder / runs.CHECKPOINT, own | {"learner": self.learner.state_dict()})

    def load_state_dict(self, state: State) -> None:
        vars(self).update({name: state[name] for name in self.SAVED})
        self.learner.load_state_dict(state["learner"])

    def _write_results(self, folder: Path) -> None:
        write_state(folder / runs.POLICY, self.kept())
        write_table(folder, self.history)
        write_json(folder / runs.SUMMARY, self.summary)

    def _draw(self, folder: Path, plan: Plan) -> None:
        curves = {EVAL_SCORE: "evaluation", TRAIN_SCORE: "training, last 100 episodes"}
        draw_learning_curve(folder / runs.CURVE, plan.title, self.history, curves, "mean return")

    def _done(self, plan: Plan) -> bool:
        return self.learner.steps >= plan.steps or self.reached(plan.stop_at)

    def _iterate(self, plan: Plan, folder: Path | None, verbose: bool, show: Show | None, received: list[int]) -> None:
        learner, events = self.learner, EventLog(folder, self.history) if folder else None
        log_every = math.ceil(plan.steps / LOGGED_ROWS)
        saved = shown = time.perf_counter()
        with progress(learner.steps, plan.steps, verbose) as report:
            while not received and not self._done(plan):
                before, started = learner.steps, time.perf_counter()
                learner.step(before / plan.steps)
                now = time.perf_counter()
                self.train_seconds += now - started

                last = learner.steps >= plan.steps
                due = _crossed(plan.eval_every, before, learner.steps) and not (
                    plan.thrifty and learner.steps < self.paid_off_at
                )
                evaluating = due or (last and plan.eval_every > 0)
                if last or evaluating or _crossed(log_every, before, learner.steps):
                    row = self._row() | (self._evaluate(plan) if evaluating else {})
                    self.history.append(row)
                    if events:
                        events.add([row])
                    report(learner.steps, self._describe(row), evaluating)
                    shown = now
                    if evaluating and show:
                        show(learner.steps, lambda: bool(received))
                elif verbose and now - shown > 0.5:
                    report(learner.steps, self._describe(self._row()), False)
                    shown = now

                if plan.checkpoint_every is None:
                    saving = now - saved > CHECKPOINT_SECONDS
                else:
                    saving = _crossed(plan.checkpoint_every, before, learner.steps)
                if folder and saving:
                    self._summarise("running", plan)
                    self.write_checkpoint(folder)
                    self._write_results(folder)
                    saved = time.perf_counter()

    def _row(self) -> Row:
        steps, seconds = self.learner.steps, self.train_seconds
        return {"steps": steps, "time/train_seconds": seconds, "time/fps": steps / seconds} | self.learner.metrics()

    def _evaluate(self, plan: Plan) -> Row:
        snapshot = self.learner.snapshot()
        score = self.learner.score(snapshot, derive_seed(plan.seed, "evaluation"), final=False)
        self.paid_off_at = self.learner.steps + score.steps
        if self.best is None or score.mean >= self.best["score"]:
            self.best = {"snapshot": snapshot, "score": score.mean, "steps": self.learner.steps}
        return score.metrics()

    def _summarise(self, status: str, plan: Plan) -> None:
        """A finished run is scored on fresh seeds, since the ones that chose the best snapshot flatter it."""
        if not plan.eval_every:
            self.best = None
        steps = self.learner.steps
        self.summary = {"status": status, "steps": steps, "train_seconds": self.train_seconds}
        self.summary["policy_steps"] = self.best["steps"] if self.best else steps
        self.summary |= {"eval_mean": None, "eval_std": None, "eval_episodes": 0}
        if status == "finished":
            self.summary |= self.learner.score(self.kept(), derive_seed(plan.seed, "final"), final=True).summary()

    def _describe(self, row: Row) -> str:
        evaluated = next((past for past in reversed(self.history) if EVAL_SCORE in past), {})
        scores = {"train": row.get(TRAIN_SCORE), "eval": evaluated.get(EVAL_SCORE)}
        shown = [f"{name} {value:.5g}" for name, value in scores.items() if value is not None]
        return "  ".join([*shown, f"{row['time/fps']:,.0f} steps/s"])


def _crossed(every: int, before: int, after: int) -> bool:
    return every > 0 and before // every != after // every
