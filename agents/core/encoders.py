"""Encoders turn raw observations into features [N, size]: each part is made into numbers, which a network may read."""

import math
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from agents.core.components import Components, Frames, Shape, frames_in_vector
from agents.core.own_encoder import adopted, check_gives_features, let_recurrent_layers_learn, nested
from envs.spaces import ObservationLayout, Part, categories
from runkit import precision
from runkit.errors import UserError
from runkit.hardware import Hardware
from supervised.nets.backbones import make_backbone, make_mlp
from supervised.nets.normaliser import Normaliser

MOST_CATEGORIES = 100_000
AUTO, FLAT, OWN, PCA = "auto", "mlp", "own", "pca"  # the names of encoders, beside those of the backbones


class Flat(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.size = math.prod(shape)

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(-1, self.size)


class OneHot(nn.Module):
    column: Tensor
    value: Tensor

    def __init__(self, part: Part) -> None:
        super().__init__()
        starts, counts = categories(part.space)
        self.size, self.choices = int(counts.sum()), len(counts)
        if self.size > MOST_CATEGORIES:
            raise UserError(
                f"The {part.name} has {self.size:,} categories, and the limit is {MOST_CATEGORIES:,}. "
                "Describe the state by its parts (MultiDiscrete) or by numbers (Box)."
            )
        values = np.concatenate([np.arange(start, start + count) for start, count in zip(starts, counts, strict=True)])
        self.register_buffer("column", torch.from_numpy(np.repeat(np.arange(len(counts)), counts)), persistent=False)
        self.register_buffer("value", torch.from_numpy(values), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x.reshape(-1, self.choices)
        return ((x if self.choices == 1 else x[:, self.column]) == self.value).float()


class Picture(nn.Module):
    """Scales to [0, 1] by the space's bounds, and moves the channels, stacked frames' too, to the front."""

    def __init__(self, part: Part) -> None:
        super().__init__()
        self.low = float(part.space.low.min())
        self.range = float(part.space.high.max()) - self.low or 1.0
        self.channels_last = len(part.shape) > 2 and _channels_last(*part.shape[-3:])
        sides = part.shape[-3:-1] if self.channels_last else part.shape[-2:]
        self.shape = math.prod(part.shape) // math.prod(sides), sides[0], sides[1]

    def forward(self, x: Tensor) -> Tensor:
        x = (x.movedim(-1, -3) if self.channels_last else x).reshape(-1, *self.shape)
        x = x.contiguous(memory_format=torch.channels_last)  # the layout in which convolutions are quickest
        if x.dtype != torch.uint8 or self.low:
            return (x.float() - self.low) / self.range
        return x.to(precision.working_type(x.device)).div_(self.range)


class Encoder(nn.Module):
    """The features of every part, side by side; or what the user's `own` network makes of all the parts."""

    def __init__(
        self,
        observations: ObservationLayout,
        normalise: bool,
        name: str = AUTO,
        options: Mapping[str, Any] | None = None,
        own: nn.Module | None = None,
    ) -> None:
        super().__init__()
        _check_suits(observations, name, options or {}, own)
        self.space = observations.space
        self.parts = [_stages(part, normalise, name, options or {}) for part in observations.parts]
        for i, stages in enumerate(self.parts):
            self.add_module(str(i), stages)
        self.own = adopted(own) if own is not None else None
        # Which parts can bear bfloat16. Raw floats could lose what tells them apart, and a user's code might not run.
        self.coarse = [
            own is None
            and not hasattr(stages, PCA)
            and (part.dtype.kind != "f" or (part.kind == "vector" and normalise))
            for part, stages in zip(observations.parts, self.parts, strict=True)
        ]
        self.normalisers = {
            i: inner for i, part in enumerate(self.parts) for inner in part if type(inner) is Normaliser
        }
        self.size = self._measure(observations)

    def forward(self, obs: Sequence[Tensor]) -> Tensor:
        features = self._features(obs)
        if self.own is not None:
            return self.own(nested(self.space, features)).float()
        return features[0] if len(features) == 1 else torch.cat(features, 1)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.own is not None:
            let_recurrent_layers_learn(self.own)
        return self

    def freeze(self, statistics: bool) -> None:
        self.requires_grad_(False)
        if statistics:
            self.normalisers = {}

    def observe(self, *vectors: Tensor) -> None:
        """Take a batch of each of `vectors_in` into its statistics."""
        for normaliser, batch in zip(self.normalisers.values(), vectors, strict=True):
            normaliser.observe(batch)

    def vectors_in(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [inputs[i].reshape(len(inputs[i]), -1) for i in self.normalisers]

    def observer(self, hardware: Hardware, inputs: Sequence[np.ndarray]) -> Callable[[], object]:
        """A fast `observe` for whatever these arrays hold at each call."""
        vectors = self.vectors_in(inputs)
        return partial(hardware.capture(self.observe, *vectors), *vectors) if vectors else lambda: None

    @torch.no_grad()
    def _measure(self, observations: ObservationLayout) -> int:
        pair = [torch.from_numpy(part) for part in observations.zeros(2)]
        self.eval()
        if self.own is not None:
            check_gives_features(self.own, nested(self.space, self._features(pair)))
        return self(pair).shape[1]

    def _features(self, obs: Sequence[Tensor]) -> list[Tensor]:
        features = []
        for stages, coarse, part in zip(self.parts, self.coarse, obs, strict=True):
            with precision.reduced(part.device) if coarse else nullcontext():
                features.append(stages(part).float())
        return features


def _stages(part: Part, normalise: bool, name: str, options: Mapping[str, Any]) -> nn.Sequential:
    """A stage's name is in the names of its stored weights."""
    stages: OrderedDict[str, Any] = OrderedDict()
    if name == PCA:
        shape = Shape.of(options)
        return _projected(part, shape) if shape.reads(part) else _stages(part, normalise, AUTO, {})
    if part.kind == "image":
        stages["picture"] = picture = Picture(part)
        if name == FLAT:
            stages["flat"] = Flat(picture.shape)
        elif name != OWN:
            backbone = "cnn" if name == AUTO else name
            stages[backbone] = make_backbone(backbone, *picture.shape, options)
    else:
        stages["flat"] = Flat(part.shape) if part.kind == "vector" else OneHot(part)
        if part.kind == "vector" and normalise:
            stages["normaliser"] = Normaliser(stages["flat"].size)
    if name == FLAT:
        stages[FLAT] = make_mlp(stages["flat"].size, options)
    return nn.Sequential(stages)


def _projected(part: Part, shape: Shape) -> nn.Sequential:
    if part.kind == "vector":
        return nn.Sequential(OrderedDict(pca=Components(shape, frames_in_vector(part, shape))))
    picture = Picture(part)
    frames = Frames(part, picture.shape, picture.channels_last, shape)
    return nn.Sequential(OrderedDict(picture=picture, frames=frames, pca=Components(shape, frames.count)))


def _check_suits(observations: ObservationLayout, name: str, options: Mapping[str, Any], own: object) -> None:
    if name == OWN and own is None:
        raise UserError(
            "This run's encoder is a module of your own, whose code a run does not store. From Python, pass it again: "
            "agents.load(RUN, encoder=YourModule()), or encoder=YourModule() beside resume=RUN."
        )
    if own is not None and not isinstance(own, nn.Module):
        raise UserError(f"An encoder is a name, a run folder or an instance of torch.nn.Module, not {own!r}.")
    if own is not None and name != OWN:
        raise UserError(f"This run's encoder is the built-in {name!r}, so it takes no module.")
    if options and name in (AUTO, OWN):
        raise UserError("--encoder-kwargs holds the options of a built-in network. Name one with --encoder.")
    if name == PCA and not any(map((shape := Shape.of(options)).reads, observations.parts)):
        advice = "Add --pixels to learn from the rendering" if shape.image else "Fit a PCA to observations like these"
        if any(part.kind == "image" for part in observations.parts):
            advice = "Those are images, so fit a PCA to a folder of them, or to an array [images, height, width(, 3)]"
        raise UserError(f"The PCA is of {shape}, and the observations are {observations.space}. {advice}.")
    if name not in (AUTO, FLAT, OWN, PCA) and all(part.kind != "image" for part in observations.parts):
        raise UserError(
            f"The encoder {name} reads images, and the observations are {observations.space}. "
            "Add --pixels to learn from the rendering, or use --encoder mlp."
        )


def _channels_last(first: int, middle: int, last: int) -> bool:
    """Two equal neighbours are the sides; failing that, the channels are the smaller end."""
    return first == middle or (middle != last and last < first)
