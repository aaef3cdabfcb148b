"""Least squares on random features of digits. Test error peaks where there are just enough features to fit exactly.

There the one exact fit needs huge weights. With more features there are many, and the pseudo-inverse takes the
shortest.
"""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from runkit.figures import BLUE, GREY, ORANGE, style
from supervised.classical import LinearRegression, Ridge
from supervised.experiments.outcome import COLOURS, Numbers, Outcome, slide

SHARES = np.array([0.02, 0.04, 0.07, 0.12, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2, 3, 5, 10, 20])
ALPHA = 0.1
MEASURES = ("train_mistakes", "test_mistakes", "train_squared_error", "test_squared_error", "weight_norm")


def trial(x: np.ndarray, labels: np.ndarray, rows: int, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The `MEASURES` as [count, model, measure], for one split and one random ReLU layer, whose units come in turn."""
    order = rng.permutation(len(x))
    x, labels = x[order], labels[order]
    units, targets = np.maximum(x @ rng.normal(size=(x.shape[1], counts.max())), 0), np.eye(10)[labels]

    def measured(model: LinearRegression | Ridge, count: int) -> list[float]:
        features = units[:, :count] / np.sqrt(count)
        outputs = model.fit(features[:rows], targets[:rows]).predict(features)
        by_row = outputs.argmax(1) != labels, ((outputs - targets) ** 2).sum(1)
        means = [part.mean() for values in by_row for part in np.split(values, [rows])]
        return [*means, float(np.linalg.norm(model.coef_))]

    return np.array([[measured(model, count) for model in (LinearRegression(), Ridge(ALPHA))] for count in counts])


def run(seed: int, rows: int = 200, repeats: int = 5) -> Outcome:
    rng = np.random.default_rng(seed)
    pixels, labels = load_digits(return_X_y=True)
    x = pixels - pixels.mean(0)
    x /= np.linalg.norm(x, axis=1).mean()
    counts = np.unique(np.maximum(np.round(SHARES * rows).astype(int) - 1, 1))  # the intercept is one more weight
    medians = np.median([trial(x, labels, rows, counts, rng) for _ in range(repeats)], 0)
    plain, ridge = (dict(zip(MEASURES, medians[:, i].T, strict=True)) for i in range(2))

    weights, mistakes = counts + 1, plain["test_mistakes"]
    peak = plain["test_squared_error"].argmax()
    dip = mistakes[: peak + 1].argmin()
    findings = [
        f"With {rows} training digits, test mistakes first fall to {mistakes[dip]:.1%}, at {weights[dip]} weights for "
        "each class.",
        f"They peak at {mistakes[peak]:.1%} with {weights[peak]} weights, where the training error is "
        f"{plain['train_squared_error'][peak]:.0e} and the weights' length is {plain['weight_norm'][peak]:,.0f}.",
        f"At {weights[-1]:,} weights they are {mistakes[-1]:.1%}, and the length is {plain['weight_norm'][-1]:,.0f}.",
        f"With a ridge penalty of {ALPHA}, mistakes at {weights[peak]} weights are {ridge['test_mistakes'][peak]:.1%}.",
    ]
    numbers = {"rows": rows, "weights": weights, "least_squares": plain, "ridge": ridge}
    return Outcome(numbers, findings, {"double-descent": _draw(rows, weights, plain, ridge)})


def _draw(rows: int, weights: np.ndarray, plain: Numbers, ridge: Numbers) -> Figure:
    figure, (left, right) = slide(f"Double descent: least squares on random features of {rows} digits", 2)
    left.semilogx(weights, plain["test_mistakes"], "o-", c=ORANGE, lw=2.5, ms=4, label="test")
    left.semilogx(weights, plain["train_mistakes"], "o-", c=BLUE, lw=2, ms=4, label="train")
    left.semilogx(weights, ridge["test_mistakes"], "--", c=COLOURS[2], lw=2, label="test, with ridge")
    left.yaxis.set_major_formatter("{x:.0%}")
    right.loglog(weights, plain["weight_norm"], "o-", c=ORANGE, lw=2.5, ms=4, label="least squares")
    right.loglog(weights, ridge["weight_norm"], "--", c=COLOURS[2], lw=2, label="with ridge")
    for axes, title, ylabel in (left, "The error", "digits misread"), (right, "Its cause", "length of the weights"):
        axes.axvline(rows, c=GREY, ls=":", label="weights = rows")
        style(axes, "weights for each class", ylabel)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set_title(title)
        axes.legend(frameon=False, loc="upper right")
    return figure
