"""Models learned from labelled data, and the networks that every part of the project shares."""

from pathlib import Path
from typing import Any

IMAGE_MODELS = {"classify": "supervised.vision.classify:Classifier"}


def load(run: str | Path) -> Any:
    """The model of a run folder. Nothing that the run names is imported or executed."""
    from runkit.runs import read_config

    folder = Path(run).expanduser()
    if read_config(folder)["command"] in IMAGE_MODELS:
        from supervised.vision.model import load_image_model

        return load_image_model(folder, IMAGE_MODELS)
    from supervised.classical.model import load_model

    return load_model(folder)
