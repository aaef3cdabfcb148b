"""The images that a saved run learned from, read again and split as they were."""

from pathlib import Path
from typing import Any

from generative.domains import SOURCES, read_domains
from generative.pretext import windows
from runkit import runs
from runkit.errors import UserError
from supervised.vision.sources import UNSTORED
from supervised.vision.splits import Splits


def splits_of(folder: Path, model: Any) -> Splits:
    run = runs.read_config(folder)
    sources = {name: run["settings"].get(name) for name in SOURCES}
    if UNSTORED in (sources["data"], sources["targets"]):
        raise UserError("The run does not say where its images are. Give --data.")
    sources = {name: None if value == UNSTORED else value for name, value in sources.items()}
    try:
        if "translate" in model.abilities and "targets" in run["settings"]:
            splits: Splits = read_domains(sources, model.config, paired=run["command"] != "cyclegan")
        elif getattr(model.config, "window", 0):
            splits = windows.read(sources["data"], sources["test_data"], model.config, model.task.zooms)
        else:
            splits = Splits.read(sources["data"], sources["test_data"], model.config, model.shape)
    except UserError as error:
        raise UserError(f"The run's own images cannot be read ({str(error).rstrip('.')}). Give --data.") from None
    return splits
