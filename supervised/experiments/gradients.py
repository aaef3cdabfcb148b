"""Backpropagation checked by finite differences, and what is left of a gradient after many layers."""

import copy
import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from runkit.descent import Weights
from runkit.figures import BLUE, GREY, ORANGE, style
from runkit.hardware import seeded
from runkit.seeds import derive_seed
from supervised.classical.mlp_torch import network_of
from supervised.experiments.outcome import COLOURS, Numbers, Outcome, listed, slide
from supervised.nets.layers import he, orthogonal

NUDGES = np.logspace(-12, 0, 25)
ACTIVATIONS = {"sigmoid": "logistic", "tanh": "tanh", "ReLU": "relu"}
INITS: dict[str, Callable[[nn.Linear], nn.Linear]] = {  # a gain g gives weights the variance g^2 / inputs
    "small (gain 0.5)": partial(he, gain=0.5),
    "Xavier (gain 1)": partial(he, gain=1),
    "He (gain 1.41)": he,
    "orthogonal (gain 1.41)": orthogonal,
    "large (gain 3)": partial(he, gain=3),
}


def finite_differences(loss: Callable[[], Tensor], w: Tensor, places: Tensor, h: float) -> tuple[Tensor, Tensor]:
    """(L(w + h) - L(w)) / h and (L(w + h) - L(w - h)) / 2h, nudging one weight at a time."""
    here, above, below = loss(), [], []
    for i in places:
        original = w[i].clone()
        w[i] = original + h
        above.append(loss())
        w[i] = original - h
        below.append(loss())
        w[i] = original
    return (torch.stack(above) - here) / h, (torch.stack(above) - torch.stack(below)) / (2 * h)


def check(network: nn.Module, x: Tensor, y: Tensor, places: Tensor) -> Numbers:
    """How far each estimate is from backpropagation's gradient, as a share of that gradient's length."""
    weights = Weights(network)

    def loss() -> Tensor:
        return cross_entropy(network(x), y)

    exact = weights.gradient(loss())[places].numpy()
    with torch.no_grad():
        estimates = np.array([finite_differences(loss, weights.vector, places, h) for h in NUDGES])
    forward, central = (np.linalg.norm(estimates - exact, axis=2) / np.linalg.norm(exact)).T
    best = estimates[central.argmin(), 1]
    return {"forward_error": forward, "central_error": central, "backpropagation": exact, "best_estimate": best}


def gradient_by_layer(widths: list[int], activation: str, init: str, x: Tensor, y: Tensor) -> np.ndarray:
    """|dL/dz| at each hidden layer, for z before the activation, in a network that has not been trained."""
    sums = []
    for layer in network_of(widths, activation).double():
        if isinstance(layer, nn.Linear):
            x = INITS[init](layer)(x)
            sums.append(x)
        else:
            x = layer(x)
    return np.array([float(part.norm()) for part in torch.autograd.grad(cross_entropy(x, y), sums[:-1])])


def run(seed: int, depth: int = 30, width: int = 128, checked: int = 60) -> Outcome:
    pixels, labels = load_digits(return_X_y=True)
    with seeded(derive_seed(seed, "gradients")):
        rows = torch.randperm(len(labels))[:64]
        x, y = torch.tensor((pixels - pixels.mean()) / pixels.std())[rows], torch.tensor(labels)[rows]
        network = network_of([64, 16, 16, 10], "tanh")  # smooth: a nudge across ReLU's kink would spoil the estimate
        count = sum(part.numel() for part in network.parameters())
        places = torch.randperm(count)[:checked]
        checks = {
            "64 bits": check(copy.deepcopy(network).double(), x, y, places),
            "32 bits": check(network, x.float(), y, places),
        }
        widths = [64, *[width] * depth, 10]
        norms = {
            name: {init: gradient_by_layer(widths, activation, init, x, y) for init in INITS}
            for name, activation in ACTIVATIONS.items()
        }
    ratios = {name: {init: norm[0] / norm[-1] for init, norm in by_init.items()} for name, by_init in norms.items()}

    findings = [
        f"In {bits}, central differences match backpropagation to {errors['central_error'].min():.0e} "
        f"(at h = {NUDGES[errors['central_error'].argmin()]:.0e}), and forward ones to "
        f"{errors['forward_error'].min():.0e}."
        for bits, errors in checks.items()
    ]
    findings.append(
        f"For all {count:,} weights they would take {2 * count:,} forward passes; backpropagation takes one each way."
    )
    for name, by_init in ratios.items():
        steadiest = min(by_init, key=lambda init: abs(math.log(by_init[init])))
        figures = listed(((init.split()[0], ratio) for init, ratio in by_init.items()), ".2g")
        findings.append(f"{depth} {name} layers multiply the gradient by: {figures}. Steadiest: {steadiest}.")
    numbers = {"nudges": NUDGES, "checks": checks, "gradient_by_layer": norms, "first_over_last": ratios}
    return Outcome(numbers, findings, {"finite-differences": _draw_checks(checks), "vanishing": _draw_depth(norms)})


def _draw_checks(checks: Numbers) -> Figure:
    figure, (left, right) = slide("Finite differences against backpropagation", 2)
    left.axline((0, 0), slope=1, c=GREY, lw=1, label="equal")
    left.plot(checks["64 bits"]["backpropagation"], checks["64 bits"]["best_estimate"], "o", c=BLUE, label="a weight")
    style(left, "gradient by backpropagation", "gradient by central differences")
    left.set_title("A tanh network on digits, in 64 bits, at the best h")
    left.legend(frameon=False)
    for (bits, errors), line in zip(checks.items(), ("-", "--"), strict=True):
        for kind, colour in ("central", BLUE), ("forward", ORANGE):
            right.loglog(NUDGES, errors[f"{kind}_error"], line, c=colour, lw=2, label=f"{kind}, {bits}")
    style(right, "nudge h", "relative error")
    right.set_title("Rounding spoils a small h, and curvature a large one")
    right.legend(frameon=False, loc="lower left")
    return figure


def _draw_depth(norms: Numbers) -> Figure:
    figure, panels = slide("Vanishing and exploding gradients, before any training", len(norms))
    for axes, (name, by_init) in zip(panels, norms.items(), strict=True):
        axes.sharey(panels[0])
        axes.axhline(1, c="black", lw=0.8)
        for (init, norm), colour in zip(by_init.items(), COLOURS, strict=True):
            line = "--" if init.startswith("orthogonal") else "-"  # or it would hide He's
            axes.semilogy(np.arange(len(norm)) + 1, norm / norm[-1], line, c=colour, lw=2, label=init)
        style(axes, "layer (the gradient flows right to left)", "gradient, relative to the last layer's")
        axes.set_title(name)
        axes.label_outer()
    panels[-1].legend(title="initial weights", frameon=False, loc="lower right")
    return figure
