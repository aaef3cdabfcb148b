"""A comparison's pictures."""

import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from agents.study import stats
from agents.study.results import Measure, Results
from agents.study.trial import SIDES
from runkit.figures import BLUE, GREY, ORANGE, save, style

COLOURS = {"palaestra": BLUE, "sb3": ORANGE}
CURVES, MEASURES = "curves.png", "measures.png"


def draw_all(results: Results, folder: Path) -> None:
    for name, axes in {CURVES: ("steps", "seconds"), "steps.png": ("steps",), "seconds.png": ("seconds",)}.items():
        save(curves_figure(results, axes), folder / name)
    save(measures_figure(results), folder / MEASURES)


def curves_figure(results: Results, against: tuple[str, ...]) -> Figure:
    figure = _figure(2.6 + 4.4 * len(against), 4.4)
    panels = figure.subplots(1, len(against), sharey=True, squeeze=False)[0]
    for axes, unit in zip(panels, against, strict=True):
        _draw_curves(axes, results, unit)
        axes.label_outer()
    seeds = (
        f"{results.seeds} seeds: interquartile mean and {results.interval_name}" if results.seeds > 1 else "one seed"
    )
    title = f"{results.matchup.title}, {results.matchup.settings} settings"
    panels[0].set_title(title, loc="left", weight="bold", pad=22, parse_math=False)
    panels[0].text(0, 1.025, seeds, transform=panels[0].transAxes, size=9, color="#555b63")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def measures_figure(results: Results) -> Figure:
    measures = list(results.measures.values())
    figure = _figure(11.4, 3.5)
    for axes, measure in zip(figure.subplots(1, len(measures)), measures, strict=True):
        _draw_measure(axes, measure)
    return figure


def _figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), dpi=140, layout=ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.07))


def _draw_curves(axes: Axes, results: Results, unit: str) -> None:
    timed = unit == "seconds"
    shown = slice(1 if timed else 0, None)  # a logarithmic axis has no 0
    for side, label in SIDES.items():
        curves = [trial.curve for trial in results.trials if trial.side == side]
        x = stats.iqm([getattr(curve, unit)[shown] for curve in curves], axis=0)
        middle, low, high = stats.estimate(np.transpose([curve.returns[shown] for curve in curves]))
        axes.fill_between(x, low, high, color=COLOURS[side], alpha=0.16, lw=0)
        ours = side == "palaestra"  # thinner and on top, so that both show where they coincide
        marker = "o" if len(x) < 12 else ""
        axes.plot(x, middle, c=COLOURS[side], lw=1.8 if ours else 2.6, zorder=3 + ours, marker=marker, label=label)
    if results.threshold is not None:
        axes.axhline(results.threshold, c=GREY, ls="--", lw=1, label=f"threshold, {results.threshold:g}")
    style(axes, "seconds of training (logarithmic)" if timed else "environment steps", "mean return")
    if timed:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _draw_measure(axes: Axes, measure: Measure) -> None:
    """A dot for each seed, beside the estimate and its interval."""
    labels = []
    for place, (side, name) in enumerate(SIDES.items()):
        reached = [value for value in measure.values[side] if math.isfinite(value)]
        (middle, low, high), colour = measure.estimates[side], COLOURS[side]
        axes.scatter(place + np.linspace(-0.3, -0.05, len(reached)), reached, s=16, c=colour, alpha=0.55, lw=0)
        if math.isfinite(high):
            axes.plot([place + 0.15] * 2, [low, high], c=colour, lw=2)
        if math.isfinite(middle):
            axes.plot(place + 0.15, middle, "D", c=colour, ms=6)
        missing = len(measure.values[side]) - len(reached)
        labels.append(f"{name}\n{measure.figure(side)}" + (f"\n({missing} never)" if missing else ""))
    style(axes, "", "")
    axes.grid(axis="x", visible=False)
    axes.set(xlim=(-0.55, 1.5), xticks=range(len(labels)), xticklabels=labels)
    axes.set_title(measure.label, size=11, weight="bold", pad=18)
    axes.text(0.5, 1.03, measure.verdict, transform=axes.transAxes, ha="center", size=9, color="#555b63")
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=(1, 2, 5, 10)))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value / 1000:g}k" if abs(value) >= 1000 else f"{value:g}")
    if measure.kind != "score":
        axes.set_ylim(0, axes.get_ylim()[1] * 1.04)
    if not np.isfinite(list(measure.values.values())).any():
        axes.set_yticks([])
