"""The two sets of images that a translation goes between: `--data` and `--targets`, in pairs or not."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from torch import Tensor

from generative.sliced import sliced_distance, some_pixels, thumbnails
from runkit.errors import UserError
from supervised.nets.translator import Translator
from supervised.vision.config import ImageConfig
from supervised.vision.data import ImageSet, Shape, read_sets, read_splits
from supervised.vision.model import ImageModel
from supervised.vision.parts import TEST, TRAIN, VALIDATION, note
from supervised.vision.splits import Splits

SOURCES = ("data", "test_data", "targets", "test_targets")
PAPER, INK, SHADOW = np.array([[250, 235, 200], [20, 40, 140], [230, 90, 40]])

Sets = dict[str, ImageSet]  # by split


@dataclass(frozen=True)
class Domains(Splits):
    """The splits of the inputs, with those of the `targets`. In pairs, a row of one goes with that row of the other."""

    targets: Splits

    def targets_of(self, images: ImageSet) -> ImageSet:
        if self.targets.test and images is self.test:
            return self.targets.test
        return self.targets.train if images is self.train else self.targets.validation

    def examples(self, model: ImageModel) -> list[Tensor]:
        """Small copies of some inputs, and of some targets."""
        return [torch.from_numpy(thumbnails(model, images)) for images in (self.train, self.targets.train)]

    def digest(self) -> str:
        return super().digest() + self.targets.digest()


def read_domains(sources: dict[str, Any], config: ImageConfig, paired: bool) -> Domains:
    """Both get the size of the inputs, and are in colour if either is. `sources` has each of SOURCES."""
    for first, second in ("data", "targets"), ("test_data", "test_targets"):
        if (sources[first] is None) != (sources[second] is None):
            flags = f"--{first} (the images to translate) and --{second} (what they should become)"
            raise UserError(f"Give both {flags.replace('_', '-')}, or neither.")
    inputs, targets = _in_one_shape(sources | _digits(paired) if sources["data"] is None else sources, config)
    for split in sorted(inputs.keys() ^ targets.keys()):
        alone = inputs.pop(split, None) or targets.pop(split)
        note(f"Left out of {alone.source}, as the other side has no such split: its {len(alone):,} {split} images.")
    if paired:
        targets = {split: partners(inputs[split], images) for split, images in targets.items()}
    ours, theirs = _split(inputs, config), _split(targets, config)
    return Domains(ours.train, ours.validation, ours.test, theirs)


def partners(inputs: ImageSet, targets: ImageSet) -> ImageSet:
    """The targets in the order of their inputs: by name for files, whatever the ending, and as they are for arrays."""
    if inputs.names is None and targets.names is None:
        if len(inputs) != len(targets):
            counts = f"there are {len(inputs):,} in {inputs.source} and {len(targets):,} in {targets.source}"
            raise UserError(f"Images without file names are paired in order, but {counts}.")
        return targets
    if inputs.names is None or targets.names is None:
        both = f"{inputs.source} with {targets.source}"
        raise UserError(f"Cannot pair {both}: only one has file names. Give two folders, or two arrays in one order.")
    exact = set(inputs.names) == set(targets.names)
    ours, theirs = (_rows_by_name(images, exact) for images in (inputs, targets))
    for images, rows, other, others in (inputs, ours, targets, theirs), (targets, theirs, inputs, ours):
        if alone := [row for name, row in rows.items() if name not in others]:
            assert images.names is not None
            more = f", nor have {len(alone) - 1:,} more" if len(alone) > 1 else ""
            raise UserError(
                f"{images.names[alone[0]]} in {images.source} has no partner of that name in {other.source}{more}. "
                "For images that are not in pairs, use generative.cyclegan."
            )
    return targets.subset(np.array([theirs[name] for name in ours]))


def match_levels(translator: Translator, inputs: Tensor, targets: Tensor) -> None:
    """Start as a change of brightness and contrast, or as the negative of one if that is far more like the targets.

    A CycleGAN cannot swap light and dark later: on the way the image would vanish, which its round trip forbids.
    """
    translator.inputs.fit(inputs)
    translator.targets.fit(targets)
    x, y = translator.inputs(inputs).numpy(), translator.targets(targets).numpy()
    # Whole images show where the light lies. Single pixels show how common it is, wherever it lies.
    views = (x, y), (some_pixels(x), some_pixels(y))
    translator.sign.fill_(-1 if any(sliced_distance(-u, v) < sliced_distance(u, v) / 2 for u, v in views) else 1)


def _rows_by_name(images: ImageSet, exact: bool) -> dict[str, int]:
    assert images.names is not None
    names = [str(name if exact else PurePath(name).with_suffix("").as_posix().lower()) for name in images.names]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        alike = " and ".join(images.names[np.array(names) == name])
        raise UserError(f"{alike} in {images.source} would have the same partner. Rename or remove one.")
    return {name: row for row, name in enumerate(names)}


def _in_one_shape(sources: dict[str, Any], config: ImageConfig) -> tuple[Sets, Sets]:
    def read(name: str, size: int | None = None, shape: Shape | None = None) -> Sets:
        return read_splits(sources[name], sources[f"test_{name}"], size, config.grey, shape, config.threads)

    inputs = read("data", config.size)
    shape = inputs[TRAIN].shape
    if config.grey or shape[0] == 3:
        return inputs, read("targets", shape=shape)
    targets = read("targets", max(shape[1:]))  # to see whether they have colour
    shape = (targets[TRAIN].shape[0], *shape[1:])
    return (
        inputs if inputs[TRAIN].shape == shape else read("data", shape=shape),
        targets if targets[TRAIN].shape == shape else read("targets", shape=shape),
    )


def _split(sets: Sets, config: ImageConfig) -> Splits:
    """With one seed and no labels, sets of one length are split alike, so pairs stay together."""
    sets = {split: replace(images, labels=None, classes=()) for split, images in sets.items()}
    if VALIDATION in sets:
        return Splits(sets[TRAIN], sets[VALIDATION], sets.get(TEST))
    return replace(Splits.read(sets[TRAIN], None, config, sets[TRAIN].shape), test=sets.get(TEST))


def _digits(paired: bool) -> dict[str, ImageSet]:
    """Chalk on a blackboard, and the same in ink on paper, with a shadow. Unpaired, no digit is in both."""
    chalk = read_sets(None)[0]
    strokes = chalk.store / 255
    paper = PAPER + (SHADOW - PAPER) * np.roll(strokes, 1, axis=2)
    ink = replace(chalk, store=(paper + (INK - paper) * strokes).round().astype(np.uint8))
    if not paired:
        chalk, ink = chalk.subset(slice(0, None, 2)), ink.subset(slice(1, None, 2))
    return {"data": chalk, "targets": ink}
