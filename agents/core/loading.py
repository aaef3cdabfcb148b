"""Open what a run folder stores."""

import pkgutil
from pathlib import Path
from typing import Any

from agents.core.acting import BasePolicy
from agents.core.catalogue import BOARD_GAME_LEARNERS, refuse_model_of_data
from envs.preprocessing import Preprocessing
from envs.task import Task
from runkit import runs
from runkit.errors import UserError
from runkit.storage import State, read_state

# By the "kind" in a policy's file, where it has one.
POLICIES = {
    "actor_critic": "agents.core.policy:Policy",
    "q_network": "agents.core.q_policy:QPolicy",
    "table": "agents.tabular.policy:TablePolicy",
    "student": "agents.classical.policies:StudentPolicy",
    "fitted_q": "agents.classical.policies:FittedQPolicy",
    "cloned": "agents.imitation.cloning:ClonedPolicy",
    "diffusion": "agents.imitation.diffusion:DiffusionPolicy",
}


def plays_board_game(folder: Path) -> bool:
    return runs.read_config(folder)["command"] in BOARD_GAME_LEARNERS


def policy_from(snapshot: State, own_encoder: Any = None) -> BasePolicy:
    return pkgutil.resolve_name(POLICIES[snapshot.get("kind", "actor_critic")]).from_snapshot(snapshot, own_encoder)


def load_policy(folder: Path, own_encoder: Any = None) -> BasePolicy:
    _refuse_other_kinds(folder)
    snapshot = read_state(folder / runs.POLICY)
    try:
        return policy_from(snapshot, own_encoder)
    except UserError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError, AssertionError) as error:
        wanted = "a policy" if own_encoder is None else "a policy with this encoder"
        raise UserError(f"{folder / runs.POLICY} does not hold {wanted}: {error!r}") from None


def load_task(folder: Path, source: Any = None, kwargs: dict[str, Any] | None = None, native: bool = True) -> Task:
    """The task that a run was trained on, unless the user names another `source` or other `kwargs`.

    Either way, its observations are preprocessed as the run's were.
    """
    _refuse_other_kinds(folder)
    settings = runs.read_config(folder)["settings"]
    stored, stored_kwargs = settings.get("env"), settings.get("env_kwargs")
    preprocessing = Preprocessing.stored_in(settings)
    if source is not None and not (isinstance(source, str) and source == stored):
        return Task(source, kwargs, native=native, preprocessing=preprocessing)
    if not isinstance(stored, str) or not isinstance(stored_kwargs, dict):
        raise UserError(
            f"{folder} was trained on an environment made in Python, which a run cannot store. "
            "Name it with --env module:EnvClass, or pass it again from Python."
        )
    kwargs = stored_kwargs if kwargs is None else kwargs
    return Task(
        stored, kwargs, native=native, preprocessing=preprocessing, stored_in=folder if source is None else None
    )


def _refuse_other_kinds(folder: Path) -> None:
    if plays_board_game(folder):
        raise UserError(
            f"{folder} holds a board-game player, not a policy for an environment. "
            f"Score it with python -m agents.arena {folder} random, or use agents.play or agents.watch."
        )
    refuse_model_of_data(folder)
