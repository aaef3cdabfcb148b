"""Training images a second: our classifier beside a plain PyTorch loop with a DataLoader, on the same network.

Nobody augments, and all have one batch size and thread count. They take turns, so a busy machine slows them alike.
"""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.common import print_table
from runkit import cli, precision
from runkit.settings import Count, Positive
from supervised.nets.backbones import make_backbone
from supervised.nets.vit import ViT
from supervised.vision.classify import Classify

CLASSES, BATCHES, WARM_UP, TURNS = 10, 10, 2, 5
Step = Callable[[], None]


class Case(NamedTuple):
    model: str
    channels: int
    side: int
    batch_size: int


CASES = [
    *(Case(model, 1, 28, 128) for model in ("lenet", "resnet", "vit")),
    *(Case(model, 3, 64, 128) for model in ("lenet", "resnet", "vit")),
    Case("resnet", 3, 224, 16),
]


@dataclass(frozen=True)
class Config:
    device: Literal["cpu", "cuda"] = "cpu"
    threads: Count = 1  # One CPU thread is timed by the processor's clock, and anything else by the wall's.
    seconds: Positive = 2.0  # For each loop on each network.
    sides: tuple[int, ...] = (28, 64, 224)
    models: tuple[str, ...] = ("lenet", "resnet", "vit")


def plain_loop(case: Case, images: np.ndarray, labels: np.ndarray, device: str) -> Step:
    """Its network has our layers, run in their order with none of our shortcuts."""
    backbone: Any = make_backbone(case.model, case.channels, case.side, case.side, {})
    # The ViT has no dropout, so eval mode only makes it run every block on every token, as is usual.
    layers = [backbone.eval()] if isinstance(backbone, ViT) else backbone.children()
    network = nn.Sequential(*layers, nn.Linear(backbone.size, CLASSES)).to(device)
    optimiser = torch.optim.AdamW(network.parameters())
    floats = (torch.tensor(images).permute(0, 3, 1, 2) / 255).clone(memory_format=torch.contiguous_format)
    data = TensorDataset(floats, torch.tensor(labels))
    loader = DataLoader(data, case.batch_size, shuffle=True, drop_last=True, pin_memory=device == "cuda")
    batches = itertools.chain.from_iterable(itertools.repeat(loader))

    def step() -> None:
        x, y = (tensor.to(device, non_blocking=True) for tensor in next(batches))
        optimiser.zero_grad()
        F.cross_entropy(network(x), y).backward()
        optimiser.step()

    return step


def our_loop(case: Case, images: np.ndarray, labels: np.ndarray, config: Config, **settings: object) -> Step:
    common = {"model": case.model, "size": case.side, "batch_size": case.batch_size, "shift": 0.0, "steps": 10**6}
    learner = Classify((images, labels), device=config.device, threads=config.threads, **common, **settings)
    learner.model.train()
    return lambda: learner.step(0.0)


def steps_a_second(step: Step, config: Config) -> float:
    clock = time.process_time if (config.device, config.threads) == ("cpu", 1) else time.perf_counter
    finish = getattr(torch, config.device).synchronize
    finish()
    started, steps = clock(), 0
    while not steps or clock() - started < config.seconds / TURNS:
        step()
        steps += 1
    finish()
    return steps / (clock() - started)


def row(case: Case, variants: dict[str, dict[str, object]], config: Config) -> list[str]:
    rng, count = np.random.default_rng(0), BATCHES * case.batch_size
    images = rng.integers(256, size=(count, case.side, case.side, case.channels), dtype=np.uint8)
    labels = np.arange(count) % CLASSES
    loops = [plain_loop(case, images, labels, config.device)]
    loops += [our_loop(case, images, labels, config, **settings) for settings in variants.values()]
    for step in loops * WARM_UP:
        step()
    turns = case.batch_size * np.array([[steps_a_second(step, config) for step in loops] for _ in range(TURNS)])
    plain, *ours = turns.T
    cells = (f"{_rate(rates)} ({median(rates / plain):.2f}x)" for rates in ours)
    return [case.model, f"{case.side} x {case.side}", str(case.batch_size), _rate(plain), *cells]


def _rate(turns: np.ndarray) -> str:
    return f"{median(turns):,.{int(median(turns) < 100)}f}"


def main() -> None:
    config = cli.parse(Config, __doc__)
    torch.set_num_threads(config.threads)
    wall, processor = time.perf_counter(), time.process_time()
    variants: dict[str, dict[str, object]] = {
        "ours with AdamW, float32": {"optimiser": "adam", "mixed_precision": False},
        "our default optimiser, float32": {"mixed_precision": False},
    }
    if precision.pays_on(torch.device(config.device)):
        variants |= {"ours with AdamW, bfloat16": {"optimiser": "adam"}, "our default optimiser, bfloat16": {}}
    cases = (case for case in CASES if case.side in config.sides and case.model in config.models)
    print_table(
        ["network", "images", "batch", "plain loop", *variants], (row(case, variants, config) for case in cases)
    )
    print(
        f"\n{time.perf_counter() - wall:.0f} s in all, and {time.process_time() - processor:.0f} s of processor time."
    )


if __name__ == "__main__":
    cli.run(main)
