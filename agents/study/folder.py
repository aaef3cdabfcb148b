"""A comparison's folder: its terms, and a folder for each trial. It never mixes trials made on different terms."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from agents.study.matchup import Matchup
from agents.study.trial import Side, Trial
from runkit.errors import UserError
from runkit.logs import EventLog, write_table
from runkit.runs import versions
from runkit.settings import build
from runkit.storage import read_json, write_json

FORMAT_VERSION = 1
TERMS, TRIAL = "comparison.json", "trial.json"
BASELINE = "stable_baselines3"


def check_usable(folder: Path) -> None:
    """Unfinished trials are deleted, so the folder must hold nothing of anyone else's."""
    if not (folder / TERMS).exists() and any(folder.glob("[!.]*")):
        raise UserError(f"{folder} holds other files, and no comparison. Choose a new or empty folder for --out.")


def claim(folder: Path, matchup: Matchup) -> None:
    """Record the terms, or check them against those recorded."""
    terms = {"format_version": FORMAT_VERSION, **asdict(matchup), "versions": versions(BASELINE)}
    if not (folder / TERMS).exists():
        write_json(folder / TERMS, terms)
    stored = read_json(folder / TERMS)
    if not isinstance(stored, dict):
        raise UserError(f"{folder / TERMS} is damaged.")
    before, now = _flat(stored), _flat(terms)
    changed = [name for name in before | now if name != "notes" and before.get(name) != now.get(name)]
    if changed:
        shown = "; ".join(f"{name} was {before.get(name)!r} and is now {now.get(name)!r}" for name in changed[:3])
        raise UserError(f"{folder} holds a comparison with other settings: {shown}. Choose another --out.")


def trial_folder(folder: Path, side: Side, seed: int) -> Path:
    return folder / side / f"seed{seed}"


def is_finished(folder: Path, side: Side, seed: int) -> bool:
    return (trial_folder(folder, side, seed) / TRIAL).exists()


def discard(folder: Path, side: Side, seed: int) -> None:
    """An unfinished trial starts again. Only ours could be resumed, and the sides are treated alike."""
    shutil.rmtree(trial_folder(folder, side, seed), ignore_errors=True)


def store(folder: Path, trial: Trial) -> None:
    place = trial_folder(folder, trial.side, trial.seed)
    place.mkdir(parents=True, exist_ok=True)
    write_table(place, trial.history)
    EventLog(place, trial.history)
    write_json(place / TRIAL, asdict(trial))  # last, since it marks the trial as finished


def load(folder: Path, side: Side, seed: int) -> Trial:
    path = trial_folder(folder, side, seed) / TRIAL
    try:
        return build(Trial, dict(read_json(path)))
    except (TypeError, ValueError):
        raise UserError(f"{path} is damaged. Delete it, and that trial will run again.") from None


def _flat(terms: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in terms.items():
        flat |= {f"{name}.{key}": inner for key, inner in value.items()} if isinstance(value, dict) else {name: value}
    return flat
