"""Steps a second of PPO on Pong beside SB3's, with the same network, settings and emulator, on one core."""

import time
from contextlib import closing
from dataclasses import dataclass
from statistics import median
from typing import Any

import torch
from stable_baselines3 import PPO as SB3
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecFrameStack

from agents.ppo import PPO
from benchmarks.common import keep_to_one_core, print_table, spread
from runkit import cli
from runkit.settings import Count

ENV = "ALE/Pong-v5"
ENVS, ROLLOUT, MINIBATCH, EPOCHS = 8, 128, 256, 4
LR, CLIP, ENTROPY = 2.5e-4, 0.1, 0.01
ITERATION = ENVS * ROLLOUT


@dataclass(frozen=True)
class Config:
    seeds: Count = 3  # Each times both libraries in turn.
    iterations: Count = 4  # Of 1,024 steps each, after one to warm up.
    mixed_precision: bool = True  # Let ours train in bfloat16 where the processor has it, as it does by default.


def ours(seed: int, mixed_precision: bool) -> PPO:
    sizes = {"num_envs": ENVS, "rollout_steps": ROLLOUT, "batch_size": MINIBATCH, "epochs": EPOCHS, "hidden": ()}
    rates = {"lr": LR, "lr_schedule": "constant", "clip_range": CLIP, "clip_schedule": "constant"}
    losses = {"entropy_weight": ENTROPY, "normalize_reward": False, "mixed_precision": mixed_precision}
    one_step_exam = {"eval_every": 0, "eval_episodes": 1, "eval_max_steps": 1}
    return PPO(ENV, seed=seed, device="cpu", threads=1, **sizes, **rates, **losses, **one_step_exam)


def theirs(seed: int) -> SB3:
    """Its wrapper skips frames, so the emulator must not. Sticky actions stay on for both, and games are whole."""
    whole_games = {"terminal_on_life_loss": False}
    envs = make_atari_env(ENV, ENVS, seed, env_kwargs={"frameskip": 1}, wrapper_kwargs=whole_games)
    sizes: dict[str, Any] = {"n_steps": ROLLOUT, "batch_size": MINIBATCH, "n_epochs": EPOCHS}
    rates: dict[str, Any] = {"learning_rate": LR, "clip_range": CLIP, "ent_coef": ENTROPY}
    model = SB3("CnnPolicy", VecFrameStack(envs, 4), seed=seed, device="cpu", **sizes, **rates)
    model.set_logger(Logger(None, []))
    return model


def parameters(network: Any) -> int:
    return sum(weight.numel() for weight in network.parameters())


def rates(seed: int, config: Config) -> tuple[float, float]:
    with closing(ours(seed, config.mixed_precision)) as agent:
        model = theirs(seed)
        if (own := parameters(agent.policy)) != (other := parameters(model.policy)):
            raise AssertionError(f"The networks differ: ours has {own:,} parameters and SB3's {other:,}.")
        steps = config.iterations * ITERATION
        return _rate(agent, steps), _rate(model, steps, reset_num_timesteps=False)


def _rate(learner: Any, steps: int, **options: Any) -> float:
    """The whole of `learn`, logging included."""
    learner.learn(ITERATION)
    started = time.perf_counter()
    learner.learn(steps, **options)
    return steps / (time.perf_counter() - started)


def main() -> None:
    config = cli.parse(Config, __doc__)
    keep_to_one_core()
    torch.set_num_threads(1)
    trials = [rates(seed, config) for seed in range(config.seeds)]
    speeds = [f"{median(side):,.0f}" for side in zip(*trials, strict=True)]
    ratio = spread([own / other for own, other in trials], ".3g")
    print_table(["steps a second", "Palaestra", "SB3", "over SB3"], [["PPO on Pong", *speeds, ratio]])


if __name__ == "__main__":
    cli.run(main)
