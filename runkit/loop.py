"""The one outer loop: it gives any learner logging, evaluation, early stopping, checkpoints and resume."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from runkit import runs, signals
from runkit.figures import draw_learning_curve
from runkit.logs import EventLog, Row, write_table
from runkit.progress import Report, progress
from runkit.schedules import crossed
from runkit.seeds import derive_seed
from runkit.storage import State, write_json, write_state

LOGGED_ROWS = 200  # over a whole run, so that neither memory nor logging time grows with its length
CHECKPOINT_SECONDS, SECONDS_BETWEEN_REPORTS = 20, 0.5
CHECKPOINT_SHARE = 0.05  # of the time, at most: one with a replay buffer may hold gigabytes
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
    """One that solves for an answer also has `converged`, which ends the run. Its latest snapshot is the one kept."""

    steps: int

    def step(self, progress: float) -> None:
        """One iteration. `progress` is a share that goes from 0 to 1 over the budget, for schedules."""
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
class Clock:
    """For a budget in something other than the learner's steps. The plan's counts are then in this."""

    unit: str
    spent: Callable[[], float]
    remark: Callable[[], str]  # on what the learner is doing, for the progress line


@dataclass(frozen=True)
class Plan:
    title: str
    seed: int
    steps: int
    eval_every: int  # 0: only at the end
    checkpoint_every: int | None  # None: by the clock; 0: only at the end
    stop_at: float | None
    thrifty: bool = False  # skip evaluations that would take more steps than the training between them
    conditions: str = ""  # scores are comparable while this stays the same
    unit: str = "steps"  # what the learner's steps are
    clock: Clock | None = None
    keeps_latest: bool = False  # not the best, where evaluations are too rough to choose by
    patience: int = 0  # stop once this many steps have brought no better evaluation; 0: never
    picture: Callable[[], bytes] | None = None  # a PNG of what was just evaluated, for TensorBoard


@dataclass(frozen=True)
class Naming:
    """What a run calls its result and its scores. The defaults are an agent's."""

    result: str = "policy"
    file: str = runs.POLICY
    score: str = "mean return"
    train_tag: str = TRAIN_SCORE
    eval_tag: str = EVAL_SCORE
    train_label: str = "training, last 100 episodes"
    unscored: dict[str, Any] = field(default_factory=lambda: {"eval_mean": None, "eval_std": None, "eval_episodes": 0})


@dataclass
class Trainer:
    SAVED = ("history", "train_seconds", "best", "scheduled_from", "unevaluated", "paid_off_at")

    learner: Learner
    naming: Naming = field(default_factory=Naming)
    history: list[Row] = field(default_factory=list)
    train_seconds: float = 0.0  # inside `learner.step` alone
    best: State | None = None  # of the evaluated snapshots: {"snapshot", "steps", "score", "conditions"}
    scheduled_from: int = 0  # the step at which schedules start
    unevaluated: Row | None = None  # a row that waits for its evaluation, which a signal may put off
    paid_off_at: int = 0  # the step by which training has gone on for as long as the last evaluation did
    summary: dict[str, Any] = field(default_factory=dict)

    def run(self, plan: Plan, folder: Path | None, verbose: bool, show: Show | None = None) -> None:
        """Train until the plan is met or a signal arrives, and keep `folder` up to date."""
        unit = plan.clock.unit if plan.clock else plan.unit
        with signals.deferred(), progress(int(self._spent(plan)), plan.steps, unit, verbose) as report:
            with suppress(signals.Abandoned):
                self._iterate(plan, folder, report, show)
            self._save("interrupted", folder)  # before the final evaluation, which may be long or fail
            with suppress(signals.Abandoned):
                signals.give_way()
                # On fresh seeds, since the ones that chose the best snapshot flatter it.
                score = self.learner.score(self.kept(), derive_seed(plan.seed, "final"), final=True)
                self.summary |= {"status": "finished"} | score.summary()
                if show and not any(self.naming.eval_tag in row for row in self.history):
                    show(self.learner.steps, signals.pending)
            if folder:
                write_json(folder / runs.SUMMARY, self.summary)
                self._draw(folder, plan)

    def export(self, plan: Plan, folder: Path) -> None:
        """Write all that `run` would have, but for the checkpoint."""
        if self.summary.get("steps") != self.learner.steps:
            self._save("interrupted", None)
        self._write_results(folder)
        EventLog(folder, self.history)
        self._draw(folder, plan)

    @property
    def converged(self) -> bool | None:
        return getattr(self.learner, "converged", None)

    def reached(self, score: float | None) -> bool:
        return score is not None and self.best is not None and self.best["score"] >= score

    def stalled(self, plan: Plan) -> bool:
        judged = self.best and self.history and self.naming.eval_tag in self.history[-1]
        return bool(judged and self.best and 0 < plan.patience <= self.history[-1]["steps"] - self.best["steps"])

    def kept(self) -> State:
        """The best snapshot, or the latest where none has been evaluated."""
        return self.best["snapshot"] if self.best else self.learner.snapshot()

    def write_checkpoint(self, folder: Path) -> None:
        own = {name: getattr(self, name) for name in self.SAVED}
        write_state(folder / runs.CHECKPOINT, own | {"learner": self.learner.state_dict()})

    def load_state_dict(self, state: State) -> None:
        vars(self).update({name: state[name] for name in self.SAVED})
        self.learner.load_state_dict(state["learner"])

    def _iterate(self, plan: Plan, folder: Path | None, report: Report, show: Show | None) -> None:
        learner, events = self.learner, EventLog(folder, self.history) if folder else None
        log_every = math.ceil(plan.steps / LOGGED_ROWS)
        shown = time.perf_counter()
        save_at = shown + CHECKPOINT_SECONDS

        def tell(row: Row, notable: bool, more: str = "") -> None:
            report(
                int(min(self._spent(plan), plan.steps)) if plan.clock else learner.steps,
                self._describe(row, plan) + more,
                notable,
            )

        def log(row: Row) -> None:
            self.history.append(row)
            if events:
                events.add([row])
            tell(row, self.naming.eval_tag in row)

        if self.best and self.best["conditions"] != plan.conditions:
            self.best |= {"score": self._score(self.kept(), plan).mean, "conditions": plan.conditions}
        while True:
            signals.give_way()
            if self.unevaluated:
                tell(self.unevaluated, False, "  evaluating")
                log(self.unevaluated | self._evaluate(plan))
                self.unevaluated = None
                if events and plan.picture:
                    events.add_picture(learner.steps, plan.picture())
                if show:
                    show(learner.steps, signals.pending)
            if self._spent(plan) >= plan.steps or self.converged or self.reached(plan.stop_at) or self.stalled(plan):
                return

            before, started = self._spent(plan), time.perf_counter()
            learner.step((before - self.scheduled_from) / (plan.steps - self.scheduled_from))
            now = time.perf_counter()
            self.train_seconds += now - started

            after = self._spent(plan)
            last, due = after >= plan.steps or self.converged, crossed(plan.eval_every, before, after)
            if last or due or crossed(log_every, before, after):
                row, shown = self._row(), now
                # While no episode has ended, an evaluation would run to its cap.
                affordable = not plan.thrifty or (self.naming.train_tag in row and learner.steps >= self.paid_off_at)
                if (last and self.best) or ((due or (last and plan.eval_every)) and affordable):
                    self.unevaluated = row
                else:
                    log(row)
            elif now - shown > SECONDS_BETWEEN_REPORTS:
                tell(self._row(), False)
                shown = now

            every = plan.checkpoint_every
            if now > save_at if every is None else crossed(every, before, after):
                self._save("running", folder)
                saved = time.perf_counter()
                save_at = saved + max(CHECKPOINT_SECONDS, (saved - now) / CHECKPOINT_SHARE)

    def _spent(self, plan: Plan) -> float:
        return plan.clock.spent() if plan.clock else self.learner.steps

    def _row(self) -> Row:
        steps, seconds = self.learner.steps, self.train_seconds
        return {"steps": steps, "time/train_seconds": seconds, "time/fps": steps / seconds} | self.learner.metrics()

    def _score(self, snapshot: State, plan: Plan) -> Score:
        return self.learner.score(snapshot, derive_seed(plan.seed, "evaluation"), final=False)

    def _evaluate(self, plan: Plan) -> Row:
        snapshot, steps = self.learner.snapshot(), self.learner.steps
        score = self._score(snapshot, plan)
        self.paid_off_at = steps + score.steps
        better = self.best is None or score.mean >= self.best["score"] or self.converged is not None
        if better and not plan.keeps_latest:
            self.best = {"snapshot": snapshot, "steps": steps, "score": score.mean, "conditions": plan.conditions}
        return score.metrics()

    def _save(self, status: str, folder: Path | None) -> None:
        steps = self.learner.steps
        self.summary = {"status": status, "steps": steps, "train_seconds": self.train_seconds}
        self.summary[f"{self.naming.result}_steps"] = self.best["steps"] if self.best else steps
        self.summary |= self.naming.unscored
        if self.converged is not None:
            self.summary["converged"] = self.converged
        if folder:
            self.write_checkpoint(folder)
            self._write_results(folder)

    def _write_results(self, folder: Path) -> None:
        write_state(folder / self.naming.file, self.kept())
        write_table(folder, self.history)
        write_json(folder / runs.SUMMARY, self.summary)

    def _draw(self, folder: Path, plan: Plan) -> None:
        curves = {self.naming.eval_tag: "evaluation", self.naming.train_tag: self.naming.train_label}
        draw_learning_curve(folder / runs.CURVE, plan.title, self.history, curves, plan.unit, self.naming.score)

    def _describe(self, row: Row, plan: Plan) -> str:
        evaluated = next((past for past in reversed(self.history) if self.naming.eval_tag in past), {})
        scores = {"train": row.get(self.naming.train_tag), "eval": evaluated.get(self.naming.eval_tag)}
        shown = [f"{name} {value:.5g}" for name, value in scores.items() if value is not None]
        rate = f"{row['time/fps']:,.{2 * (row['time/fps'] < 10)}f} {plan.unit}/s"
        return "  ".join([*shown, plan.clock.remark() if plan.clock else rate])
