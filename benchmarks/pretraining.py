"""Catch from pixels: how soon PPO reaches the threshold on a frozen, pretrained encoder, and how soon from scratch.

Each seed records its own frames of random play and trains its own encoder. Seconds are processor time on one thread.
"""

import math
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from agents import record
from agents.ppo import PPO
from benchmarks.common import print_table, processor_seconds_to_learn, spread
from generative.vae import VAE
from runkit import cli
from runkit.settings import Count, Natural

TASK, THRESHOLD = "Catch-v0", 0.9
ON_ONE_THREAD: dict[str, Any] = {"threads": 1, "device": "cpu"}


@dataclass(frozen=True)
class Config:
    seeds: Count = 5
    first_seed: Natural = 0
    frames: Count = 5000  # Of random play.
    vae_steps: Count = 1000


def trial(seed: int, config: Config, folder: Path) -> dict[str, tuple[float, int, float]]:
    """For each encoder: seconds and steps to the threshold, and seconds of pretraining."""
    started, frames = time.process_time(), str(folder / "frames")
    record.record(record.Config(run="random", env=TASK, pixels=True, steps=config.frames, seed=seed, out=frames))
    VAE(frames, steps=config.vae_steps, eval_every=0, seed=seed, out=folder / "vae", **ON_ONE_THREAD).learn()
    pretraining = time.process_time() - started
    VAE(frames, steps=1, lr=1e-30, seed=seed, out=folder / "untrained", **ON_ONE_THREAD).learn()

    def learned(**settings: Any) -> tuple[float, int]:
        agent = PPO(TASK, pixels=True, seed=seed, stop_at=THRESHOLD, eval_every=2048, **ON_ONE_THREAD, **settings)
        return processor_seconds_to_learn(agent), agent.steps

    return {
        "from scratch": (*learned(), 0),
        "the VAE's network, from scratch": (*learned(encoder=folder / "untrained"), 0),
        "the VAE's network, untrained and frozen": (*learned(encoder=folder / "untrained", freeze_encoder=True), 0),
        "the VAE, frozen": (*learned(encoder=folder / "vae", freeze_encoder=True), pretraining),
    }


def main() -> None:
    config, trials = cli.parse(Config, __doc__), []
    for seed in range(config.first_seed, config.first_seed + config.seeds):
        with tempfile.TemporaryDirectory() as folder:
            trials.append(trial(seed, config, Path(folder)))
    scratch = median(each["from scratch"][0] for each in trials)
    rows = []
    for name in trials[0]:
        seconds, steps, pretraining = zip(*(each[name] for each in trials), strict=True)
        share = f"{median(seconds) / scratch:.2f}"
        reached = f"{sum(map(math.isfinite, seconds))} of {len(seconds)}"
        rows.append([name, reached, spread(seconds, ".3g"), share, spread(steps, ",.0f"), f"{median(pretraining):.0f}"])
    print_table(
        ["encoder", f"reach {THRESHOLD}", "seconds", "share of scratch's", "steps", "seconds to pretrain"], rows
    )


if __name__ == "__main__":
    cli.run(main)
