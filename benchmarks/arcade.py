"""Breakout and Snake from pixels: how soon our PPO reaches the score that SB3's has after ten minutes.

Both train on one thread, and the clock is that thread's processor time in training, so other work hardly moves it.
"""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, Literal

import gymnasium as gym
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from agents.ppo import PPO
from benchmarks.common import print_table, processor_seconds_to_learn, spread
from runkit import cli
from runkit.settings import Count, Positive

GAMES = ("MiniBreakout-v0", "Snake-v0")
# For SB3: the zoo's settings for Atari, or the sizes and rates of our Breakout preset, with its own CNN.
SETTINGS: dict[str, dict[str, Any]] = {
    "zoo": {"n_envs": 8, "n_steps": 128, "n_epochs": 4, "learning_rate": 2.5e-4, "clip_range": 0.1},
    "tuned": {"n_envs": 64, "n_steps": 32, "n_epochs": 2, "learning_rate": 1.5e-3, "gamma": 0.97, "gae_lambda": 0.8},
}
EPISODES = 200


@dataclass(frozen=True)
class Config:
    seeds: Count = 3
    minutes: Positive = 10  # That SB3 trains for.
    games: tuple[str, ...] = GAMES
    settings: Literal["zoo", "tuned"] = "zoo"  # SB3's.
    keep: str | None = None  # A folder for SB3's scores. Those already in it are not measured again.
    only_sb3: bool = False


def sb3_result(game: str, seed: int, config: Config) -> dict[str, float]:
    """Its score is the better of greedy and sampled play."""
    path = Path(config.keep, f"{game}-{config.settings}-{config.minutes:g}-{seed}.json") if config.keep else None
    if path and path.exists():
        return json.loads(path.read_text())

    def make() -> gym.Env:
        return gym.make(f"envs.arcade:{game}", observation="pixels")

    settings, end = dict(SETTINGS[config.settings]), time.process_time() + 60 * config.minutes
    if config.settings == "tuned":  # whose rate falls to 0 over the run; the zoo's hardly falls in so few steps
        rate = settings["learning_rate"]
        settings["learning_rate"] = lambda _: rate * max(end - time.process_time(), 0) / (60 * config.minutes)
    envs = make_vec_env(make, settings.pop("n_envs"))
    model = sb3.PPO("CnnPolicy", envs, batch_size=256, ent_coef=0.01, seed=seed * 1000, device="cpu", **settings)
    model.learn(10**9, callback=lambda *_: time.process_time() < end)
    exam = make_vec_env(make, 20, seed=10**6)
    scores = [evaluate_policy(model, exam, EPISODES, greedy)[0] for greedy in (True, False)]
    result = {"score": float(max(scores)), "steps": model.num_timesteps}  # type: ignore[arg-type]
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return result


def row(game: str, config: Config) -> list[str]:
    theirs = [sb3_result(game, seed, config) for seed in range(config.seeds)]
    scores = [result["score"] for result in theirs]
    cells = [game, spread(scores, ".1f"), f"{median(result['steps'] for result in theirs):,.0f}"]
    if config.only_sb3:
        return cells
    settings = {"pixels": True, "threads": 1, "device": "cpu", "eval_every": 32_768, "eval_episodes": EPISODES}
    ours = [PPO(game, seed=seed, stop_at=median(scores), **settings) for seed in range(config.seeds)]
    seconds = [processor_seconds_to_learn(agent) for agent in ours]
    fresh = spread([agent.summary["eval_mean"] for agent in ours], ".1f")
    return [*cells, spread(seconds, ".0f"), f"{median(seconds) / 60 / config.minutes:.2f}", fresh]


def main() -> None:
    config = cli.parse(Config, __doc__)
    torch.set_num_threads(1)
    header = [
        "game",
        "SB3's score",
        "its steps",
        "our seconds to that median",
        "share of its time",
        "ours, fresh seeds",
    ]
    print_table(header[: 3 if config.only_sb3 else None], (row(game, config) for game in config.games))


if __name__ == "__main__":
    cli.run(main)
