"""Draw what a first course shows: optimisers, overfitting, double descent, XOR, gradients and Voronoi cells."""

import importlib
import textwrap
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits
from tyro.conf import Positional

from runkit.cli import parse, run
from runkit.errors import UserError
from runkit.figures import save
from runkit.runs import SUMMARY, default_folder, locked
from runkit.settings import Natural
from runkit.storage import write_json

EXPERIMENTS = {
    "optimizers": "Batch sizes, update rules and schedules, on a saddle, a plateau and real data.",
    "overfitting": "Polynomials of rising degree, and two cures: regularisation and early stopping.",
    "double-descent": "Test error peaks where a model can just fit its data, and then falls again.",
    "xor": "A perceptron fails where a product feature or a hidden layer succeeds.",
    "gradients": "Finite differences check backpropagation, and gradients vanish or explode with depth.",
    "voronoi": "The nearest neighbour's cells under each distance, and how k smooths the boundary.",
}


@dataclass(frozen=True)
class Config:
    name: Positional[str] = ""  # An experiment, or all. Leave it out to list them.
    seed: Natural = 0  # Draws the data, the starting weights and the order of batches.
    out: str | None = None  # A new or empty folder. Default: runs/experiments/<name>/<time>-s<seed>.


def main(config: Config) -> None:
    if not config.name:
        listing = "\n".join(f"  {name:<15} {about}" for name, about in EXPERIMENTS.items())
        print(f"Name one of these, or all:\n{listing}")
        return
    name = config.name.lower().replace("_", "-").replace("optimisers", "optimizers")
    if name not in (*EXPERIMENTS, "all"):
        raise UserError(f"There is no experiment named {config.name!r}. Choose from {', '.join(EXPERIMENTS)} or all.")
    folder = Path(config.out).expanduser() if config.out else default_folder("experiments", name, config.seed)
    if folder.is_dir() and any(path.name != ".lock" for path in folder.iterdir()):
        raise UserError(f"{folder} is not empty, and nothing is overwritten. Choose another folder.")
    with locked(folder):
        for each in EXPERIMENTS if name == "all" else [name]:
            perform(each, config.seed, folder / each if name == "all" else folder)


def perform(name: str, seed: int, folder: Path) -> None:
    print(f"{name}: {EXPERIMENTS[name]}", flush=True)
    experiment = importlib.import_module(f"supervised.experiments.{name.replace('-', '_')}")
    with threadpool_limits(1):  # on matrices this small, more threads only wait for each other
        outcome = experiment.run(seed)
    folder.mkdir(exist_ok=True)
    for stem, figure in outcome.figures.items():
        save(figure, folder / f"{stem}.png")
    write_json(folder / SUMMARY, {"experiment": name, "seed": seed, "findings": outcome.findings, **outcome.plain()})
    for finding in outcome.findings:
        print(textwrap.fill(finding, 100, initial_indent="  - ", subsequent_indent="    ", break_on_hyphens=False))
    print(f"  Wrote {', '.join(f'{stem}.png' for stem in outcome.figures)} and {SUMMARY} to {folder}\n", flush=True)


if __name__ == "__main__":
    run(lambda: main(parse(Config, __doc__)))
