"""Open what a run folder stores."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from envs.task import Task
from runkit import runs
from runkit.errors import UserError
from runkit.storage import read_state

if TYPE_CHECKING:
    from agents.core.policy import Policy


def load_policy(folder: Path) -> "Policy":
    runs.read_config(folder)
    snapshot = read_state(folder / runs.POLICY)
    from agents.core.policy import Policy

    try:
        return Policy.from_snapshot(snapshot)
    except (KeyError, TypeError, ValueError, RuntimeError, AssertionError) as error:
        raise UserError(f"{folder / runs.POLICY} does not hold a policy: {error!r}") from None


def load_task(folder: Path, source: Any = None, kwargs: dict[str, Any] | None = None, native: bool = True) -> Task:
    """The task that a run was trained on, unless the user names another `source` or other `kwargs`."""
    settings = runs.read_config(folder)["settings"]
    stored, stored_kwargs = settings.get("env"), settings.get("env_kwargs")
    if source is not None and not (isinstance(source, str) and source == stored):
        return Task(source, kwargs, native=native)
    if not isinstance(stored, str) or not isinstance(stored_kwargs, dict):
        raise UserError(
            f"{folder} was trained on an environment made in Python, which a run cannot store. "
            "Name it with --env module:EnvClass, or pass it again from Python."
        )
    kwargs = stored_kwargs if kwargs is None else kwargs
    return Task(stored, kwargs, native=native, stored_in=folder if source is None else None)
