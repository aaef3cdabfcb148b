"""Train our agent and Stable-Baselines3's on one task, and report how they compare."""

import shlex
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta

from agents.core.config import EpisodeCount
from agents.study import folder as stored
from agents.study.matchup import Matchup, agent_class, prepare
from agents.study.trial import SIDES, Trial, run_trial
from runkit import cli, runs
from runkit.jobs import Job, cores, run_jobs
from runkit.settings import Count, Finite, build, read_settings

if TYPE_CHECKING:
    from agents.study.results import Results


@dataclass(frozen=True, kw_only=True)
class CompareConfig:
    env: str  # A Gymnasium id, module:Id or module:EnvClass. `python -m envs` lists the ids.
    env_kwargs: dict[str, Any] = field(default_factory=dict)  # The environment's arguments: '{"g": 9.81}'.
    algo: Literal["ppo"] = "ppo"  # The algorithm of both sides.
    settings: Literal["tuned", "matched"] = "tuned"  # tuned: our presets against the zoo's. matched: ours for both.
    config: str | None = None  # A TOML, YAML or JSON file of our agent's hyperparameters.
    seeds: Annotated[int, Meta(ge=1, le=1000)] = 5  # Runs of each side. A verdict takes 4 or more.
    steps: Count | None = None  # The budget of both sides. Default: our agent's for the task.
    eval_every: Count | None = None  # Steps between evaluations. Default: about 25 times a run.
    eval_episodes: EpisodeCount | None = None  # In each evaluation. Default: 20.
    threshold: Finite | None = None  # The mean return that counts as solved. Default: the task's own.
    native: bool = True  # Train our side on the task's compiled twin where it has one.
    jobs: Count | None = None  # Trials at once. Default: one for each core.
    out: str | None = None  # The folder; name it again to run only what is missing. Default: under runs/compare.


def compare(config: CompareConfig) -> "Results":
    """Run the trials that the folder lacks, and write the report."""
    folder = Path(config.out).expanduser() if config.out else None
    if folder:
        stored.check_usable(folder)
    matchup = prepare(config.env, config.algo, config.settings, **_our_settings(config))
    folder = folder or runs.default_folder("compare", matchup.name, seed=0)
    with runs.locked(folder):
        stored.claim(folder, matchup)
        seeds = config.seeds
        while all(stored.is_finished(folder, side, seeds) for side in SIDES):  # a report never drops finished seeds
            seeds += 1
        print(f"{matchup.title}, {matchup.settings} settings: {seeds} x {matchup.steps:,} steps a side")
        print(f"Writing to {folder}", flush=True)
        try:
            trials = _trials(matchup, seeds, folder, config.jobs or cores())
        except KeyboardInterrupt:
            print(f"\nFinished trials are kept. To go on, repeat the command with --out {shlex.quote(str(folder))}")
            raise

        from agents.study.report import PAGE, print_results, write_report
        from agents.study.results import Results

        results = Results(matchup, trials, matchup.reward_threshold if config.threshold is None else config.threshold)
        print_results(results)
        write_report(results, folder)
    print(f"\nReport: {folder / PAGE}\nTry next:\n  tensorboard --logdir {shlex.quote(str(folder))}")
    print(f"  python -m agents.watch {shlex.quote(str(stored.trial_folder(folder, 'palaestra', 0)))}")
    return results


def _our_settings(config: CompareConfig) -> dict[str, Any]:
    flags = {name: getattr(config, name) for name in ("steps", "eval_every", "eval_episodes")}
    flags |= {"env_kwargs": config.env_kwargs or None, "native": None if config.native else False}
    settings = read_settings(config.config) if config.config else {}
    build(agent_class(config.algo).config_class, settings)  # refuses names that are not the agent's, such as algo
    settings.pop("env", None)
    return settings | {name: value for name, value in flags.items() if value is not None}


def _trials(matchup: Matchup, seeds: int, folder: Path, processes: int) -> list[Trial]:
    """The sides take turns, so that a busy spell on the machine slows both."""
    wanted = [(side, seed) for seed in range(seeds) for side in SIDES]
    trials = {key: stored.load(folder, *key) for key in wanted if stored.is_finished(folder, *key)}
    if trials:
        print(f"{len(trials)} of {len(wanted)} trials are already done.", flush=True)
    jobs = []
    for side, seed in wanted:
        if (side, seed) not in trials:
            stored.discard(folder, side, seed)
            place = stored.trial_folder(folder, side, seed)
            jobs.append(Job(f"{SIDES[side]}, seed {seed}", run_trial, (matchup, side, seed, None, place)))
    with closing(run_jobs(jobs, processes)) as finished:
        for job, trial in finished:
            stored.store(folder, trial)
            trials[trial.side, trial.seed] = trial
            score, seconds = trial.summary["eval_mean"], trial.summary["train_seconds"]
            print(f"[{len(trials)}/{len(wanted)}] {job.name}: {score:.5g} after {seconds:.2f} s", flush=True)
    return [trials[side, seed] for side in SIDES for seed in range(seeds)]


def main() -> None:
    compare(cli.parse(CompareConfig, __doc__))


if __name__ == "__main__":
    cli.run(main)
