"""Models of unlabelled data. `python -m generative` lists the commands."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from generative.fitted import Fitted


def load(run: str | Path) -> "Fitted":
    """The model of a run folder. Nothing that the run names is imported or executed."""
    from generative.fitted import load_fitted

    return load_fitted(Path(run).expanduser())
