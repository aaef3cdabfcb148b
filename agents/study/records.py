"""What stored runs logged, found under any folders, and sorted into groups that differ only by seed."""

import csv
import json
import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from agents.core.catalogue import AGENTS, refuse_model_of_data, title_of
from agents.study import folder as stored
from runkit import runs
from runkit.errors import UserError
from runkit.logs import Row

# Settings that leave what is learned as it is.
INCIDENTAL = (
    *("seed", "env", "env_kwargs", "stop_at", "eval_every", "eval_episodes", "eval_max_steps"),
    *("checkpoint_every", "render", "game", "eval_games"),
)
MACHINE = (
    "device",
    "threads",
    "workers",
    "compile",
)  # these change the time, so they name a run where nothing else does
NAMED = 3  # settings in a label, unless it takes more to tell the runs apart


@dataclass(frozen=True)
class Record:
    folder: Path
    task: str
    algorithm: str
    seed: Any
    settings: dict[str, str]  # as they are shown
    history: list[Row]
    optimum: float | None = None


def find(paths: Iterable[str]) -> list[Record]:
    """Every run and trial at or below the paths, once each."""
    found: dict[Path, Path] = {}
    for path in (Path(path).expanduser() for path in paths):
        if not path.exists():
            raise UserError(f"{path} does not exist.")
        files = [path] if path.is_file() else [*path.rglob(runs.METRICS), *path.rglob(runs.CHECKPOINT)]
        folders = sorted(folder for folder in {file.parent for file in files} if _is_ours(folder))
        if not folders:
            refuse_model_of_data(path)
            raise UserError(f"There is no run in {path}.")
        found |= {folder.resolve(): folder for folder in folders}
    return [_read(folder) for folder in found.values()]


def split[T](items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Any, list[T]]:
    parts = defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return dict(parts)


def labelled(records: list[Record]) -> dict[str, list[Record]]:
    """One task's runs, grouped under labels that show what sets each group apart."""
    order = {title_of(name): place for place, name in enumerate(AGENTS)}
    groups: dict[str, list[Record]] = {}
    for algorithm, own in sorted(split(records, lambda run: run.algorithm).items(), key=lambda a: order.get(a[0], 99)):
        variants = list(split(own, lambda run: frozenset(run.settings.items())).values())
        names, others = _telling([variant[0].settings for variant in variants])
        for variant in variants:
            shown = [f"{name}={variant[0].settings[name]}" for name in names if name in variant[0].settings]
            label = " ".join([algorithm, *shown, *([f"(and {others} more)"] if others else [])])
            groups |= {f"{label} {place}".strip(): group for place, group in _distinct_seeds(variant).items()}
    return groups


def _telling(variants: list[dict[str, str]]) -> tuple[list[str], int]:
    """The settings to name, and how many others differ."""

    def told_apart(names: list[str]) -> int:
        return len({tuple(variant.get(name) for name in names) for variant in variants})

    every = dict.fromkeys(name for variant in variants for name in variant)
    left = sorted((name for name in every if told_apart([name]) > 1), key=lambda name: name in MACHINE)
    names: list[str] = []
    while left and (told_apart(names) < len(variants) or (len(names) < NAMED and left[0] not in MACHINE)):
        names.append(max(left, key=lambda name: told_apart([*names, name])))
        left.remove(names[-1])
    return names, sum(name not in MACHINE for name in left)


def _distinct_seeds(records: list[Record]) -> dict[str, list[Record]]:
    """A seed that repeats is no new sample: the code may have changed. Such runs go by their folders."""
    places: tuple[Callable[[Record], str], ...] = (lambda _: "", lambda run: f"in {run.folder.parent}")
    for place in places:
        groups = split(records, place)
        if all(len({str(run.seed) for run in group}) == len(group) for group in groups.values()):
            return groups
    return {f"in {run.folder}": [run] for run in records}


def _is_ours(folder: Path) -> bool:
    """Other libraries write a metrics.csv too."""
    return (folder / runs.CONFIG).exists() or (folder.resolve().parent.parent / stored.TERMS).exists()


def _read(folder: Path) -> Record:
    place = folder.resolve().parent.parent
    matchup = stored.read_terms(place) if (place / stored.TERMS).exists() else None
    if matchup and not (folder / runs.CONFIG).exists():
        algorithm = matchup.sb3_label
        settings: dict[str, Any] = {"env": matchup.env, "env_kwargs": matchup.env_kwargs, "seed": folder.resolve().name}
        settings |= asdict(matchup.preprocessing) | matchup.sb3 | {"steps": matchup.sb3_steps}
    else:
        document = runs.read_config(folder)
        algorithm, settings = title_of(document["command"], document["settings"]), document["settings"]
    task = str(settings.get("env") or settings.get("game") or "an unnamed task").rpartition(":")[2]
    task = matchup.name if matchup else task
    if kwargs := settings.get("env_kwargs"):
        if isinstance(kwargs, dict) and isinstance(rows := kwargs.get("map"), list):  # too long to show
            kwargs = kwargs | {"map": f"{zlib.crc32(json.dumps(rows).encode()):08x}"}
        task += f" {json.dumps(kwargs, sort_keys=True, ensure_ascii=False)}"
    shown = {name: _shown(value) for name, value in settings.items() if name not in INCIDENTAL}
    optimum = matchup.optimum if matchup else None
    return Record(folder, task, algorithm, settings.get("seed"), shown, _history(folder / runs.METRICS), optimum)


def _history(path: Path) -> list[Row]:
    if not path.exists():  # the run has not reached its first checkpoint
        return []
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = [{tag: float(cell) for tag, cell in row.items() if cell} for row in csv.DictReader(file)]
    except (OSError, ValueError, TypeError, csv.Error) as error:
        raise UserError(f"{path} is damaged, or no longer numbers between commas: {error}") from None
    return [{tag: value for tag, value in row.items() if math.isfinite(value)} for row in rows]


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
