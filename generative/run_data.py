"""The images that a saved run learned from, read again and split as they were."""

from pathlib import Path
from typing import Any

from generative.domains import SOURCES, read_domains
from runkit import runs
from runkit.errors import UserError
from runkit.storage import read_state
from supervised.vision.splits import Splits


def splits_of(folder: Path, model: Any) -> Splits:
    run = runs.read_config(folder)
    sources = {name: run["settings"].get(name) for name in SOURCES}
    try:
        if "translate" in model.abilities and "targets" in run["settings"]:
            splits: Splits = read_domains(sources, model.config, paired=run["command"] != "cyclegan")
        else:
            splits = Splits.read(sources["data"], sources["test_data"], model.config, model.shape)
    except UserError as error:
        raise UserError(f"The run's own images cannot be read ({str(error).rstrip('.')}). Give --data.") from None
    checkpoint = folder / runs.CHECKPOINT
    # A run that names no data learned from the built-in digits or from arrays, and only its digest tells which.
    if not sources["data"] and not (
        checkpoint.exists() and read_state(checkpoint)["learner"]["data"] == splits.digest()
    ):
        raise UserError("The run does not say where its images are. Give --data.")
    return splits
