"""A comparison's folder. A pair (one algorithm on one task) has its terms, and a folder for each trial.

A lone pair lies in the comparison's folder itself, and any others in TASK/ALGO below it.
"""

import itertools
import re
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from agents.core.catalogue import AGENTS, agent_class
from agents.study.matchup import SIDES, Matchup, Side, own_settings
from agents.study.settings import zoo_budget
from agents.study.trial import LIBRARIES, Trial
from runkit.errors import UserError
from runkit.logs import EventLog, write_table
from runkit.runs import versions
from runkit.settings import build
from runkit.storage import read_json, write_json

FORMAT_VERSION = 2
TERMS, TRIAL, OVERVIEW = "comparison.json", "trial.json", "overview.json"
THRESHOLDS = "thresholds.json"


def check_usable(folder: Path) -> None:
    """Unfinished trials are deleted, so the folder must hold nothing of anyone else's."""
    if not (folder / TERMS).exists() and not (folder / OVERVIEW).exists() and any(folder.glob("[!.]*")):
        raise UserError(f"{folder} holds other files, and no comparison. Choose a new or empty folder for --out.")


def pairs_in(folder: Path) -> dict[Path, Matchup]:
    below = sorted(folder.glob(f"*/*/{TERMS}")) if (folder / OVERVIEW).exists() else []
    return {path.parent: read_terms(path.parent) for path in (folder / TERMS, *below) if path.exists()}


def claim(folder: Path, matchups: list[Matchup], alone: bool) -> dict[Path, Matchup]:
    """Each pair's place and terms. A pair that is already there goes on under the terms that it has."""
    before = pairs_in(folder)
    for old, new in itertools.product(before.values(), matchups):
        if changed := _conflicts(old, new):
            raise UserError(f"{folder} holds {old.title} with other settings: {changed}. Choose another --out.")
    if alone and not before and not (folder / OVERVIEW).exists():
        return {folder: _write_terms(folder, matchups[0])}
    claimed = {}
    for new in matchups:
        place = next((place for place, old in before.items() if (old.env, old.algo) == (new.env, new.algo)), None)
        if place is None:
            write_json(folder / OVERVIEW, {"format_version": FORMAT_VERSION})
            place = _free_place(folder, new)
            _write_terms(place, new)
        claimed[place] = _completed(read_terms(place))
    return claimed


def read_terms(place: Path) -> Matchup:
    try:
        terms = dict(read_json(place / TERMS))
        version, _ = terms.pop("format_version"), terms.pop("versions")
        if version == 1:  # PPO alone, on one budget
            terms |= {"budget": "shared", "sb3_steps": terms["steps"], "sb3_eval_every": terms["eval_every"]}
            zoo_steps = zoo_budget(terms["name"]) if terms["settings"] == "tuned" else None
            terms |= {"zoo_steps": zoo_steps, "optimum": None, "asked": []}
        if version <= FORMAT_VERSION and terms["algo"] in AGENTS:
            return build(Matchup, terms)
    except KeyError, TypeError, ValueError:
        raise UserError(f"{place / TERMS} is damaged.") from None
    raise UserError(f"{place} was written by a newer Palaestra. Upgrade it.")


def all_thresholds(folder: Path, given: dict[str, float]) -> dict[str, float]:
    """The latest threshold that each task was given, so that extending a comparison forgets none."""
    path = folder / THRESHOLDS
    thresholds = (read_json(path) if path.exists() else {}) | given
    if given:
        write_json(path, thresholds)
    return thresholds


def trial_folder(place: Path, side: Side, seed: int) -> Path:
    return place / side / f"seed{seed}"


def is_finished(place: Path, side: Side, seed: int) -> bool:
    return (trial_folder(place, side, seed) / TRIAL).exists()


def finished_seeds(place: Path, matchup: Matchup, least: int = 0) -> int:
    """`least`, and as many of the next seeds as every side has finished."""
    return next(n for n in itertools.count(least) if not all(is_finished(place, side, n) for side in matchup.sides))


def discard(place: Path, side: Side, seed: int) -> None:
    """An unfinished trial starts again. Only ours could be resumed, and the sides are treated alike."""
    shutil.rmtree(trial_folder(place, side, seed), ignore_errors=True)


def store(place: Path, trial: Trial) -> None:
    folder = trial_folder(place, trial.side, trial.seed)
    folder.mkdir(parents=True, exist_ok=True)
    write_table(folder, trial.history)
    EventLog(folder, trial.history)
    write_json(folder / TRIAL, asdict(trial))  # last, since it marks the trial as finished


def load(place: Path, side: Side, seed: int) -> Trial:
    path = trial_folder(place, side, seed) / TRIAL
    try:  # in format 1, every trial had the versions in the terms
        return build(Trial, {"versions": read_json(place / TERMS)["versions"], **read_json(path)})
    except TypeError, ValueError:
        raise UserError(f"{path} is damaged. Delete it, and that trial will run again.") from None


def _write_terms(place: Path, matchup: Matchup) -> Matchup:
    place.mkdir(parents=True, exist_ok=True)
    write_json(place / TERMS, {"format_version": FORMAT_VERSION, **asdict(matchup), "versions": versions(*LIBRARIES)})
    return matchup


def _free_place(folder: Path, matchup: Matchup) -> Path:
    name = re.sub(r"[^\w-]+", "_", matchup.name)[:100]
    names = itertools.chain([] if name.lower() in SIDES else [name], (f"{name}-{n}" for n in itertools.count(2)))
    return next(place for name in names if not any((place := folder / name / matchup.algo).glob("[!.]*")))


def _completed(matchup: Matchup) -> Matchup:
    """A setting that our agent has gained since takes its config's default, as in a resumed run, and no preset's."""
    return replace(matchup, ours=own_settings(build(agent_class(matchup.algo).config_class, matchup.ours)))


def _conflicts(old: Matchup, new: Matchup) -> str:
    """What the user chose, then or now, must agree. Defaults and presets may have moved on."""
    names = ["settings", "budget", *(["env_kwargs"] if old.env == new.env else [])]
    if old.env == new.env and old.algo != new.algo:  # the overview shows them as one task
        names.append("preprocessing")
    before: dict[str, Any] = {name: getattr(old, name) for name in names}
    now: dict[str, Any] = {name: getattr(new, name) for name in names}
    if (old.env, old.algo) == (new.env, new.algo):
        for values, matchup in ((before, _completed(old)), (now, new)):
            values |= {name: matchup.our_settings.get(name) for name in old.asked + new.asked}
    changed = [f"{name} was {before[name]!r} and is now {now[name]!r}" for name in now if before[name] != now[name]]
    return "; ".join(changed[:3])
