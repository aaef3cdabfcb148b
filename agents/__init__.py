"""Reinforcement-learning agents. `python -m agents` lists the commands; `agents.load(RUN)` opens a trained policy."""

import gc
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch.nn import Module

    from agents.core.acting import BasePolicy


def load(run: str | Path, encoder: Module | None = None) -> BasePolicy | Any:
    """The policy of a run folder, on the CPU. Nothing that the run names is imported or executed.

    If it was trained with an `encoder` of your own, pass a new one of the same build. A copy of it gets the weights.
    A run of alphazero or alphago gives a `Model`. To a type checker, only `agents.games.model.load_model` says so.
    """
    from agents.core.loading import load_policy, plays_board_game

    folder = Path(run).expanduser()
    if encoder is None and plays_board_game(folder):
        from agents.games.model import load_model

        return load_model(folder)
    return load_policy(folder, encoder)


def check_not_shadowed(*names: str, error: type[Exception] | None = None) -> None:
    """Our packages have common names, and Python looks in the user's folder first."""
    for name in names:
        spec, ours = find_spec(name), Path(__file__).resolve().parent.with_name(name)
        found = spec and (spec.origin or next(iter(spec.submodule_search_locations or []), None))
        if found and Path(found).resolve() != ours / "__init__.py":
            message = (
                f"{found} hides Palaestra's own `{name}` package. Rename it (say, to my_{name}), or work elsewhere."
            )
            raise error(message) if error else ImportError(message, name=__name__)


check_not_shadowed("runkit", "envs", "supervised")  # the few agents that need `generative` check it then
if sys.argv[:1] == ["-m"]:  # a command is about to spend a second on imports
    gc.set_threshold(200_000)  # they make a million objects, and no garbage worth looking for
    _report = sys.excepthook
    sys.excepthook = lambda kind, *rest: None if kind is KeyboardInterrupt else _report(kind, *rest)
