"""A comparison's pictures."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from agents.core.catalogue import AGENTS, title_of
from agents.study import stats
from agents.study.curves import (
    PALETTE,
    QUIET,
    Series,
    Unit,
    add_legend,
    add_title,
    blank,
    draw_band,
    draw_levels,
    label_axes,
    new_figure,
    spread_costs,
)
from agents.study.matchup import SIDES, Side
from agents.study.results import Measure, Results
from runkit.figures import BLUE, ORANGE, save, style

COLOURS = {"palaestra": BLUE, "sb3": ORANGE}
ALGORITHM_COLOURS = dict(zip(reversed(AGENTS), PALETTE, strict=False))
CURVES, MEASURES = "curves.png", "measures.png"
UNITS: tuple[Unit, ...] = ("steps", "seconds")


def draw_all(results: Results, folder: Path) -> None:
    for name, units in {CURVES: UNITS, **{f"{unit}.png": (unit,) for unit in UNITS}}.items():
        save(curves_figure(results, units), folder / name)
    save(measures_figure(results), folder / MEASURES)


def curves_figure(results: Results, against: tuple[Unit, ...]) -> Figure:
    figure, matchup = new_figure(2.6 + 4.4 * len(against), 4.4), results.matchup
    panels = figure.subplots(1, len(against), sharey=True, squeeze=False)[0]
    for axes, unit in zip(panels, against, strict=True):
        logarithmic, lines = unit == "seconds" or _budgets_differ([results]), []
        for side, label in matchup.sides.items():
            ours = side == "palaestra"  # thinner and on top, so that both show where they coincide
            look = {"lw": 1.8 if ours else 2.6, "zorder": 3 + ours}
            look |= {"label": matchup.baseline if matchup.stand_in and not ours else label}  # type: ignore[dict-item]
            lines.append(_draw_side(axes, results, side, unit, logarithmic, COLOURS[side], **look))
        lines += draw_levels(axes, results.threshold, matchup.optimum)
        label_axes(axes, unit, "mean return", logarithmic, [matchup.plans and side != "sb3" for side in matchup.sides])
        axes.label_outer()
    spread_costs(panels[0])
    add_title(panels[0], f"{matchup.title}, {matchup.settings} settings", _seeds([results]))
    add_legend(figure, lines, columns=4)
    return figure


def task_figure(pairs: list[Results]) -> Figure:
    """Every algorithm on one task. Each has a colour, and its baseline the same one in dashes."""
    figure, first = new_figure(11.4, 5), pairs[0]
    panels, learners = figure.subplots(1, len(UNITS), sharey=True), [pair for pair in pairs if not pair.matchup.plans]
    for axes, unit in zip(panels, UNITS, strict=True):
        logarithmic, lines = unit == "seconds" or _budgets_differ(learners), []
        for pair in pairs if unit == "seconds" else learners or pairs:
            algo = pair.matchup.algo
            looks: dict[Side, dict[str, Any]] = {
                "palaestra": {"label": title_of(algo), "lw": 2, "zorder": 4, "shade": 0.1},
                "sb3": {
                    "label": pair.matchup.sb3_label,
                    "ls": (0, (2.5, 1.5)),
                    "lw": 1.4,
                    "zorder": 3,
                    "mfc": "white",
                    "shade": 0.05,
                },
            }
            for side in pair.matchup.sides:
                lines.append(_draw_side(axes, pair, side, unit, logarithmic, ALGORITHM_COLOURS[algo], **looks[side]))
            if not pair.matchup.sb3 and any(other.matchup.sb3 for other in pairs):  # keeps a pair to a legend's column
                lines.append(blank())
        optimum = next((pair.matchup.optimum for pair in pairs if pair.matchup.optimum is not None), None)
        lines += draw_levels(axes, first.threshold, optimum)
        label_axes(axes, unit, "mean return", logarithmic, [not learners])
        axes.label_outer()
    spread_costs(panels[0])
    add_title(panels[0], f"{first.matchup.name}, {first.matchup.settings} settings", _seeds(pairs))
    rows = 2 if len(lines) <= 12 else 4
    add_legend(figure, lines, math.ceil(len(lines) / rows), rows)
    return figure


def measures_figure(results: Results) -> Figure:
    measures = list(results.measures.values())
    figure = new_figure(11.4, 3.5)
    for axes, measure in zip(figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True):
        _draw_measure(axes, measure)
    return figure


def _budgets_differ(pairs: list[Results]) -> bool:
    """So widely that a linear axis would hide the shorter runs."""
    steps = [max(trial.summary["steps"], 1) for pair in pairs for trial in pair.trials]
    return max(steps, default=0) > 8 * min(steps, default=0)


def _seeds(pairs: list[Results]) -> str:
    if len({pair.seeds for pair in pairs}) > 1:
        return f"interquartile mean and 95% interval; the range, with under {stats.FEWEST_SEEDS} seeds"
    seeds = pairs[0].seeds
    return f"{seeds} seeds: interquartile mean and {pairs[0].interval_name}" if seeds > 1 else "one seed"


def _draw_side(axes: Axes, results: Results, side: Side, unit: Unit, log: bool, colour: str, **look: Any) -> Any:
    shown = slice(1 if log else 0, None)  # a logarithmic axis has no 0
    runs = [Series(*(column[shown] for column in trial.curve)) for trial in results.trials if trial.side == side]
    return draw_band(axes, runs, unit, stats.estimate, colour, **look)


def _draw_measure(axes: Axes, measure: Measure) -> None:
    """A dot for each seed, beside the estimate and its interval."""
    labels = []
    for place, side in enumerate(measure.values):
        reached = [value for value in measure.values[side] if math.isfinite(value)]
        (middle, low, high), colour = measure.estimates[side], COLOURS[side]
        axes.scatter(place + np.linspace(-0.3, -0.05, len(reached)), reached, s=16, c=colour, alpha=0.55, lw=0)
        if math.isfinite(high):
            axes.plot([place + 0.15] * 2, [low, high], c=colour, lw=2)
        if math.isfinite(middle):
            axes.plot(place + 0.15, middle, "D", c=colour, ms=6)
        missing = len(measure.values[side]) - len(reached)
        labels.append(f"{SIDES[side]}\n{measure.figure(side)}" + (f"\n({missing} never)" if missing else ""))
    style(axes, "", "")
    axes.grid(axis="x", visible=False)
    axes.set(xlim=(-0.55, len(labels) - 0.5), xticks=range(len(labels)), xticklabels=labels)
    axes.set_title(measure.label, size=11, weight="bold", pad=18)
    axes.text(0.5, 1.03, measure.verdict, transform=axes.transAxes, ha="center", size=9, color=QUIET)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=(1, 2, 5, 10)))
    axes.yaxis.set_major_formatter(lambda value, _: EngFormatter(sep="")(value) if abs(value) >= 1000 else f"{value:g}")
    if measure.kind != "score":
        axes.set_ylim(0, axes.get_ylim()[1] * 1.04)
    if not np.isfinite(list(measure.values.values())).any():
        axes.set_yticks([])
