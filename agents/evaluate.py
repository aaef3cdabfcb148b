"""Score a trained policy on fresh episodes."""

import json
import math
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import tyro
from msgspec import Meta

from agents.core.config import EpisodeCount
from agents.core.evaluation import Evaluation, episode_cap, evaluate
from agents.viewer.opening import RunFlags, open_run
from runkit import cli
from runkit.seeds import derive_seed
from runkit.settings import Count

# Environments stepped side by side. The count decides which episodes are played, so the workers must not change it.
PYTHON_ENVS, NATIVE_ENVS = 20, 1000


@dataclass(frozen=True, kw_only=True)
class Config(RunFlags):
    episodes: Annotated[EpisodeCount, tyro.conf.arg(aliases=["--eval-episodes"])] = 100  # How many to play.
    eval_max_steps: Count | None = None  # Cut episodes here. Default: the task's limit, or 10,000.
    native: bool = False  # Use the task's compiled twin, where it has one, instead of Gymnasium's own environment.
    workers: Annotated[int, Meta(ge=0, le=1024)] = 0  # Processes that share the environments, if those are slow.
    json: bool = False  # Print one JSON object, with every episode's return and length.


def score(config: Config) -> dict[str, Any]:
    folder, policy, task = open_run(config, config.native)
    count = min(config.episodes, NATIVE_ENVS if task.native else PYTHON_ENVS)
    rng = np.random.default_rng(derive_seed(config.seed, "evaluate actions")) if config.stochastic else None
    seed, cap = derive_seed(config.seed, "evaluate episodes"), episode_cap(task, config.eval_max_steps)
    with closing(task.batch(count, config.workers)) as envs:
        result = evaluate(policy.player(rng=rng), envs, config.episodes, seed, cap)
    played = {"run": str(folder), "env": task.name, "native": task.native, "seed": config.seed}
    return played | {"stochastic": config.stochastic, "threshold": task.reward_threshold, "cap": cap} | figures(result)


def figures(result: Evaluation) -> dict[str, Any]:
    returns = result.returns
    return result.summary() | {
        "interval": mean_interval(returns),
        "min": float(returns.min()),
        "max": float(returns.max()),
        "mean_length": float(result.lengths.mean()),
        "returns": returns.tolist(),
        "lengths": result.lengths.tolist(),
    }


def mean_interval(returns: np.ndarray) -> tuple[float, float] | None:
    """Student's 95% interval for the mean: mean +/- t s / sqrt(n). One episode gives none."""
    from scipy.special import stdtrit

    if (n := len(returns)) < 2:
        return None
    margin = stdtrit(n - 1, 0.975) * returns.std(ddof=1) / math.sqrt(n)
    return float(returns.mean() - margin), float(returns.mean() + margin)


def report(scored: dict[str, Any]) -> str:
    mean, threshold, interval = scored["eval_mean"], scored["threshold"], scored["interval"]
    rows = {"Mean return": f"{mean:.5g} +/- {scored['eval_std']:.3g} (standard deviation)"}
    if interval:
        rows["95% interval"] = f"{interval[0]:.5g} to {interval[1]:.5g}, for the mean"
    rows["Worst, best"] = f"{scored['min']:.5g}, {scored['max']:.5g}"
    rows["Mean length"] = f"{scored['mean_length']:,.1f} steps"
    if threshold is not None:
        close = ", but it lies within the interval" if interval and interval[0] < threshold < interval[1] else ""
        rows["Threshold"] = f"{threshold:g}: {'reached' if mean >= threshold else 'not reached'}{close}"
    if scored["eval_capped"]:
        cap = f"the cap of {scored['cap']:,} steps"
        rows["Capped"] = f"{scored['eval_capped']:,} never ended and were stopped at {cap}; see --eval-max-steps"
    title = (
        f"{scored['run']} on {scored['env']}{' (compiled twin)' * scored['native']}: "
        f"{scored['eval_episodes']:,} episode{'s' * (scored['eval_episodes'] > 1)}, "
        f"{'sampled' if scored['stochastic'] else 'greedy'} actions, seed {scored['seed']}"
    )
    return "\n".join([title, *(f"  {name:<14}{text}" for name, text in rows.items())])


def main() -> None:
    config = cli.parse(Config, __doc__)
    scored = score(config)
    print(json.dumps(scored) if config.json else report(scored))


if __name__ == "__main__":
    cli.run(main)
