"""Apply a trained model to a table or to images, and write a table with a `prediction` column."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tyro

from runkit import cli, runs
from runkit.errors import UserError
from runkit.settings import build
from supervised import IMAGE_MODELS
from supervised.tables.config import Reading


@dataclass(frozen=True, kw_only=True)
class Files:
    run: tyro.conf.Positional[str]  # A run folder of supervised.classical or supervised.vision.classify.
    data: str  # A table with the model's columns, among any others; or an image, a folder of them, IDX or NPZ.
    out: str = "predictions.csv"  # A .csv or .tsv file. It may replace only an earlier one of predictions.
    probabilities: bool = False  # Add a column for each class's probability.


@dataclass(frozen=True, kw_only=True)
class Config(Reading, Files):
    pass


def predict(config: Config) -> None:
    run, out = Path(config.run).expanduser(), Path(config.out).expanduser()
    command = runs.read_config(run)["command"]
    if command not in IMAGE_MODELS and (run / "samples.png").exists():
        raise UserError(f"{run} is a run of {command}, which predicts no labels. Try python -m generative.sample.")
    if command not in IMAGE_MODELS:
        predict_table(run, out, config)
    elif flags := [f"--{name.replace('_', '-')}" for name in config.departures()]:
        raise UserError(f"{run} reads images. Leave out what is for tables: {', '.join(flags)}.")
    else:
        from supervised.vision.labelling import label_images

        label_images(run, config.data, out, config.probabilities)


def predict_table(run: Path, out: Path, config: Config) -> None:
    from supervised.classical.fitting.examples import examples_like
    from supervised.classical.fitting.report import scores_spelt
    from supervised.classical.fitting.scoring import judge
    from supervised.classical.model import load_model
    from supervised.tables.overview import remarks
    from supervised.tables.table import read_table
    from supervised.tables.writing import beside, check_writable, write_csv

    model = load_model(run)
    table = read_table(config.data, build(Reading, model.reading | config.departures()), model.encoder.kinds)
    check_writable(out, config.data, "prediction")
    columns = model.encoder.columns_of(table)
    for remark in remarks(table, model.encoder.unseen(columns)):
        print(remark)

    outputs = model.outputs(columns)
    results: dict[str, Any] = {
        "prediction": outputs if model.classes is None else np.array(model.classes, object)[outputs]
    }
    if config.probabilities:
        chances = model.probabilities(columns).T
        results |= {f"probability of {label}": each for label, each in zip(model.classes or [], chances, strict=True)}
    write_csv(out, beside(table, results))
    print(f"Wrote {len(table):,} predictions of {model.target} to {out}.")

    try:
        known = examples_like(table, columns, model.target, model.classes, model.target_habits)
    except UserError:  # new rows seldom have their answers
        return
    scores = judge(model, known, outputs[known.rows]).scores
    print(f"Against the file's own {model.target}, on {len(known):,} rows: {scores_spelt(scores)}.")


if __name__ == "__main__":
    cli.run(lambda: predict(cli.parse(Config, __doc__)))
