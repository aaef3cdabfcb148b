"""A model that is too flexible learns the noise. A penalty on the weights cures that, and so does stopping early."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes

from runkit.figures import BLUE, GREY, ORANGE, style
from supervised.classical import LinearRegression, MLPRegressor, PolynomialFeatures, Ridge, StandardScaler
from supervised.experiments.outcome import COLOURS, Numbers, Outcome, slide

ROWS, NOISE, HIGHEST = 20, 0.3, 15
DEGREES, ALPHAS = np.arange(1, HIGHEST + 1), np.logspace(-12, 2, 15)
LINE = np.linspace(-1, 1, 300)
GREEN = COLOURS[2]


def truth(x: np.ndarray) -> np.ndarray:
    return np.sin(np.pi * x)


def sample(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One noisy point in each of `ROWS` equal stretches of [-1, 1]."""
    x = 2 * (np.arange(ROWS) + rng.random(ROWS)) / ROWS - 1
    return x, truth(x) + rng.normal(0, NOISE, ROWS)


def polynomial(x: np.ndarray, y: np.ndarray, degree: int, alpha: float) -> tuple[np.ndarray, float, float]:
    """The fitted curve, its squared error on these points, and its expected squared error on new ones."""
    powers = PolynomialFeatures(degree, include_bias=False).fit_transform(np.concatenate([x, LINE])[:, None])
    model = (Ridge(alpha) if alpha else LinearRegression()).fit(powers[: len(x)], y)
    fitted, curve = np.split(model.predict(powers), [len(x)])
    return curve, np.mean((fitted - y) ** 2), np.mean((curve - truth(LINE)) ** 2) + NOISE**2


def sweep(samples: list[tuple[np.ndarray, np.ndarray]], models: list[tuple[int, float]]) -> Numbers:
    """Median errors over the samples, since a few wild fits would rule a mean; and the first sample's curves."""
    train, test = np.median([[polynomial(*points, *model)[1:] for model in models] for points in samples], 0).T
    shown = [0, test.argmin(), len(models) - 1]
    curves = [polynomial(*samples[0], *models[i])[0] for i in shown]
    return {"train": train, "test": test, "shown": shown, "curves": curves}


def overtrain(epochs: int, rng: np.random.Generator) -> Numbers:
    """A network's error after each epoch, as a share of the target's variance. Only validation rows choose the stop."""
    x, y = load_diabetes(return_X_y=True)
    parts = dict(zip(("train", "validation", "test"), np.array_split(rng.permutation(len(y)), 3), strict=True))
    x = StandardScaler().fit(x[parts["train"]]).transform(x)
    model = MLPRegressor((64, 64), alpha=0, batch_size=50, random_state=rng.integers(2**31))
    squares = np.array(
        [(model.partial_fit(x[parts["train"]], y[parts["train"]]).predict(x) - y) ** 2 for _ in range(epochs)]
    )
    errors = {name: squares[:, rows].mean(1) / y.var() for name, rows in parts.items()}
    return errors | {"best_epoch": errors["validation"].argmin() + 1}


def run(seed: int, repeats: int = 100, epochs: int = 400) -> Outcome:
    rng = np.random.default_rng(seed)
    samples = [sample(rng) for _ in range(repeats)]
    degree = {"degrees": DEGREES} | sweep(samples, [(degree, 0) for degree in DEGREES.tolist()])
    ridge = {"alphas": ALPHAS} | sweep(samples, [(HIGHEST, alpha) for alpha in ALPHAS])
    stopping = overtrain(epochs, rng)

    best, stop = degree["test"].argmin(), stopping["best_epoch"]
    findings = [
        f"From degree 1 to {HIGHEST}, the error on the {ROWS} training points goes from {degree['train'][0]:.3f} to "
        f"{degree['train'][-1]:.3f}. The noise alone would give {NOISE**2:.3f}.",
        f"On new points it is least at degree {DEGREES[best]} ({degree['test'][best]:.3f}), and "
        f"{degree['test'][-1]:.3g} at degree {HIGHEST}. These are medians over {repeats} samples.",
        f"A ridge penalty of {ALPHAS[ridge['test'].argmin()]:g} brings degree {HIGHEST} to {ridge['test'].min():.3f}.",
        f"On diabetes, validation stops a network at epoch {stop}, with a test error of "
        f"{stopping['test'][stop - 1]:.2f}. By epoch {epochs} that is {stopping['test'][-1]:.2f}, and the training "
        f"error {stopping['train'][-1]:.3f}.",
    ]
    by_degree, by_alpha = [f"degree {d}" for d in DEGREES], [f"penalty {alpha:g}" for alpha in ALPHAS]
    figures = {
        "degree": _draw_sweep("Too stiff, about right, too flexible", samples[0], degree, DEGREES, by_degree),
        "regularisation": _draw_sweep(f"Degree {HIGHEST} with a ridge penalty", samples[0], ridge, ALPHAS, by_alpha),
        "early-stopping": _draw_stopping(stopping),
    }
    figures["degree"].axes[-1].set(xlabel="degree", xticks=DEGREES[::2])
    figures["regularisation"].axes[-1].set(xlabel="penalty", xscale="log")
    numbers = {"points": samples[0], "degree": degree, "regularisation": ridge, "early_stopping": stopping}
    return Outcome(numbers, findings, figures)


def _draw_sweep(title: str, points: tuple, result: Numbers, values: np.ndarray, names: list[str]) -> Figure:
    figure, (*panels, last) = slide(title, 2, 2)
    for axes, i, curve in zip(panels, result["shown"], result["curves"], strict=True):
        axes.plot(LINE, truth(LINE), "--", c=GREY, label="truth")
        axes.plot(LINE, curve, c=ORANGE, lw=2.5, label="fit")
        axes.plot(*points, "o", c=BLUE, label="training points")
        style(axes, "x", "y")
        axes.set(title=names[i].capitalize(), ylim=(-2, 2))
    panels[1].legend(frameon=False, loc="upper left")
    last.semilogy(values, result["train"], "o-", c=BLUE, label="training points")
    last.semilogy(values, result["test"], "o-", c=ORANGE, label="new points")
    last.axhline(NOISE**2, c=GREY, ls=":", label="noise")
    style(last, "", "squared error")
    last.set_title("Median over many samples")
    last.legend(frameon=False, loc="upper center")
    return figure


def _draw_stopping(errors: Numbers) -> Figure:
    figure, (axes,) = slide("Early stopping: a network on diabetes", 1)
    epochs, stop = np.arange(len(errors["train"])) + 1, errors["best_epoch"]
    for name, colour in ("train", BLUE), ("validation", GREEN), ("test", ORANGE):
        axes.semilogx(epochs, errors[name], c=colour, lw=2.5, label=name)
    axes.axvline(stop, c=GREY, ls="--", label=f"least validation error: epoch {stop}")
    style(axes, "epoch", "squared error / the target's variance")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(frameon=False, loc="lower left")
    return figure
