"""Draw the learning curves of any runs in one picture.

Runs that differ only by seed become a median with a band, and each task has a panel of its own.
"""

import itertools
import math
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tyro.conf import Positional, arg

from agents.core.catalogue import BOARD_GAME_LEARNERS, IMITATION, title_of
from agents.study import curves
from agents.study.counterparts import PLANNER
from agents.study.records import Record, find, labelled, split
from runkit import cli
from runkit.errors import UserError
from runkit.figures import save
from runkit.loop import EVAL_SCORE, TRAIN_SCORE

FORMATS = (".png", ".svg", ".pdf")
SECONDS = "time/train_seconds"
RETURNS = {EVAL_SCORE: "mean return in evaluation", TRAIN_SCORE: "mean return in training"}
RESULTS = {EVAL_SCORE: "mean result against plain search"}  # in a board game
MOST_PANELS, MOST_LINES = 36, 40  # each line then still has a look of its own
DASHES = ("-", "--", ":", "-.")

Lines = dict[str, list[curves.Series]]  # the seeds under each label


@dataclass(frozen=True, kw_only=True)
class PlotConfig:
    # Run folders, comparison folders, or folders with any of those below them.
    runs: Annotated[Positional[tuple[str, ...]], arg(metavar="RUN [RUN ...]")]
    metric: str | None = None  # A column of metrics.csv. Default: the return in evaluation, or else in training.
    x: curves.Unit = "steps"  # Environment steps, or seconds of training.
    log: bool = False  # Put the metric on a logarithmic axis.
    out: str | None = None  # A .png, .svg or .pdf file. Default: plot.png, or plot-2.png and so on if that is taken.


def plot(config: PlotConfig) -> Path:
    """Write the picture, and return its path."""
    path = Path(config.out).expanduser() if config.out else _unused_path()
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"--out must be a file that ends in {', '.join(FORMATS)}, and {path} does not.")
    save(draw(config), path)
    return path


def draw(config: PlotConfig) -> Figure:
    if not config.runs:
        raise UserError("Name the runs to draw, as in: python -m agents.plot runs")
    records = find(config.runs)
    asked = config.metric and _full_name(config.metric, records)
    panels: dict[str, tuple[str, Lines, float | None]] = {}
    for task, own in split(records, lambda record: record.task).items():
        metric = asked or _default_metric(own)
        if lines := _lines(own, metric, config.log):
            optimum = next((record.optimum for record in own if record.optimum is not None), None)
            panels[task] = metric, lines, optimum if metric in RETURNS and not config.log else None
    if not panels:
        raise UserError(f"Nothing is left to draw. The metrics are: {', '.join(_metrics(records)) or 'none yet'}.")
    labels = list(dict.fromkeys(label for _, lines, _ in panels.values() for label in lines))
    most = max(len(lines) for _, lines, _ in panels.values())
    if len(panels) > MOST_PANELS or most > MOST_LINES:
        raise UserError(f"A picture holds {MOST_PANELS} tasks with {MOST_LINES} lines each. Name fewer runs.")

    columns = math.ceil(math.sqrt(len(panels))) if len(panels) != 3 else 3
    rows = math.ceil(len(panels) / columns)
    across = max(1, min(most, 72 // (max(map(len, labels)) + 18)))  # every legend has one shape, so the panels line up
    legend = across, math.ceil((most + any(optimum is not None for *_, optimum in panels.values())) / across)
    figure = curves.new_figure(max(8, 6 * columns), (4.2 + 0.22 * legend[1]) * rows)
    places = figure.subfigures(rows, columns, squeeze=False).flat
    for place, (task, (metric, lines, optimum)) in zip(places, panels.items(), strict=False):
        looks = labels if len(labels) <= len(curves.PALETTE) else list(lines)  # the same in each panel, where they fit
        axes = place.subplots()
        levels = curves.draw_levels(axes, None, optimum)
        curves.add_legend(place, _draw_panel(axes, task, metric, lines, looks, config) + levels, *legend)
    return figure


def median_and_quartiles(values: np.ndarray) -> Any:
    """With up to four seeds the band is their whole range, since quartiles would hide half of them."""
    edge = 25 if values.shape[-1] > 4 else 0
    return np.percentile(values, [50, edge, 100 - edge], axis=-1) if values.size else np.empty((3, 0))


def _draw_panel(axes: Axes, task: str, metric: str, lines: Lines, looks: list[str], config: PlotConfig) -> list[Any]:
    drawn = []
    for label, seeds in lines.items():
        dashes, colour = divmod(looks.index(label), len(curves.PALETTE))
        text = textwrap.fill(label + f" ({len(seeds)} seeds)" * (len(seeds) > 1), 64)
        look: dict[str, Any] = {"label": text, "ls": DASHES[dashes]}
        drawn.append(curves.draw_band(axes, seeds, config.x, median_and_quartiles, curves.PALETTE[colour], **look))
    ends = [getattr(seed, config.x)[-1] for seeds in lines.values() for seed in seeds]
    planners = [label.startswith(title_of(PLANNER)) for label in lines]
    board_game = all(label.split()[0] in BOARD_GAME_LEARNERS.values() for label in lines)
    names, steps = (RESULTS, "positions") if board_game else (RETURNS, curves.STEPS)
    if any(offline := [label.startswith((IMITATION["bc"], IMITATION["diffusion"])) for label in lines]):
        steps = "gradient updates" if all(offline) else f"{steps}, or an offline imitator's updates"
    curves.label_axes(axes, config.x, names.get(metric, metric), 0 < 30 * min(ends) < max(ends), planners, steps)
    if config.log:
        axes.set_yscale("log")
    else:
        curves.spread_costs(axes)
    bands = sorted({"quartiles" if len(seeds) > 4 else "range" for seeds in lines.values() if len(seeds) > 1})
    subtitle = f"median over seeds, with the {' (5 or more) or the '.join(bands)}" if bands else ""
    curves.add_title(axes, task if len(task) <= 50 else f"{task[:32]}...{task[-15:]}", subtitle)
    return drawn


def _lines(records: list[Record], metric: str, positive: bool) -> Lines:
    """The runs that have something to draw; the others are named on the terminal."""
    series = {}
    for record in records:
        rows = [row for row in record.history if {"steps", SECONDS, metric} <= row.keys()]
        points = [(row["steps"], row[SECONDS], row[metric]) for row in rows if row[metric] > 0 or not positive]
        if points:
            series[record.folder] = curves.Series(*np.array(points).T)
        if not rows:
            print(f"Left out {record.folder}: it has no {metric}.", file=sys.stderr)
        elif lost := len(rows) - len(points):
            print(f"--log leaves out {lost} of {len(rows)} values in {record.folder}: not above 0.", file=sys.stderr)
    groups = labelled([record for record in records if record.folder in series])
    return {label: [series[record.folder] for record in group] for label, group in groups.items()}


def _metrics(records: list[Record]) -> list[str]:
    return sorted({tag for record in records for row in record.history for tag in row} - {"steps"})


def _full_name(metric: str, records: list[Record]) -> str:
    """The part after the slash is enough, where only one metric has it."""
    known, typed = _metrics(records), metric.lower().replace("-", "_")
    fitting = [tag for tag in known if typed in (tag.lower(), tag.lower().rpartition("/")[2])]
    if metric not in known and len(fitting) != 1:
        raise UserError(f"These runs have no metric named {metric!r}. They have:\n  " + "\n  ".join(known))
    return metric if metric in known else fitting[0]


def _default_metric(records: list[Record]) -> str:
    """One for the whole panel: the return that gives most runs a line, or failing that a point."""

    def reach(metric: str) -> tuple[int, int]:
        counts = [sum(metric in row for row in record.history) for record in records]
        return sum(count > 0 for count in counts), sum(count > 1 for count in counts)

    return max(RETURNS, key=reach)


def _unused_path() -> Path:
    names = itertools.chain(["plot.png"], (f"plot-{count}.png" for count in itertools.count(2)))
    return next(path for path in map(Path, names) if not path.exists())


def main() -> None:
    print(f"Wrote {plot(cli.parse(PlotConfig, __doc__))}")


if __name__ == "__main__":
    cli.run(main)
