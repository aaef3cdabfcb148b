"""A whole run of clustering: choose what the user left open, fit, describe each cluster, and label the rows."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray
from threadpoolctl import threadpool_limits

from generative import plots
from generative.cluster.catalogue import Method, fit_predict, make, method_of
from generative.cluster.choosing import adjusted_rand_score
from generative.cluster.config import Config
from generative.cluster.photo import Photo
from generative.cluster.settling import prepared, silhouette_of
from generative.data import Data, read_data
from runkit import runs
from runkit.errors import UserError
from runkit.storage import write_json
from supervised.images import is_image
from supervised.job import Job, Run, speaking
from supervised.tables.columns import Column
from supervised.tables.overview import brief, described, figure, show
from supervised.tables.writing import beside, write_csv

LISTED_CLUSTERS, LISTED_COLUMNS, SHOWN_IMAGES = 20, 5, 9


def train(data: Any = None, *, verbose: bool = False, **settings: Any) -> Run:
    """What the command does. `data` may also be an array or a data frame, and the settings are its flags."""
    job = Job("cluster", Config, data, settings)
    config, method = job.config, method_of(job.config)
    with speaking(verbose), threadpool_limits(config.threads):
        if config.data and is_image(path := Path(config.data).expanduser()):
            photo = Photo(path, method, config)
            with job.writing() as folder:
                return _finished(job, folder, photo.model, photo.write(folder))
        if config.segment:
            raise UserError("--segment is for a photo, such as --data beach.jpg.")
        check = getattr(make(method, config, 2), "check_size", lambda rows: None)
        return _group(job, method, read_data(job.data, config, check))


def _group(job: Job[Config], method: Method, found: Data) -> Run:
    config, matrix = job.config, found.matrix
    estimator, summary, choice = prepared(method, found, config)
    with warnings.catch_warnings(record=True, action="always") as raised:
        labels = fit_predict(method, estimator, matrix)
    groups = Column("cluster", "category", labels, [str(label) for label in range(labels.max() + 1)])

    summary |= {
        "settings": estimator.get_params(),
        "rows": len(labels),
        "clusters": len(np.unique(labels[labels >= 0])),
    }
    summary |= {"sizes": np.bincount(labels[labels >= 0]).tolist(), "noise": int(groups.gaps.sum())}
    summary["silhouette"] = silhouette_of(matrix, labels, config.seed)
    if found.known and found.known.kind == "category" and (has := ~found.known.gaps).any():
        summary["adjusted_rand_index"] = float(adjusted_rand_score(found.known.values[has], labels[has]))
    warned = list(dict.fromkeys(str(warning.message) for warning in raised))
    summary["notes"] = [*found.table.notes, *warned]
    _report(method, found, groups, summary, warned)
    with job.writing() as folder:
        write_csv(folder / "clusters.csv", beside(found.table, {"cluster": labels}))
        if choice:
            choice(folder / "choosing.png")
        _draw(folder, method, found, estimator, groups)
        return _finished(job, folder, replace(found.fitted, estimator=estimator), summary)


def _finished(job: Job, folder: Path, model: Any, summary: dict[str, Any]) -> Run:
    model.save(folder)
    job.write_config(folder)
    summary = {"status": "finished", "model": job.config.model} | summary
    write_json(folder / runs.SUMMARY, summary)
    return Run(model, summary, folder)


def _report(method: Method, found: Data, groups: Column, summary: dict[str, Any], warned: list[str]) -> None:
    count, noise = summary["clusters"], f", and {summary['noise']:,} rows in none (-1)" * bool(summary["noise"])
    print(f"{method.title}: {count:,} cluster{'s' * (count != 1)}{noise}.")
    for warning in warned:
        print(f"Warning: {warning}")
    if summary["silhouette"] is not None:
        print(f"Silhouette: {summary['silhouette']:.3f} (1 is well apart, and 0 overlapping).")
    if found.known and "adjusted_rand_index" in summary:
        agreement = summary["adjusted_rand_index"]
        print(f"Adjusted Rand index against {brief(found.known.name)}: {agreement:.3f} (1 is the same, and 0 chance).")
    columns = [column for column in found.columns if column.kind != "text"][:LISTED_COLUMNS]
    columns += [found.known] if found.known else []
    rows = []
    for label in np.flatnonzero(summary["sizes"])[:LISTED_CLUSTERS]:
        members = np.flatnonzero(groups.values == label)
        rows.append([str(label), f"{len(members):,}", *(_typical(column[members]) for column in columns)])
    if rows:
        print()
        show(["cluster", "rows", *(brief(column.name, 18) for column in columns)], rows, right=(0, 1))


def _typical(column: Column) -> str:
    """The mean, or the commonest value."""
    if column.gaps.all():
        return ""
    return figure(np.nanmean(column.values)) if column.kind == "number" else described(column, 1).split(", and ")[0]


def _draw(folder: Path, method: Method, found: Data, estimator: Any, groups: Column) -> None:
    if len(found.columns) == 2 and all(column.kind == "number" for column in found.columns):
        points, names = np.column_stack([each.values for each in found.columns]), [each.name for each in found.columns]
    else:
        points, names = plots.plane(found.matrix)
    plots.draw_groups(folder / "clusters.png", points, names, [groups, *filter(None, [found.known])], method.title)
    labels = groups.values
    if hasattr(estimator, "linkage_matrix"):
        plots.draw_dendrogram(folder / "dendrogram.png", estimator.linkage_matrix, len(groups.labels))
    if hasattr(estimator, "reachability_"):
        order = estimator.ordering_
        plots.draw_reachability(folder / "reachability.png", estimator.reachability_[order], labels[order])
    if (shape := found.fitted.image) and groups.labels:
        tiles: list[ndarray] = []
        for label in np.unique(labels[labels >= 0])[:LISTED_CLUSTERS]:
            members = found.matrix[labels == label] / found.matrix.max()
            shown = members[:: max(len(members) // SHOWN_IMAGES, 1)][:SHOWN_IMAGES]
            tiles += [members.mean(0), *shown, *np.ones((SHOWN_IMAGES - len(shown), members.shape[1]))]
        title = "A row for each cluster: its mean, and some of its images"
        plots.draw_tiles(folder / "members.png", tiles, ["mean"], shape, SHOWN_IMAGES + 1, title)
