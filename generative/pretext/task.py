"""What a pretext task is, and the pieces that tasks share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from generative.pretext.config import PretextConfig
from supervised.nets.encoder import ImageEncoder
from supervised.nets.mlp import MLP

if TYPE_CHECKING:
    from generative.pretext.model import PretextModel

HEAD_WIDTH = 128


class Outcome(NamedTuple):
    figures: dict[str, Tensor]  # the "loss", and any other means over the batch
    shown: list[Tensor]  # batches of images: the rows of the run's picture


@dataclass(frozen=True)
class Task:
    attempt: Callable[[PretextModel, Tensor], Outcome]  # poses the task on a batch of images, and marks the answers
    head: Callable[[ImageEncoder, PretextConfig], nn.Module]  # what reads the encoder
    restore: Callable[..., Tensor] | None = None  # applies the model to images of any size
    zooms: tuple[float, float] = (0, 1)  # a window's scale, from a photo's own pixels (0) to all its shorter side (1)
    photo_resnet: dict[str, Any] = field(default_factory=dict)  # the options that suit windows of photos
    lr: float = PretextConfig.lr  # for a ResNet


def dense_head(inputs: int, outputs: int) -> nn.Module:
    """Its hidden layer takes on what only the task needs, which leaves the encoder's features more general."""
    return MLP(inputs, [HEAD_WIDTH], outputs, "relu", init="he", norm="batch")


def guessed(logits: Tensor, answers: Tensor) -> dict[str, Tensor]:
    return {"loss": F.cross_entropy(logits, answers), "accuracy": (logits.argmax(1) == answers).float().mean()}


def restored(result: Tensor, baseline: Tensor, truth: Tensor, share: Tensor | float = 1) -> dict[str, Tensor]:
    """The errors of the model, and of the `baseline` that needs none, over the `share` of pixels that were lost."""
    return {
        "loss": F.l1_loss(result, truth) / share,
        "squared_error": F.mse_loss(result, truth) / share,
        "baseline_squared_error": F.mse_loss(baseline, truth) / share,
    }
