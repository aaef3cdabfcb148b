"""Batch sizes, update rules and schedules. Each contender runs at every learning rate, and is shown at its best."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from runkit.figures import GREY, style
from runkit.optimisers import RULES, Moments
from runkit.schedules import Schedule, scheduled
from supervised.experiments import problems
from supervised.experiments.outcome import COLOURS, Numbers, Outcome, listed, slide
from supervised.experiments.problems import Problem, Rows

RATES = np.logspace(-3, 2, 21)
NAMES = {"SGD": "sgd", "Momentum": "momentum", "AdaGrad": "adagrad", "RMSProp": "rmsprop", "Adam": "adam"}
SCHEDULES: tuple[Schedule, ...] = ("constant", "linear", "cosine")
STARTS, STEPS, ARRIVED = 40, 300, 0.01  # on a landscape; a run has arrived once its loss stays below the last
PATH_STEPS, PATH_RATE = 60, 0.08

Epochs = Sequence[Sequence[Rows]]


def descend(
    problem: Problem, start: np.ndarray, rates: np.ndarray, epochs: Epochs, rule: str, schedule: Schedule = "constant"
) -> np.ndarray:
    """w <- w - lr d, at every rate side by side. Gives the weights around each epoch, as [time, rate, *start.shape]."""
    w = np.stack([start] * len(rates))
    rates = rates.reshape(-1, *[1] * start.ndim)
    moments, path = Moments(np.zeros_like(w), np.zeros_like(w), 0), [w]
    for epoch, batches in enumerate(epochs):
        for step, rows in enumerate(batches):
            direction, moments = RULES[rule](problem.gradient(w, rows), moments)
            w = w - rates * scheduled(1, schedule, (epoch + step / len(batches)) / len(epochs)) * direction
        path.append(w)
    return np.array(path)


def shuffled(problem: Problem, size: int, epochs: int, rng: np.random.Generator) -> Epochs:
    return [np.array_split(rng.permutation(problem.rows), problem.rows // size) for _ in range(epochs)]


def tuned(problem: Problem, runs: Sequence[Epochs], rule: str, schedule: Schedule = "constant") -> Numbers:
    """The mean learning curve over `runs`, at the rate that ends lowest."""
    paths = [descend(problem, np.zeros(problem.weights), RATES, epochs, rule, schedule) for epochs in runs]
    losses = np.mean([[problem.loss(w) for w in path] for path in paths], 0)
    best = np.nanargmin(losses[-1])
    return {"rate": RATES[best], "loss": losses[:, best], "last_loss_by_rate": losses[-1]}


def race(problem: Problem, starts: np.ndarray, rule: str) -> Numbers:
    """At the rate that arrives soonest on average over many starts, so that no lucky leap decides."""
    paths = descend(problem, starts, RATES, [[None]] * STEPS, rule)
    losses = problem.loss(paths)
    away = ~(losses < ARRIVED)
    steps = (STEPS + 1 - away[::-1].argmax(0)).mean(1)
    best = steps.argmin()
    shown = {"path": paths[:, best, 0], "loss": losses[:, best, 0]}
    return {"rate": RATES[best], "steps": steps[best], "arrived": 1 - away[-1, best].mean(), **shown}


@np.errstate(all="ignore")  # the highest rates diverge
def run(seed: int, epochs: int = 10, repeats: int = 3) -> Outcome:
    rng = np.random.default_rng(seed)
    digits, diabetes, bowl = problems.digits(), problems.diabetes(slice(None)), problems.diabetes([2, 8])
    sizes = {"Batch": digits.rows, "Mini-batch": 32, "Stochastic": 1}
    batches = {name: tuned(digits, [shuffled(digits, size, epochs, rng)], "sgd") for name, size in sizes.items()}
    for name, size in sizes.items():
        steps = [[rng.permutation(bowl.rows)[:size]] for _ in range(PATH_STEPS)]
        batches[name]["path"] = descend(bowl, np.array([-0.7, 0.9]), np.array([PATH_RATE]), steps, "sgd")[:, 0]

    near_ridge = np.column_stack([rng.uniform(-0.85, -0.5, STARTS), 10 ** rng.uniform(-4, -3, STARTS)])
    far_out = np.column_stack([rng.uniform(-6, -4, STARTS), rng.uniform(1, 3, STARTS)])
    saddle = {name: race(problems.saddle(), near_ridge, rule) for name, rule in NAMES.items()}
    plateau = {name: race(problems.plateau(), far_out, rule) for name, rule in NAMES.items()}

    orders = [shuffled(digits, 128, 3 * epochs, rng) for _ in range(repeats)]
    rules = {name: tuned(digits, orders, rule) for name, rule in NAMES.items()}
    orders = [shuffled(diabetes, 8, 6 * epochs, rng) for _ in range(repeats)]
    schedules: Numbers = {name: tuned(diabetes, orders, "sgd", name) for name in SCHEDULES}

    numbers = {"batches": batches, "saddle": saddle, "plateau": plateau, "digits": rules, "schedules": schedules}
    findings = [
        f"Loss on the digits after {epochs} passes, by batch size: {_ranked(batches, _last_loss, '.3f')}.",
        f"Mean steps to get past the saddle and settle: {_arrivals(saddle)}.",
        f"Mean steps to cross the plateau and settle: {_arrivals(plateau)}.",
        f"Loss on the digits after {3 * epochs} passes, by rule: {_ranked(rules, _last_loss, '.3f')}.",
        f"Loss above the least possible on diabetes, by schedule: {_ranked(schedules, _last_loss, '.1e')}.",
        f"Each was given the best of {len(RATES)} learning rates, from {RATES[0]:g} to {RATES[-1]:g}.",
    ]
    figures = {
        "batches": _draw_batches(bowl, batches),
        "saddle": _draw_race("Getting past a saddle", problems.saddle(), saddle, (-1.0, 1.0, -1.45, 1.55)),
        "plateau": _draw_race("Crossing a plateau", problems.plateau(), plateau, (-6.6, 2.2, -2.2, 3.8)),
        "digits": _draw_rules(rules),
        "schedules": _draw_schedules(schedules),
    }
    for name, place in ("saddle", (0, 0)), ("minimum", (0, 1)), ("minimum", (0, -1)):
        figures["saddle"].axes[0].annotate(name, place, (7, -13 * (name == "saddle")), textcoords="offset points")
    return Outcome({"rates": RATES, **numbers}, findings, figures)


def _last_loss(result: Numbers) -> float:
    return result["loss"][-1]


def _ranked(results: Numbers, score: Callable[[Numbers], float], form: str) -> str:
    return listed(sorted(((name, score(result)) for name, result in results.items()), key=lambda pair: pair[1]), form)


def _arrivals(results: Numbers) -> str:
    late = [name for name, result in results.items() if result["arrived"] < 1]
    note = f" (some runs of {' and '.join(late)} were cut off at {STEPS})" if late else ""
    return _ranked(results, lambda result: result["steps"], ".0f") + note


def _contours(axes: Axes, problem: Problem, box: tuple[float, ...], start: np.ndarray) -> None:
    x, y = np.meshgrid(np.linspace(box[0], box[1], 200), np.linspace(box[2], box[3], 200))
    height = problem.loss(np.stack([x, y], -1)) ** 0.5  # the root spaces a bowl's contours evenly
    axes.contourf(x, y, height, 18, cmap="Greys", alpha=0.22)
    axes.contour(x, y, height, 18, colors=GREY, linewidths=0.4)
    axes.annotate("start", tuple(start), (-9, 8), textcoords="offset points", ha="center", zorder=10)
    axes.plot(*start, "ko", zorder=10)
    axes.set(xlim=box[:2], ylim=box[2:])


def _curves(axes: Axes, results: Numbers, title: str, xlabel: str, ylabel: str) -> None:
    for (name, result), colour in zip(results.items(), COLOURS, strict=False):
        axes.semilogy(result["loss"], c=colour, lw=2, label=f"{name} (rate {result['rate']:.2g})")
    style(axes, xlabel, ylabel)
    axes.set_title(title)


def _draw_batches(bowl: Problem, batches: Numbers) -> Figure:
    figure, (left, right) = slide("Gradients from every row, from 32, or from one", 2)
    _contours(left, bowl, (-0.9, 1.0, -0.1, 1.3), batches["Batch"]["path"][0])
    for i, (result, colour) in enumerate(zip(batches.values(), COLOURS, strict=False)):
        left.plot(*result["path"].T, "o-", c=colour, ms=3, lw=1.3, zorder=9 - i)
    left.set(title=f"Step by step: least squares on diabetes, all at rate {PATH_RATE}")
    left.set(xlabel="weight of body-mass index", ylabel="weight of triglycerides")
    _curves(right, batches, "Pass by pass: softmax regression on digits", "passes over the data", "training loss")
    right.legend(frameon=False, loc="center right")
    return figure


def _draw_race(title: str, problem: Problem, results: Numbers, box: tuple[float, ...]) -> Figure:
    figure, (*panels, last) = slide(f"{title}: the best rate for each rule, and its mean steps to settle", 3, 2)
    for axes, (name, result), colour in zip(panels, results.items(), COLOURS, strict=True):
        _contours(axes, problem, box, result["path"][0])
        axes.plot(*result["path"].T, "o-", c=colour, ms=3, lw=1)
        axes.set(xticks=[], yticks=[])
        axes.set_title(f"{name}, rate {result['rate']:.2g}: {result['steps']:.0f} steps", c=colour)
    _curves(last, results, "The loss along these paths", "steps", "loss")
    last.axhline(ARRIVED, c=GREY, ls=":")
    last.set(xlim=(0, 1.4 * max(result["steps"] for result in results.values())))
    last.set_ylim(ARRIVED / 2, 2 * max(result["loss"].max() for result in results.values()))
    return figure


def _draw_rules(rules: Numbers) -> Figure:
    figure, (left, right) = slide("Five update rules on real data: softmax regression on digits", 2)
    _curves(left, rules, "Each at its best rate", "passes over the data", "training loss")
    left.legend(frameon=False)
    for result, colour in zip(rules.values(), COLOURS, strict=True):
        right.loglog(RATES, result["last_loss_by_rate"], "o-", c=colour, ms=3)
        right.plot(result["rate"], _last_loss(result), "*", c=colour, ms=15)
    style(right, "learning rate", "final training loss")
    right.set(title="How each rate was chosen", ylim=(None, 3))
    return figure


def _draw_schedules(schedules: Numbers) -> Figure:
    figure, (left, right) = slide("Learning-rate schedules: mini-batch least squares on diabetes", 2)
    epochs = len(schedules["constant"]["loss"]) - 1
    for name, colour in zip(SCHEDULES, COLOURS, strict=False):
        left.plot([scheduled(schedules[name]["rate"], name, i / epochs) for i in range(epochs + 1)], c=colour, lw=2)
    style(left, "passes over the data", "learning rate")
    left.set_title("Each from its best starting rate")
    _curves(right, schedules, "Mean over several shuffles", "passes over the data", "loss above the least possible")
    right.legend(frameon=False, loc="lower left")
    return figure
