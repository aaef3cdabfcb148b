"""Starting from a trained encoder: an earlier run's, or one with public weights."""

from pathlib import Path
from typing import Any

from runkit.errors import UserError
from supervised.nets.backbones import resolve
from supervised.nets.encoder import FLAT, EncoderPlan, ImageEncoder, load_encoder
from supervised.vision.pretrained import load_pretrained


def trained_encoder(model: str, run: str | None, download: bool, weights: str | None) -> ImageEncoder | None:
    if run and (download or weights):
        raise UserError("Give either --encoder or public weights to start from, not both.")
    if run:
        return load_encoder(Path(run).expanduser())
    if download or weights:
        return load_pretrained(model, Path(weights).expanduser() if weights else None)[0]
    return None


def settings_of(plan: EncoderPlan, asked: dict[str, Any]) -> dict[str, Any]:
    """Those that rebuild the encoder once its source is gone. Whatever the user `asked` for must agree with them."""
    settings = {"model": plan.backbone, "model_kwargs": plan.options, "latent": plan.code, "shape": plan.shape}
    fixed = settings | {"size": max(plan.shape[1:]), "grey": plan.shape[0] == 1}
    for name, value in fixed.items():
        if asked.get(name) and not (
            _describes(asked[name], plan.backbone) if name == "model" else asked[name] == value
        ):
            raise UserError(
                f"The trained encoder decides {name}, which is {value!r} and cannot be {asked[name]!r}. "
                f"Leave out --{name.replace('_', '-')}."
            )
    return settings


def _describes(name: str, backbone: str) -> bool:
    """As "resnet" and "ResNet-18" both describe a resnet18."""
    if FLAT in (name.lower(), backbone):
        return name.lower() == backbone
    return resolve(name) in (resolve(backbone), (resolve(backbone)[0], {}))
