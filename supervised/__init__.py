"""Models learned from labelled data, and the networks that every part of the project shares."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from supervised.classical.model import TableModel


def load(run: str | Path) -> "TableModel":
    """The model of a run folder. Nothing that the run names is imported or executed."""
    from supervised.classical.model import load_model

    return load_model(Path(run).expanduser())
