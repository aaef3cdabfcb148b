"""`--encoder RUN`: start from the encoder of an agent or an image model, or a PCA. The new run keeps a copy."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agents import check_not_shadowed
from agents.core.components import Components, Shape, in_picture_units
from agents.core.encoders import AUTO, FLAT, OWN, PCA, PRETRAINED
from agents.core.loading import load_policy, plays_board_game
from agents.core.neural import NeuralPolicy
from envs.preprocessing import Preprocessing
from runkit import runs
from runkit.errors import UserError
from runkit.settings import build
from supervised.nets.backbones import resolve
from supervised.nets.encoder import EncoderPlan, load_encoder

if TYPE_CHECKING:
    from generative.pca.projection import Projection

SMALLEST_PIXEL_SIZE, HIDDEN = 8, (64, 64)
UNLABELLED = "pca", "cluster"  # the commands of `generative`


def with_encoder_resolved(given: dict[str, Any]) -> dict[str, Any]:
    """A name as typed becomes a network and its options. A run also brings what its encoder saw, and `encoder_run`."""
    name, options = str(given["encoder"]).strip(), given.get("encoder_kwargs", {})
    if name.lower() in (AUTO, FLAT, OWN) or (name in (PCA, PRETRAINED) and given.get("encoder_run")):
        return given | {"encoder": name.lower(), "encoder_kwargs": options}
    try:
        key, implied = resolve(name)
    except UserError as unknown:
        if not name or not Path(name).expanduser().exists():
            raise UserError(
                f"{unknown} An encoder may also be mlp, or the run folder of a deep agent, a PCA or an image model, "
                "and there is no such folder."
            ) from None
        return _with_encoder_of(Path(name).expanduser(), given)
    if key == "resnet":  # an agent needs to know where things are, which a mean over the last map would lose
        implied["pool"] = "flatten"
    return given | {"encoder": key, "encoder_kwargs": implied | options if isinstance(options, dict) else options}


def _with_encoder_of(folder: Path, given: dict[str, Any]) -> dict[str, Any]:
    fixed: dict[str, Any]
    seen: dict[str, Any]
    if projection := _projection(folder):
        name, fixed = PCA, {"encoder_kwargs": _options_of(projection)}
        seen = _pixel_size(*projection.image[:2]) if projection.image and given.get("pixels") else {}
    elif _is_model(folder):
        plan = load_encoder(folder).plan
        name, fixed = PRETRAINED, {"encoder_kwargs": json.loads(json.dumps(asdict(plan)))}  # as a run stores them
        seen = _pixel_size(*plan.shape[1:]) if given.get("pixels") else {}
        seen |= {"hidden": HIDDEN}  # presets for images leave those layers to the encoder
    else:
        shape = _trained(folder).architecture
        name, fixed = shape.encoder, {"encoder_kwargs": shape.encoder_kwargs, "normalize_obs": shape.normalize_obs}
        seen = asdict(Preprocessing.stored_in(runs.read_config(folder)["settings"]))
        seen |= {"hidden": HIDDEN, "encoder_statistics": True} if name == PRETRAINED else {}
    for setting, value in fixed.items():
        if given.get(setting, value) != value:
            raise UserError(f"The encoder of {folder} comes with its own {setting}, which is {value!r}.")
    return seen | given | fixed | {"encoder": name, "encoder_run": str(folder.resolve())}


def copy_encoder(folder: Path, policy: NeuralPolicy) -> None:
    shape = policy.architecture
    if not folder.exists():
        or_else = ", or remove encoder_run from the settings to start from random weights" * (shape.encoder != PCA)
        raise UserError(
            f"These settings start from the encoder of {folder}, which is gone. "
            f"Name another run with --encoder{or_else}."
        )
    misnamed = UserError(f"The encoder of {folder} is not the one named. Give only --encoder {folder}.")
    if projection := _projection(folder):
        if shape.encoder != PCA or Shape.of(shape.encoder_kwargs) != Shape.of(_options_of(projection)):
            raise misnamed
        for part, stages in zip(policy.observations.parts, policy.encoder.parts, strict=True):
            if isinstance(components := stages[-1], Components):
                mean, axes = projection.mean, projection.axes
                if projection.image:
                    mean, axes = in_picture_units(part, mean, axes)
                components.take(mean, axes, projection.variances)
        return
    if _is_model(folder):
        encoder = load_encoder(folder)
        if shape.encoder != PRETRAINED or build(EncoderPlan, shape.encoder_kwargs) != encoder.plan:
            raise misnamed
        for pretrained in policy.encoder.pretrained.values():
            pretrained.network.load_state_dict(encoder.state_dict())
        return
    source = _trained(folder)
    if source.observations.essence() != policy.observations.essence():
        its, ours = (" ".join(str(each.observations.space).split()) for each in (source, policy))
        raise UserError(f"The encoder of {folder} reads {its}, and this task's observations are {ours}.")
    try:
        policy.encoder.load_state_dict(source.encoder.state_dict())
    except RuntimeError:
        raise misnamed from None


def _is_model(folder: Path) -> bool:
    return (folder / runs.MODEL).exists() and not (folder / runs.POLICY).exists()


def _pixel_size(height: int, width: int) -> dict[str, int]:
    return {"pixel_size": height} if height == width >= SMALLEST_PIXEL_SIZE else {}


def _projection(folder: Path) -> Projection | None:
    """None for a run of any other kind, which then costs no import of scikit-learn."""
    if runs.read_config(folder)["command"] not in UNLABELLED:
        return None
    check_not_shadowed("generative", error=UserError)
    from generative.pca.projection import load_projection

    return load_projection(folder)


def _options_of(projection: Projection) -> dict[str, Any]:
    components, inputs = projection.axes.shape
    return {"components": components, "inputs": inputs, "image": projection.image and list(projection.image)}


def _trained(folder: Path) -> NeuralPolicy:
    if plays_board_game(folder):
        raise UserError(
            f"{folder} holds a board-game player, whose network is no encoder for an environment. "
            "It is for agents.play, agents.arena and agents.watch."
        )
    policy = load_policy(folder)
    if not isinstance(policy, NeuralPolicy):
        raise UserError(
            f"{folder} holds a {'table' if policy.kind == 'table' else 'classical model'}, which has no encoder."
        )
    return policy
