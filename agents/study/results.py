"""What the trials show: each measure for both sides, the verdicts, and results.csv."""

import csv
import io
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from agents.study import stats
from agents.study.matchup import SIDES, Matchup, Side
from agents.study.trial import Trial

NO_DIFFERENCE, TOO_FEW = "no detectable difference", "too few seeds to tell"
Kind = Literal["score", "cost", "speed"]  # of a cost, less is better, and infinity is "never"
MEASURES: dict[str, tuple[str, Kind]] = {
    "final_return": ("Final return", "score"),
    "area_under_curve": ("Area under the curve", "score"),
    "steps_to_threshold": ("Steps to {:g}", "cost"),
    "seconds_to_threshold": ("Seconds to {:g}", "cost"),
    "steps_per_second": ("Steps a second", "speed"),
}


def figures(trial: Trial, matchup: Matchup, threshold: float | None) -> dict[str, float]:
    curve, summary = trial.curve, trial.summary
    row = {"final_return": trial.final_return}
    if matchup.equal_budgets:  # areas over different budgets do not compare
        row["area_under_curve"] = curve.area(matchup.steps)
    if threshold is not None:
        row["steps_to_threshold"], row["seconds_to_threshold"] = curve.to_reach(threshold)
    row["steps_per_second"] = summary["steps"] / summary["train_seconds"]
    if matchup.plans:  # a sweep is no step
        row = {name: value for name, value in row.items() if not name.startswith("steps")}
    own = {name: summary[name] for name in ("steps", "policy_steps", "train_seconds", "eval_episodes", "eval_capped")}
    return row | own | {"setup_seconds": trial.setup_seconds}


def number(value: float) -> str:
    if math.isinf(value):
        return "never"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0.0:.{4 if abs(value) >= 100 else 3}g}"


@dataclass(frozen=True)
class Measure:
    label: str
    kind: Kind
    values: dict[Side, list[float]]  # ours alone, where the optimum is the baseline

    @cached_property
    def estimates(self) -> dict[Side, stats.Estimate]:
        summarise = stats.censored_estimate if self.kind == "cost" else stats.estimate
        return {side: summarise(values) for side, values in self.values.items()}

    @cached_property
    def test(self) -> tuple[float, float]:
        return stats.rank_test(self.values["palaestra"], self.values["sb3"])

    @property
    def too_few(self) -> bool:
        return min(map(len, self.values.values())) < stats.FEWEST_SEEDS

    @property
    def winner(self) -> Side | None:
        """The side that the ranks favour beyond chance, unless the figures shown point the other way."""
        if len(self.values) == 1:
            return None
        (share, p), ours, theirs = self.test, self.estimates["palaestra"].value, self.estimates["sb3"].value
        if self.too_few or p >= stats.ALPHA or (ours < theirs if share > 0.5 else ours > theirs):
            return None
        return "palaestra" if (share > 0.5) != (self.kind == "cost") else "sb3"

    @property
    def verdict(self) -> str:
        if len(self.values) == 1:
            return ""
        if all(math.isinf(value) for values in self.values.values() for value in values):
            return "neither reached it"
        if self.winner is None:
            return TOO_FEW if self.too_few else NO_DIFFERENCE
        low, high = sorted(estimate.value for estimate in self.estimates.values())
        ratio = f" {high / low:.1f}x" if 0 < low * 1.05 < high < math.inf and self.kind != "score" else ""
        better = {"score": "higher", "cost": "sooner", "speed": "faster"}[self.kind]
        return f"{SIDES[self.winner]}{ratio} {better}"

    def figure(self, side: Side) -> str:
        """A dash where too few seeds reached the threshold for there to be a median."""
        value = self.estimates[side].value
        return number(value) if math.isfinite(value) else "-"

    def spread(self, side: Side) -> str:
        values, (_, low, high) = self.values[side], self.estimates[side]
        interval = f"{number(low)} to {number(high)}" if len(values) > 1 else "one seed"
        reached = sum(map(math.isfinite, values))
        return interval if reached == len(values) else f"{reached} of {len(values)} reached it"


@dataclass(frozen=True)
class Results:
    matchup: Matchup
    trials: list[Trial]  # the same seeds on each side
    threshold: float | None

    @property
    def seeds(self) -> int:
        return len(self.trials) // len(self.matchup.sides)

    @cached_property
    def rows(self) -> list[tuple[Trial, dict[str, float]]]:
        return [(trial, figures(trial, self.matchup, self.threshold)) for trial in self.trials]

    def column(self, name: str) -> dict[Side, list[float]]:
        return {side: [row[name] for trial, row in self.rows if trial.side == side] for side in self.matchup.sides}

    @cached_property
    def measures(self) -> dict[str, Measure]:
        return {
            name: Measure(label.format(self.threshold), kind, self.column(name))
            for name, (label, kind) in MEASURES.items()
            if name in self.rows[0][1]
        }

    @property
    def verdict(self) -> str:
        if not self.matchup.sb3:
            return self._against_optimum()
        if self.seeds < stats.FEWEST_SEEDS:
            return f"Too few seeds for a verdict: it takes --seeds {stats.FEWEST_SEEDS} or more."
        timing = self.measures.get("seconds_to_threshold")
        speed = timing if timing and timing.winner else self.measures.get("steps_per_second")
        area = self.measures.get("area_under_curve")
        told = [self.measures["final_return"], area if area and area.winner else None, speed]
        return " ".join(f"{measure.label}: {measure.verdict}." for measure in told if measure)

    @property
    def interval_name(self) -> str:
        return "range over seeds" if self.seeds < stats.FEWEST_SEEDS else "95% bootstrap interval"

    @property
    def legend(self) -> str:
        """How to read the table."""
        text = f"Interquartile means, with the {self.interval_name}."
        if self.threshold is None:
            return f"{text} The task has no threshold; give --threshold to time the way to one."
        return f"{text} To the threshold: medians, with the range; a seed that never gets there counts as slowest."

    @property
    def notes(self) -> list[str]:
        capped = {SIDES[side]: sum(counts) for side, counts in self.column("eval_capped").items() if any(counts)}
        cap = self.matchup.eval_max_steps
        cut = [f"{count} of {name}'s final episodes were stopped at {cap:,} steps." for name, count in capped.items()]
        notes = self.matchup.notes + cut
        if self.matchup.sb3 and not self.matchup.equal_budgets:
            notes.append(
                f"The budgets differ: {self.matchup.budgets}. The final returns come from unequal experience, and the "
                "areas under the curves are not compared."
            )
        return notes + ([self.mixed_versions] if self.mixed_versions else [])

    @property
    def versions(self) -> dict[str, list[str]]:
        names = dict.fromkeys(name for trial in self.trials for name in trial.versions)
        return {name: sorted({t.versions[name] for t in self.trials if name in t.versions}) for name in names}

    @property
    def mixed_versions(self) -> str | None:
        mixed = [f"{name} ({' and '.join(found)})" for name, found in self.versions.items() if len(found) > 1]
        return f"The trials were made with different versions of {', '.join(mixed)}." if mixed else None

    def _against_optimum(self) -> str:
        ours, optimum = self.measures["final_return"].estimates["palaestra"].value, self.matchup.optimum or 0.0
        if math.isclose(ours, optimum, rel_tol=1e-6, abs_tol=1e-9):
            return f"Final return: {number(ours)}, which is the optimum."
        return (
            f"Final return: {number(ours)}, which is {number(optimum - ours)} below the optimum of {number(optimum)}."
        )


def as_csv(pairs: Iterable[Results]) -> str:
    """A row for each trial. A threshold that was never reached leaves its cells empty."""
    rows = [
        {"env": as_text(pair.matchup.env), "algo": pair.matchup.algo, "settings": pair.matchup.settings}
        | {"side": trial.side, "seed": trial.seed, "threshold": pair.threshold}
        | {name: value if math.isfinite(value) else None for name, value in row.items()}
        | ({} if pair.matchup.optimum is None else {"optimum": pair.matchup.optimum})
        for pair in pairs
        for trial, row in pair.rows
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
