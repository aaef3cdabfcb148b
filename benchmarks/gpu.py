"""PPO's steps a second on a GPU: on CartPole with thousands of environments, and beside SB3's on Catch from pixels.

Each is timed with CUDA graphs and without. `--device cpu` is a small trial of this command, and measures no GPU.
"""

import time
from contextlib import closing
from dataclasses import dataclass
from statistics import median
from typing import Any, Literal
from unittest.mock import patch

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO as SB3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger

from agents.ppo import PPO
from benchmarks.common import print_table, spread
from runkit import cli
from runkit.capture import Captured, capture
from runkit.capture.trace import Function
from runkit.hardware import Hardware
from runkit.settings import Count

CARTPOLE_GOAL, PIXEL_GOAL = 8e6, 5  # steps a second, and times SB3
ROLLOUT, MINIBATCHES, EPOCHS = 32, 4, 4
LR, CLIP, ENTROPY = 2.5e-4, 0.2, 0.01
WARM_UP = 3  # iterations, by the end of which every graph is recorded


@dataclass(frozen=True)
class Config:
    device: Literal["cuda", "cpu"] = "cuda"
    seeds: Count = 3
    host_only: bool = False  # Time only the host's share of a CartPole step, which needs no GPU.


def sizes(num_envs: int) -> dict[str, Any]:
    batch_size = num_envs * ROLLOUT // MINIBATCHES
    return {"num_envs": num_envs, "rollout_steps": ROLLOUT, "batch_size": batch_size, "epochs": EPOCHS}


def ours(env: str, num_envs: int, **settings: Any) -> PPO:
    one_step_exam = {"eval_every": 0, "eval_episodes": 1, "eval_max_steps": 1}
    return PPO(env, **sizes(num_envs), **one_step_exam, **settings)


def our_catch(num_envs: int, **settings: Any) -> PPO:
    rates = {"lr": LR, "lr_schedule": "constant", "clip_range": CLIP, "clip_schedule": "constant"}
    losses = {"entropy_weight": ENTROPY, "normalize_reward": False}
    return ours("Catch-v0", num_envs, pixels=True, encoder="cnn", hidden=(), **rates, **losses, **settings)


def their_catch(num_envs: int, seed: int, device: str) -> SB3:
    envs = make_vec_env(lambda: gym.make("envs.arcade:Catch-v0", observation="pixels"), num_envs, seed)
    shape: dict[str, Any] = {"n_steps": ROLLOUT, "batch_size": sizes(num_envs)["batch_size"], "n_epochs": EPOCHS}
    model = SB3("CnnPolicy", envs, LR, clip_range=CLIP, ent_coef=ENTROPY, seed=seed, device=device, **shape)
    model.set_logger(Logger(None, []))
    return model


def rate(learner: Any, num_envs: int, iterations: int, **options: Any) -> float:
    """The whole of `learn`, logging included. Both libraries end an iteration by waiting for the device."""
    learner.learn(WARM_UP * num_envs * ROLLOUT)
    steps, started = iterations * num_envs * ROLLOUT, time.perf_counter()
    learner.learn(steps, **options)
    return steps / (time.perf_counter() - started)


def our_rate(agent: PPO, iterations: int) -> float:
    with closing(agent):
        return rate(agent, agent.config.num_envs, iterations)


def cartpole_row(num_envs: int, iterations: int, config: Config) -> list[str]:
    def timed(compile: bool) -> str:
        settings = [{"seed": seed, "device": config.device, "compile": compile} for seed in range(config.seeds)]
        return spread([our_rate(ours("CartPole-v1", num_envs, **each), iterations) for each in settings], ",.0f")

    return [f"CartPole, {num_envs:,} environments", timed(True), timed(False), "", "", f"{CARTPOLE_GOAL:,.0f}"]


def catch_row(num_envs: int, iterations: int, config: Config, mixed: bool) -> list[str]:
    trials = []
    for seed in range(config.seeds):
        shared = {"seed": seed, "device": config.device, "mixed_precision": mixed}
        graphed, plain = (our_catch(num_envs, compile=on, **shared) for on in (True, False))
        model = their_catch(num_envs, seed, config.device)
        own, other = (sum(weights.numel() for weights in side.policy.parameters()) for side in (graphed, model))
        if own != other:
            raise AssertionError(f"The networks differ: ours has {own:,} parameters and SB3's {other:,}.")
        own_rates = [our_rate(agent, iterations) for agent in (graphed, plain)]
        trials.append([*own_rates, rate(model, num_envs, iterations, reset_num_timesteps=False)])
    precision = "bfloat16" if graphed.hardware and graphed.hardware.mixed else "float32"
    title = f"Catch from pixels, {num_envs:,} environments, ours in {precision}"
    speeds = [f"{median(side):,.0f}" for side in zip(*trials, strict=True)]
    return [title, *speeds, spread([trial[0] / trial[2] for trial in trials], ".3g"), f"{PIXEL_GOAL} times SB3"]


def host_nanoseconds(num_envs: int, seed: int) -> float:
    """A CartPole step with a GPU that takes no time: a captured function only has its arguments copied, as for sending.

    It gives its first answer ever after, so episodes are as short as they can be, and resets as frequent.
    """

    def instant(hardware: Hardware, function: Function, *examples: Any) -> Captured:
        results = capture(function, *examples, device=hardware.device, compiled=False)(*examples)
        staged = [np.array(example) for example in examples]

        def stage(*values: Any) -> tuple[np.ndarray, ...]:
            for array, value in zip(staged, values, strict=True):
                array[...] = value
            return results

        return stage

    with patch.object(Hardware, "capture", instant), patch("agents.core.rollout.CHUNK", num_envs * ROLLOUT):
        return 1e9 / our_rate(ours("CartPole-v1", num_envs, seed=seed, device="cpu", threads=1), 20)


def main() -> None:
    config = cli.parse(Config, __doc__)
    if config.host_only:
        times = {count: [host_nanoseconds(count, seed) for seed in range(config.seeds)] for count in (4096, 16_384)}
        rows = [[f"{count:,}", spread(each, ".0f"), f"{1e9 / CARTPOLE_GOAL:.0f}"] for count, each in times.items()]
        print_table(["environments", "host's nanoseconds a step", "budget, with the GPU's"], rows)
        return
    Hardware.choose(torch.nn.Identity(), 1, config.device, None, compile=False)  # refuses an absent device
    real = config.device == "cuda"
    rows = [cartpole_row(count, 100 if real else 2, config) for count in ((4096, 16_384) if real else (64,))]
    rows += [catch_row(128 if real else 2, 20 if real else 1, config, mixed) for mixed in (True, False)]
    where = torch.cuda.get_device_name() if real else "the CPU (no GPU figure)"
    print_table([f"steps a second on {where}", "Palaestra", "with --no-compile", "SB3", "over SB3", "goal"], rows)


if __name__ == "__main__":
    cli.run(main)
