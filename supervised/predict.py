"""Apply a trained model to a table, and write the table again with a `prediction` column."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tyro

from runkit import cli
from runkit.errors import UserError
from runkit.settings import build
from supervised.tables.config import Reading


@dataclass(frozen=True, kw_only=True)
class Files:
    run: tyro.conf.Positional[str]  # A run folder of supervised.classical.
    data: str  # A CSV, TSV, Parquet or xlsx file with the model's columns, in any order and among any others.
    out: str = "predictions.csv"  # A .csv or .tsv file. It may replace only an earlier one of predictions.
    probabilities: bool = False  # Add a column for each class's probability.


@dataclass(frozen=True, kw_only=True)
class Config(Reading, Files):
    pass


def predict(config: Config) -> None:
    from supervised.classical.fitting.examples import examples_like
    from supervised.classical.fitting.report import scores_spelt
    from supervised.classical.fitting.scoring import judge
    from supervised.classical.model import load_model
    from supervised.tables.overview import remarks
    from supervised.tables.table import read_table
    from supervised.tables.writing import beside, check_writable, write_csv

    model, out = load_model(Path(config.run).expanduser()), Path(config.out).expanduser()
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
