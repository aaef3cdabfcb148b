"""`--encoder RUN`: start from the encoder of an earlier run. The new run keeps a copy, so the old one may go."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from agents.core.encoders import AUTO, FLAT, OWN
from agents.core.loading import load_policy, plays_board_game
from agents.core.neural import NeuralPolicy
from envs.preprocessing import Preprocessing
from runkit import runs
from runkit.errors import UserError
from supervised.nets.backbones import resolve


def with_encoder_resolved(given: dict[str, Any]) -> dict[str, Any]:
    """A name as typed becomes a network and its options. A run also brings what its encoder saw, and `encoder_run`."""
    name, options = str(given["encoder"]).strip(), given.get("encoder_kwargs", {})
    if name.lower() in (AUTO, FLAT, OWN):
        return given | {"encoder": name.lower(), "encoder_kwargs": options}
    try:
        key, implied = resolve(name)
    except UserError as unknown:
        if not name or not Path(name).expanduser().exists():
            raise UserError(
                f"{unknown} An encoder may also be mlp or a run folder, and there is no such folder."
            ) from None
        return _with_encoder_of(Path(name).expanduser(), given)
    if key == "resnet":  # an agent needs to know where things are, which a mean over the last map would lose
        implied["pool"] = "flatten"
    return given | {"encoder": key, "encoder_kwargs": implied | options if isinstance(options, dict) else options}


def _with_encoder_of(folder: Path, given: dict[str, Any]) -> dict[str, Any]:
    shape, settings = _trained(folder).architecture, runs.read_config(folder)["settings"]
    fixed = {"encoder_kwargs": shape.encoder_kwargs, "normalize_obs": shape.normalize_obs}
    for setting, value in fixed.items():
        if given.get(setting, value) != value:
            raise UserError(f"The encoder of {folder} comes with its own {setting}, which is {value!r}.")
    seen = asdict(Preprocessing.stored_in(settings))
    return seen | given | fixed | {"encoder": shape.encoder, "encoder_run": str(folder.resolve())}


def copy_encoder(folder: Path, policy: NeuralPolicy) -> None:
    if not folder.exists():
        raise UserError(
            f"These settings start from the encoder of {folder}, which is gone. Name another run with --encoder, "
            "or remove encoder_run from the settings to start from random weights."
        )
    source = _trained(folder)
    if source.observations.essence() != policy.observations.essence():
        its, ours = (" ".join(str(each.observations.space).split()) for each in (source, policy))
        raise UserError(f"The encoder of {folder} reads {its}, and this task's observations are {ours}.")
    try:
        policy.encoder.load_state_dict(source.encoder.state_dict())
    except RuntimeError:
        raise UserError(f"The encoder of {folder} is not the one named. Give only --encoder {folder}.") from None


def _trained(folder: Path) -> NeuralPolicy:
    if plays_board_game(folder):
        raise UserError(
            f"{folder} holds a board-game player, whose network is no encoder for an environment. "
            "It is for agents.play, agents.arena and agents.watch."
        )
    policy = load_policy(folder)
    if not isinstance(policy, NeuralPolicy):
        raise UserError(f"{folder} holds a table, which has no encoder.")
    return policy
