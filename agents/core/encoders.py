"""Encoders turn raw observations into features [N, size]: each part is made into numbers, which a network may read."""

import math
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from agents.core.components import Components, Shape, frames_in_vector
from agents.core.inputs import Inputs
from agents.core.own_encoder import adopted, check_gives_features, let_recurrent_layers_learn, nested
from agents.core.pictures import Frames, Picture
from agents.core.pretrained import Pretrained
from envs.spaces import ObservationLayout, Part, categories
from runkit import precision
from runkit.capture import Captured
from runkit.errors import UserError
from runkit.hardware import Hardware
from runkit.settings import build
from supervised.nets.backbones import make_backbone, make_mlp
from supervised.nets.encoder import EncoderPlan
from supervised.nets.normaliser import Normaliser

MOST_CATEGORIES = 100_000
# The names of encoders, beside those of the backbones.
AUTO, FLAT, OWN, PCA, PRETRAINED = "auto", "mlp", "own", "pca", "pretrained"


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
            and not (hasattr(stages, PCA) or hasattr(stages, PRETRAINED))
            and (part.dtype.kind != "f" or (part.kind == "vector" and normalise))
            for part, stages in zip(observations.parts, self.parts, strict=True)
        ]
        self.pretrained = {i: stage for i, part in enumerate(self.parts) for stage in part if type(stage) is Pretrained}
        self.perceives = False  # whether training is given the `pretrained` parts' features in place of their images
        self.normalisers = self._normalisers()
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
        self.perceives = bool(self.pretrained)
        self.normalisers = {} if statistics else self._normalisers()

    def perceiver(self, hardware: Hardware) -> Callable[[Inputs], Inputs]:
        """If it `perceives`, a function that puts features in place of the images in batches of one size."""
        captured: dict[int, Captured] = {}
        # In full precision: the normaliser may magnify a feature's last digits.
        plain = replace(hardware, compiled=hardware.compiled and hardware.device.type == "cuda", mixed=False)

        def perceive(inputs: Inputs) -> Inputs:
            seen = list(inputs)
            for i, network in self.pretrained.items():
                if i not in captured:
                    captured[i] = plain.capture(lambda images, network=network: (network(images),), inputs[i])
                seen[i] = captured[i](inputs[i])[0].copy()
            return tuple(seen)

        return perceive if self.perceives else lambda inputs: inputs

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

    def _normalisers(self) -> dict[int, Normaliser]:
        """Those that can follow the data. Features that are being fine-tuned are not stored, so theirs cannot."""
        parts = {i: part for i, part in enumerate(self.parts) if self.perceives or i not in self.pretrained}
        return {i: inner for i, part in parts.items() for inner in part if type(inner) is Normaliser}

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
    if part.kind == "image" and name == PRETRAINED:
        stages[PRETRAINED] = Pretrained(part, build(EncoderPlan, options))
        if normalise:
            stages["normaliser"] = Normaliser(stages[PRETRAINED].size)
    elif part.kind == "image":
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
    assert shape.image
    height, width, channels = shape.image
    advice = f"Give --pixels --pixel-size {height}, or fit" if height == width else "Fit"
    complaint = f"The PCA is of {shape}, and {{}}. {advice} a PCA to frames like these."
    frames = Frames(part, picture, channels, complaint, (height, width))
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
