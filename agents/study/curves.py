"""Learning curves over several seeds, as a line with a band. The reports and `agents.plot` draw them alike."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from runkit.figures import BLUE, GREY, ORANGE, style

Unit = Literal["steps", "seconds"]
Summarise = Callable[[np.ndarray], Sequence[Any]]  # from [points, seeds] to the middle, the low and the high

PALETTE = (BLUE, ORANGE, "#2a9455", "#c63d4f", "#8260b8", "#1ba3b5", "#8c6239", "#d668b0", "#8f9a1f", "#3d4450")
STEPS = "environment steps"
QUIET = "#555b63"
SLACK = 0.035  # of the steps: iterations vary in length, so runs on one budget end about this far apart


class Series(NamedTuple):
    steps: np.ndarray
    seconds: np.ndarray
    values: np.ndarray


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), dpi=140, layout=ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.07))


def aligned(runs: Sequence[Series]) -> Series:
    """The runs at the same steps, over the span that all of them cover. Seconds and values are [points, runs]."""
    start, end = max(run.steps[0] for run in runs), min(run.steps[-1] for run in runs)
    inside = max((run.steps[(start <= run.steps) & (run.steps <= end)] for run in runs), key=len)
    steps = np.union1d(inside, [start, end]) if start <= end else inside
    seconds = [np.interp(steps, run.steps, run.seconds) for run in runs]
    return Series(steps, np.transpose(seconds), np.transpose([np.interp(steps, run.steps, run.values) for run in runs]))


def draw_band(
    axes: Axes, runs: Sequence[Series], unit: Unit, summarise: Summarise, colour: str, shade: float = 0.15, **look: Any
) -> Any:
    """Where some of the runs have ended, the others are drawn singly: a summary of them alone would be biased."""
    common = aligned(runs)
    x = common.steps if unit == "steps" else summarise(common.seconds)[0]
    middle, low, high = summarise(common.values)
    axes.fill_between(x, low, high, color=colour, alpha=shade, lw=0)
    for run in runs:
        outside = np.ones(len(run.steps), bool)
        if len(x):
            slack = SLACK * common.steps[-1]
            outside = (run.steps < common.steps[0] - slack) | (run.steps > common.steps[-1] + slack)
        if outside.any():
            joined = np.convolve(outside, [1, 1, 1])[1:-1] > 0
            single: dict[str, Any] = {"c": colour, "lw": 0.8, "alpha": 0.6, "marker": "." if len(outside) == 1 else ""}
            axes.plot(getattr(run, unit), np.where(joined, run.values, np.nan), **single)
    usual: dict[str, Any] = {"c": colour, "lw": 1.8, "marker": "o" if len(x) < 12 else "", "ms": 4}
    return axes.plot(x, middle, **usual | look)[0]


def draw_levels(axes: Axes, threshold: float | None, optimum: float | None) -> list[Any]:
    levels = (("threshold", threshold, GREY, (0, (6, 3))), ("exact optimum", optimum, "#1d2228", ":"))
    return [
        axes.axhline(level, c=colour, ls=dashes, lw=1, label=f"{name}, {level:.4g}")
        for name, level, colour, dashes in levels
        if level is not None
    ]


def label_axes(
    axes: Axes, unit: Unit, ylabel: str, logarithmic: bool, planners: Collection[bool] = (), steps: str = STEPS
) -> None:
    """`planners` says of each line whether its steps are sweeps over the states."""
    xlabel = steps if unit == "steps" else "seconds of training"
    if unit == "steps" and any(planners):
        xlabel = "sweeps" if all(planners) else f"{xlabel}, or a planner's sweeps"
    style(axes, f"{xlabel} (logarithmic)" if logarithmic else xlabel, ylabel)
    axes.yaxis.label.set_parse_math(False)
    if logarithmic:
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 3000 * low else (1,)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if unit == "steps" else "{x:g}")


def spread_costs(axes: Axes) -> None:
    """Beside a policy that never arrives and scores -10,000, a linear axis would show -13 and -17 as one."""
    lowest, highest = axes.dataLim.intervaly
    if lowest < 50 * highest < -50:
        axes.set_yscale("symlog", linthresh=1)
        axes.set(ylabel=f"{axes.get_ylabel()} (logarithmic)", ylim=(lowest * 1.3, highest / 1.5))
        axes.yaxis.set_major_formatter("{x:,.0f}")


def add_title(axes: Axes, title: str, subtitle: str) -> None:
    axes.set_title(title, loc="left", weight="bold", pad=22, parse_math=False)
    above = {"xycoords": "axes fraction", "xytext": (0, 6), "textcoords": "offset points"}
    axes.annotate(subtitle, (0, 1), size=9, color=QUIET, parse_math=False, **above).set_in_layout(False)  # type: ignore


def blank() -> Line2D:
    """An empty place in a legend."""
    return Line2D([], [], ls="", label="")


def add_legend(figure: Any, lines: Sequence[Any], columns: int, rows: int = 0) -> None:
    """Below the panels. The labels are set afterwards, or matplotlib would drop any that starts with an underscore."""
    lines = [*lines, *[blank()] * (columns * rows - len(lines))]
    place = {"loc": "outside lower center", "ncols": columns, "frameon": False, "handlelength": 2.6}
    for text, line in zip(figure.legend(lines, ["-"] * len(lines), **place).get_texts(), lines, strict=True):
        text.set(text=line.get_label(), parse_math=False)
