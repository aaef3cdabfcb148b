"""No line separates XOR. A product feature or a hidden layer moves the points to where one does."""

import warnings

import numpy as np
from matplotlib.figure import Figure
from sklearn.exceptions import ConvergenceWarning

from supervised.classical import MLPClassifier, Perceptron
from supervised.experiments.outcome import Outcome, slide
from supervised.experiments.plane import draw_points, draw_regions

CORNERS = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
SPREAD = 0.4


def sample(each: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A disc of points around each corner. The class is 1 where the two signs differ."""
    corners = CORNERS.repeat(each, 0)
    radius, angle = SPREAD * np.sqrt(rng.random(len(corners))), rng.uniform(0, 2 * np.pi, len(corners))
    offsets = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return corners + offsets, (corners[:, 0] != corners[:, 1]).astype(int)


def with_product(points: np.ndarray) -> np.ndarray:
    """x1, x2 and x1 x2."""
    return np.column_stack([points, points.prod(1)])


def run(seed: int, starts: int = 20) -> Outcome:
    rng = np.random.default_rng(seed)
    (x, y), (new_x, new_y) = sample(40, rng), sample(250, rng)
    seeds = rng.integers(2**31, size=starts)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # as the perceptron cannot
        line = Perceptron(random_state=seeds[0]).fit(x, y)
        product = Perceptron(random_state=seeds[0]).fit(with_product(x), y)
        settings = {"learning_rate_init": 0.03, "alpha": 0.4, "max_iter": 600}
        networks = [MLPClassifier(2, "tanh", random_state=each, **settings).fit(x, y) for each in seeds]
    network = min(networks, key=lambda model: model.loss_)  # two units are the fewest that do, and can get stuck
    hidden = np.tanh(x @ network.coefs_[0] + network.intercepts_[0])

    models = {
        "Perceptron": line.predict,
        "Perceptron with the feature x1 x2": lambda points: product.predict(with_product(points)),
        "Two hidden units": network.predict,
    }
    accuracy = {name: np.mean(predict(new_x) == new_y) for name, predict in models.items()}
    solved = sum(model.score(x, y) == 1 for model in networks)
    findings = [f"{name}: {share:.0%} of new points right." for name, share in accuracy.items()]
    findings.append(
        f"{solved} of {starts} random starts of that network separated the training points. The one shown has the "
        "least training loss."
    )

    boundaries, panels = slide("XOR: no single line separates the classes", 3)
    for axes, (name, predict) in zip(panels, models.items(), strict=True):
        draw_regions(axes, predict, x, y, f"{_typeset(name)}: {accuracy[name]:.0%}")
        axes.set(xlabel="$x_1$", ylabel="$x_2$", xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    numbers = {"accuracy": accuracy, "starts": starts, "starts_solved": solved, "points": x, "classes": y}
    figures = {"boundaries": boundaries, "representations": _draw_representations(x, y, hidden, network)}
    return Outcome(numbers | {"hidden": hidden}, findings, figures)


def _typeset(name: str) -> str:
    return name.replace("the feature x1 x2", "$x_1 x_2$")


def _draw_representations(x: np.ndarray, y: np.ndarray, hidden: np.ndarray, network: MLPClassifier) -> Figure:
    def last_layer(units: np.ndarray) -> np.ndarray:
        return (units @ network.coefs_[1] + network.intercepts_[1] > 0).ravel()

    figure, (given, made, learned) = slide("The same points, moved to where a line separates them", 3)
    draw_points(given, x, y)
    given.set(title="As given", xlabel="$x_1$", ylabel="$x_2$")
    by_hand = with_product(x)[:, [0, 2]]
    draw_regions(made, lambda points: points[:, 1] < 0, by_hand, y, "With a feature made by hand")
    made.set(xlabel="$x_1$", ylabel="$x_1 x_2$")
    draw_regions(learned, last_layer, hidden, y, "With features that were learned")
    learned.set(xlabel="first hidden unit", ylabel="second hidden unit")
    return figure
