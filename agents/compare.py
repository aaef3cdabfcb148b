"""Train our agents and Stable-Baselines3's on the same tasks, and report how they compare."""

import shlex
from contextlib import closing
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta
from tyro.conf import arg

from agents.core.catalogue import AGENTS, CLASSICAL, IMITATION, agent_class, title_of
from agents.core.config import EpisodeCount
from agents.study import folder as stored
from agents.study.matchup import Matchup, prepare
from agents.study.trial import run_trial
from envs.preprocessing import PixelSize, Preprocessing, StackSize
from envs.task import Task
from runkit import cli, runs
from runkit.errors import UserError
from runkit.jobs import Job, cores, run_jobs
from runkit.settings import Count, Finite, build, read_settings

if TYPE_CHECKING:
    from agents.study.overview import Overview
    from agents.study.results import Results

Names = Annotated[str | tuple[str, ...], arg(metavar="NAME [NAME ...]")]
Returns = Annotated[Finite | tuple[Finite, ...] | None, arg(metavar="RETURN [RETURN ...]")]


@dataclass(frozen=True, kw_only=True)
class CompareConfig:
    env: Names  # The tasks: Gymnasium ids, module:Id or module:EnvClass. `python -m envs` lists the ids.
    env_kwargs: dict[str, Any] = field(default_factory=dict)  # Every environment's arguments: '{"g": 9.81}'.
    pixels: bool = False  # Both sides observe the environment's rendering.
    pixel_size: PixelSize | None = None  # The side of that image. Default: 64.
    frame_stack: StackSize | None = None  # Both sides observe this many of the latest observations at once.
    atari: bool = True  # Give an ALE game standard Atari preprocessing.
    algo: Names = "ppo"  # Our agents, each run on every task. `python -m agents` lists them.
    encoder: str | None = None  # As for our deep agents. SB3 keeps its own.
    memory: str | None = None  # As for our deep agents. PPO with one meets sb3-contrib's RecurrentPPO.
    settings: Literal["tuned", "matched"] = "tuned"  # tuned: our presets against the zoo's. matched: ours for both.
    budget: Literal["shared", "own"] = "shared"  # shared: SB3 takes as many steps as we do. own: as the zoo gives it.
    config: str | None = None  # A TOML, YAML or JSON file of hyperparameters. Each agent takes those that it has.
    seeds: Annotated[int, Meta(ge=1, le=1000)] = 5  # Runs of each side. A verdict takes 4 or more.
    steps: Count | None = None  # The budget. Default: our agent's for the task.
    eval_every: Count | None = None  # Steps between evaluations. Default: about 25 times a run.
    eval_episodes: EpisodeCount | None = None  # In each evaluation. Default: 20.
    threshold: Returns = None  # The mean return that counts as solved, one for each task. Default: the task's own.
    native: bool = True  # Train our side on the task's compiled twin where it has one.
    jobs: Count | None = None  # Trials at once. Default: one for each core.
    out: str | None = None  # The folder; name it again to run only what is missing. Default: under runs/compare.


def compare(config: CompareConfig) -> Results | Overview:
    """Run the trials that the folder lacks, and write the report. One algorithm on one task gives its `Results`."""
    folder = Path(config.out).expanduser() if config.out else None
    if folder:
        stored.check_usable(folder)
    thresholds = _thresholds(config)
    matchups, skipped = _matchups(config)
    alone = len(matchups) == 1 and not skipped
    names = dict.fromkeys(matchup.name for matchup in matchups)
    folder = folder or runs.default_folder("compare", "_".join(names), seed=0)
    with runs.locked(folder):
        pairs = stored.claim(folder, matchups, alone)
        try:
            _run(pairs, config.seeds, folder, config.jobs or cores())
        except KeyboardInterrupt:
            print(f"\nFinished trials are kept. To go on, repeat the command with --out {shlex.quote(str(folder))}")
            raise

        from agents.study import report

        results, overview = report.write_all(folder, stored.all_thresholds(folder, thresholds), skipped)
    first = next(iter(pairs))
    if alone:
        report.print_results(results[first])
    else:
        report.print_overview(overview)
    print(f"\nReport: {folder / report.PAGE}\nTry next:\n  tensorboard --logdir {shlex.quote(str(folder))}")
    print(f"  python -m agents.plot {shlex.quote(str(folder))} --metric rollout/ep_rew_mean")
    print(f"  python -m agents.watch {shlex.quote(str(stored.trial_folder(first, 'palaestra', 0)))}")
    return results[first] if alone else overview


def _several[T](value: T | tuple[T, ...]) -> list[T]:
    return list(value) if isinstance(value, tuple | list) else [value]


def _thresholds(config: CompareConfig) -> dict[str, float]:
    envs, given = _several(config.env), [] if config.threshold is None else _several(config.threshold)
    if given and len(given) != len(envs):
        raise UserError(f"Give --threshold one return for each task, in the order of --env: {len(envs)} in all.")
    return dict(zip(envs, given, strict=False))


def _matchups(config: CompareConfig) -> tuple[list[Matchup], dict[str, str]]:
    """The pairs that can run, and why each of the others cannot. A mistake in a name or a setting stops them all."""
    envs, settings = list(dict.fromkeys(_several(config.env))), _our_settings(config)
    if not envs or not settings:
        raise UserError("Name at least one task and one algorithm, as in --env CartPole-v1 --algo ppo.")
    first = next(iter(settings.values()))
    kwargs, preprocessing = first.get("env_kwargs"), Preprocessing.asked_in(first)
    matchups, skipped = [], {}
    for env, name in [(env, Task(env, kwargs, preprocessing=preprocessing).name) for env in envs]:
        for algo, ours in settings.items():
            try:
                matchups.append(prepare(env, algo, config.settings, budget=config.budget, **ours))
            except UserError as error:
                skipped[f"{title_of(algo)} on {name}"] = str(error)
    if not matchups:
        reasons = "".join(f"\n  {title}: {reason}" for title, reason in skipped.items())
        raise UserError(f"Nothing can run.{reasons}" if len(set(skipped.values())) > 1 else skipped.popitem()[1])
    return matchups, skipped


def _our_settings(config: CompareConfig) -> dict[str, dict[str, Any]]:
    """What the user chose, for each agent."""
    passed_on = ("steps", "eval_every", "eval_episodes", "pixel_size", "frame_stack", "encoder", "memory")
    flags = {name: getattr(config, name) for name in passed_on}
    flags |= {"pixels": config.pixels or None, "atari": None if config.atari else False}
    flags |= {"env_kwargs": config.env_kwargs or None, "native": None if config.native else False}
    algos = [name.lower().replace("-", "_") for name in _several(config.algo)]
    if classical := [name for name in algos if name in CLASSICAL]:
        raise UserError(
            f"Stable-Baselines3 has nothing like {classical[0]} to compare it with. Train it with python -m "
            f"agents.{classical[0]}, and set its runs beside others with agents.plot."
        )
    if any(name in ("imitate", *IMITATION) for name in algos):
        raise UserError(
            "Stable-Baselines3 has no imitation to compare with. Train with python -m agents.imitate, "
            "and set its runs beside others with agents.plot."
        )
    if unknown := [name for name in algos if name not in AGENTS]:
        raise UserError(f"There is no agent named {unknown[0]!r}. Choose from {', '.join(AGENTS)}.")
    chosen = read_settings(config.config) if config.config else {}
    chosen |= {name: value for name, value in flags.items() if value is not None}
    chosen.pop("env", None)
    has = {algo: {setting.name for setting in fields(agent_class(algo).config_class)} for algo in algos}
    known, settings = set[str]().union(*has.values()), {}
    if deep_only := sorted(chosen.keys() & {"encoder", "memory"} - known):
        raise UserError(f"--{deep_only[0]} is for agents with a network, and a table has none.")
    for algo, names in has.items():
        settings[algo] = {name: value for name, value in chosen.items() if name in names or name not in known}
        build(agent_class(algo).config_class, settings[algo])  # refuses the names that no agent has
    return settings


def _run(pairs: dict[Path, Matchup], seeds: int, folder: Path, processes: int) -> None:
    """Seed by seed, so that a busy spell on the machine slows every side, and an early stop leaves each pair some."""
    counts = {place: stored.finished_seeds(place, matchup, least=seeds) for place, matchup in pairs.items()}
    for place, matchup in pairs.items():
        print(f"{matchup.title}, {matchup.settings} settings: {counts[place]} x {matchup.budgets}")
    print(f"Writing to {folder}", flush=True)
    wanted = [
        (place, side, seed)
        for seed in range(max(counts.values()))
        for place, matchup in pairs.items()
        for side in matchup.sides
        if seed < counts[place]
    ]
    done = [stored.load(*key) for key in wanted if stored.is_finished(*key)]  # a damaged one is refused now
    if done:
        print(f"{len(done)} of {len(wanted)} trials are already done; the folder's settings hold.", flush=True)
    jobs, places = [], {}
    for place, side, seed in wanted:
        if not stored.is_finished(place, side, seed):
            stored.discard(place, side, seed)
            matchup = pairs[place]
            name = f"{matchup.title}: " * (len(pairs) > 1) + f"{matchup.sides[side]}, seed {seed}"
            jobs.append(Job(name, run_trial, (matchup, side, seed, None, stored.trial_folder(place, side, seed))))
            places[id(jobs[-1])] = place
    with closing(run_jobs(jobs, processes)) as finished:
        for count, (job, trial) in enumerate(finished, len(done) + 1):
            stored.store(places[id(job)], trial)
            score, seconds = trial.final_return, trial.summary["train_seconds"]
            print(f"[{count}/{len(wanted)}] {job.name}: {score:.5g} after {seconds:.2f} s", flush=True)


def main() -> None:
    compare(cli.parse(CompareConfig, __doc__))


if __name__ == "__main__":
    cli.run(main)
