"""A whole run on a table: read it, show it, choose a model, test it once, and keep it."""

import json
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from runkit import runs
from runkit.errors import UserError
from runkit.storage import read_state, write_json, write_state
from supervised.classical.catalogue import MODELS, models_named
from supervised.classical.fitting import report
from supervised.classical.fitting.config import Config
from supervised.classical.fitting.examples import Examples, examples_like, labelled, repeats, target_of
from supervised.classical.fitting.scoring import METRICS, Verdict, guesswork, judge, metric_named
from supervised.classical.fitting.search import Search, Trial, fit
from supervised.classical.model import COMMAND
from supervised.classical.stored import opening
from supervised.job import Job, Run, speaking
from supervised.tables.columns import columns_like, typed_columns
from supervised.tables.overview import show_notes, show_table
from supervised.tables.table import Table, read_table
from supervised.tables.writing import beside, write_csv

TRIALS, PREDICTIONS = "cross_validation.csv", "test_predictions.csv"


def train(data: Any = None, *, verbose: bool = False, **settings: Any) -> Run:
    """What the command does. `data` may also be a data frame or a dict of columns, and the settings are its flags."""
    with speaking(verbose):
        return _run(Job(COMMAND, Config, data, settings))


def _run(job: Job[Config]) -> Run:
    config = job.config
    names = models_named(config.model)
    if len(names) > 1 and config.model_kwargs:
        raise UserError(f"--model-kwargs are one model's settings, and {config.model} stands for several.")
    table = read_table(job.data, config)
    target = target_of(table, config, *(any(MODELS[name].suits(kind) for name in names) for kind in (True, False)))
    columns = typed_columns(table, config, apart=[target.name])
    examples = labelled(columns, target, table)
    show_table(table, columns)
    report.show_target(examples)
    names, metric = _suited(names, examples), metric_named(config.metric, examples.classify)
    MODELS[names[0]].make(examples.classify, config.model_kwargs)  # a wrong name is refused before there is a folder
    learned, test, test_table = _split(table, examples, config)

    with job.writing() as folder:
        search, started = Search(learned, config, metric), time.perf_counter()
        report.show_plan(search, learned, test)
        ranking = _ranked(search, names, job, folder, learned.digest())
        best = ranking[0]
        with warnings.catch_warnings(record=True) as raised:
            warnings.simplefilter("always")
            model = fit(best.model, best.settings, learned, config)
        write_state(folder / runs.MODEL, model.state_dict())

        summary: dict[str, Any] = {
            "status": "finished",
            "task": "classification" if examples.classify else "regression",
            "target": target.name,
            "model": best.model,
            "settings": best.settings,
            "metric": metric,
            "cv_mean": best.mean,
            "cv_std": best.spread,
            "rows": {"file": len(table), "train": len(learned), "search": len(search.examples), "test": len(test)},
            "train_seconds": time.perf_counter() - started,
            "ranking": [
                {"model": t.model, "settings": t.settings, "cv_mean": t.mean, "cv_std": t.spread} for t in ranking
            ],
            "columns": {column.name: "left out" if column.left_out else column.kind for column in columns},
            "notes": [*table.notes, *dict.fromkeys(str(warning.message) for warning in raised)],
        }
        if np.isfinite(out_of_bag := getattr(model.estimator, "oob_score_", np.nan)):
            summary["out_of_bag"] = float(out_of_bag)
        verdict = judge(model, test) if len(test) else None
        if verdict:
            summary |= {"test": verdict.scores, "test_baseline": guesswork(learned, test, metric)}
            summary["rows"]["test_repeats"] = repeats(test, learned)
            _write_predictions(folder, test_table, test, verdict)
        report.show_result(summary, summary["notes"][len(table.notes) :], test, verdict)
        from supervised.classical.fitting.pictures import draw_all

        draw_all(folder, model, ranking, METRICS[metric].title, learned, test, verdict, config)
        write_json(folder / runs.SUMMARY, summary)  # last, since it marks the run as finished
        (folder / runs.CHECKPOINT).unlink()
    return Run(model, summary, folder)


def _suited(names: tuple[str, ...], examples: Examples) -> tuple[str, ...]:
    if suited := tuple(name for name in names if MODELS[name].suits(examples.classify)):
        return suited
    holds, others = "classes" if examples.classify else "amounts", _suited(tuple(MODELS), examples)
    raise UserError(
        f"The target {examples.target.name!r} holds {holds}, which {names[0]} does not predict. "
        f"Choose from {', '.join(others)}; or give --task."
    )


def _split(table: Table, examples: Examples, config: Config) -> tuple[Examples, Examples, Table]:
    if config.test_data is None:
        if not config.test_share:
            return examples, examples[np.arange(0)], table
        learned, test = examples.split(config.test_share, config.seed, "test")
        if len(learned) < 2:
            raise UserError(f"A --test-share of {config.test_share:g} leaves {len(learned)} of the rows to learn from.")
        return learned, test, table
    other = read_table(config.test_data, config, [each.name for each in (*examples.columns, examples.target)])
    kinds, habits = ({each.name: getattr(each, part) for each in examples.columns} for part in ("kind", "habits"))
    target, columns = examples.target, columns_like(other, kinds, habits)
    test = examples_like(other, columns, target.name, target.labels if examples.classify else None, target.habits)
    show_notes(other)
    return examples, test, other


def _ranked(search: Search, names: tuple[str, ...], job: Job, folder: Path, digest: str) -> list[Trial]:
    """Each model's best trial, the best first. The folder keeps every trial as soon as its model is done."""
    done: dict[str, list[Trial]] = {}
    if (folder / runs.CHECKPOINT).exists():
        state = read_state(folder / runs.CHECKPOINT)
        with opening(folder / runs.CHECKPOINT):
            same, done = (
                state["digest"] == digest,
                {name: [Trial(*t) for t in each] for name, each in state["trials"].items()},
            )
        if not same:
            raise UserError(f"The data is no longer what {folder} began with. Start a new run.")
    objections = []
    for name in sorted(names, key=lambda name: [recipe.style for recipe in MODELS.values()].index(MODELS[name].style)):
        started = time.perf_counter()
        try:
            done[name] = done.get(name) or search.trials(name)
        except UserError as objection:
            objections.append(objection)
            if len(names) > 1:
                print(f"  {name:<17} passed over. {objection}", flush=True)
            continue
        write_state(folder / runs.CHECKPOINT, {"digest": digest, "trials": done})
        job.write_config(folder)
        report.show_progress(search, done[name], time.perf_counter() - started)
    if not done:
        raise objections[0]
    _write_trials(folder / TRIALS, [trial for trials in done.values() for trial in trials])
    bests = [search.best(done[name]) for name in names if name in done]
    return sorted(bests, key=lambda trial: -search.gain(trial))


def _write_trials(path: Path, trials: list[Trial]) -> None:
    columns: dict[str, Any] = {"model": [trial.model for trial in trials]}
    columns["settings"] = [json.dumps(trial.settings) for trial in trials]
    columns |= {"mean": [trial.mean for trial in trials], "std": [trial.spread for trial in trials]}
    folds = np.array([trial.scores for trial in trials]).T
    write_csv(path, columns | {f"fold {i + 1}": scores for i, scores in enumerate(folds)})


def _write_predictions(folder: Path, table: Table, test: Examples, verdict: Verdict) -> None:
    said = np.array(test.target.labels, object)[verdict.predictions] if test.classify else verdict.predictions
    write_csv(folder / PREDICTIONS, beside(table, {"row": table.row_numbers[test.rows], "prediction": said}, test.rows))
