"""A trained classifier's verdict on each of a user's images, as a table."""

import os
from pathlib import Path
from typing import Any

import numpy as np

import supervised
from runkit import runs
from runkit.progress import progress
from supervised.tables.writing import check_writable, write_csv


def label_images(run: Path, data: str, out: Path, probabilities: bool) -> None:
    model = supervised.load(run)
    check_writable(out, data, "prediction")
    images, classes = model.read(data), np.array(model.classes, object)
    chances = np.empty((len(images), len(classes)), np.float32)
    with progress(0, len(images), "images", visible=True) as report:
        for rows in model.chunks(len(images)):
            chances[rows] = model.chances(images.subset(rows))
            report(int(rows[-1]) + 1, "", False)
    guesses = chances.argmax(1)

    columns: dict[str, Any] = {"image": np.arange(len(images))}
    if images.names is not None:  # a file's name need not be valid text
        columns = {"file": [os.fsencode(name).decode(errors="backslashreplace") for name in images.names]}
    if images.labels is not None:
        columns["label"] = classes[images.labels]
    columns |= {"confidence": chances.max(1), "prediction": classes[guesses]}
    if probabilities:
        columns |= {f"probability of {name}": each for name, each in zip(classes, chances.T, strict=True)}
    write_csv(out, columns)

    if len(images) == 1:
        print(f"Wrote one prediction to {out}: {classes[guesses[0]]}, with a probability of {chances.max():.3f}.")
    else:
        print(f"Wrote {len(images):,} predictions to {out}.")
    if images.labels is not None:
        seen = runs.read_config(run)["settings"]["data"] == str(Path(data).expanduser().resolve())
        flattered = ", with the images that the model learned from among them" if seen else ""
        print(f"Against their own labels{flattered}: accuracy {np.mean(guesses == images.labels):.4g}.")
