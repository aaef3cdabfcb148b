"""The part of an image model that others can reuse. A run describes it in full, so it opens without that model."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from runkit import precision, runs
from runkit.errors import UserError
from runkit.hardware import seeded
from runkit.settings import Count, build
from runkit.storage import read_state
from supervised.nets.backbones import make_backbone, make_mlp
from supervised.nets.layers import Width, he

FLAT = "mlp"
Shape = tuple[Count, Count, Count]  # channels, height and width


@dataclass(frozen=True)
class EncoderPlan:
    shape: Shape
    backbone: str  # mlp, or the name of a backbone
    options: dict[str, Any] = field(default_factory=dict)
    code: Width | None = None  # the size of a last, linear layer: an autoencoder's code, or a VAE's mean


class ImageEncoder(nn.Module):
    """Images [N, C, H, W] in [0, 1] to features [N, size], after taking off `mean` and dividing by `spread`."""

    mean: Tensor
    spread: Tensor

    def __init__(self, plan: EncoderPlan) -> None:
        super().__init__()
        channels, height, width = plan.shape
        self.plan = plan
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("spread", torch.ones(channels, 1, 1))
        if plan.backbone == FLAT:
            self.backbone: Any = make_mlp(channels * height * width, plan.options)
        else:
            self.backbone = make_backbone(plan.backbone, *plan.shape, plan.options)
        self.code = he(nn.Linear(self.backbone.size, plan.code), gain=1) if plan.code else nn.Identity()
        self.size: int = plan.code or self.backbone.size

    def forward(self, images: Tensor) -> Tensor:
        return self.code(self.features(images))

    def features(self, images: Tensor) -> Tensor:
        """What the backbone gives, before any code."""
        blank = torch.zeros_like(images[:1])  # a CPU is 15 times slower to repeat three channels than a whole image
        x = (images - (blank + self.mean)) / (blank + self.spread)
        with precision.reduced(x.device):
            x = x.flatten(1) if self.plan.backbone == FLAT else x.to(memory_format=torch.channels_last)
            return self.backbone(x).float()

    def described(self) -> dict[str, Any]:
        return asdict(self.plan)


def load_encoder(folder: Path) -> ImageEncoder:
    """The trained `encoder` of any image model's run, in eval mode."""
    command = runs.read_config(folder)["command"]
    state = read_state(folder / runs.MODEL) if (folder / runs.MODEL).exists() else {}
    if "weights" not in state or not state.get("encoder"):
        raise UserError(f"{folder} is a run of {command}, which has no image encoder.")
    try:
        with seeded(0):  # the weights drawn here are replaced
            encoder = ImageEncoder(build(EncoderPlan, state["encoder"]))
        own = {name: array for name, array in state["weights"].items() if name.startswith("encoder.")}
        encoder.load_state_dict({name.removeprefix("encoder."): torch.from_numpy(array) for name, array in own.items()})
    except (AttributeError, TypeError, RuntimeError) as error:
        raise UserError(f"{folder / runs.MODEL} does not hold the encoder that it describes: {error!r}") from None
    return encoder.eval()
