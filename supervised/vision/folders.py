"""Which split and which class each image of a folder belongs to, from the sub-folders that it lies in."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from runkit.errors import UserError
from supervised.vision.parts import OTHER, SPLITS, TRAIN, Part, Parts, listed

Trail = tuple[str, ...]  # the folders that lead to an image

_SPLIT = re.compile(f"(.*?)({'|'.join(SPLITS)})(.*)")
_FILLER = re.compile(r"data|set|split|images?|imgs?|dir|[\W\d_]")


def folder_parts(folder: Path, paths: list[Path], classes: tuple[str, ...] = ()) -> Parts:
    """`classes` are a trained model's, if there is one."""
    names = [path.parts[len(folder.parts) :] for path in paths]
    trails = _unwrapped([name[:-1] for name in names])
    splits = _splits(folder, set(trails), classes)
    if not splits and _splits_lie_inside_classes(set(trails)):
        trails = [(trail[1], trail[0]) if trail else () for trail in trails]
        splits = _splits(folder, set(trails), classes)
    rest = OTHER if TRAIN in splits.values() else TRAIN
    members = defaultdict(list)
    for i, trail in enumerate(trails):
        members[splits.get(trail[0], rest) if trail else rest].append(i)

    def part(split: str, rows: list[int]) -> Part:
        own = _unwrapped([trails[i][split != rest :] for i in rows])
        labels = np.array([trail[0] if trail and split != OTHER else "" for trail in own])
        files = np.array(["/".join(names[i]) for i in rows], object)
        return Part(str(folder), [paths[i] for i in rows], labels if any(labels) else None, files)

    return {split: part(split, rows) for split, rows in members.items()}


def check_hides_no_test(train: Part) -> None:
    """Training images must not include a test that `folder_parts` could not place."""
    if train.names is None or not isinstance(train.images, list):
        return
    labels = [""] * len(train.names) if train.labels is None else train.labels.tolist()
    trails = {(tuple(name.split("/")[:-1]), label) for name, label in zip(train.names, labels, strict=True)}
    parents = {name for trail, label in trails for name in trail[:-1] if name == label}
    worded = {SPLITS[word]: name for name in parents for word in re.findall("[a-z]+", name.lower()) if word in SPLITS}
    tests = {
        name
        for trail, label in trails
        for name in trail
        if (name != label and _plain_split(name) not in (None, TRAIN))
        or (TRAIN in worded and name in worded.values() and name != worded[TRAIN])
    }
    hidden = [trail for trail, _ in trails if tests.intersection(trail)]
    if 0 < len(hidden) < len(trails):
        raise UserError(
            f"{'/'.join(min(hidden))} in {train.source} looks like a test, but would be learned from. Lay the images "
            "out as train/CLASS and test/CLASS, name the two parts with --data and --test-data, or rename the folder."
        )


def _unwrapped(trails: list[Trail]) -> list[Trail]:
    """Without the folders that only wrap the rest, as unpacking an archive leaves them. The last may be a class."""
    while len(tops := {trail[0] for trail in trails if trail}) == 1:
        wraps = all(trails) if _plain_split(tops.pop()) else all(len(trail) != 1 for trail in trails)
        if not wraps:
            break
        trails = [trail[1:] for trail in trails]
    return trails


def _splits(folder: Path, trails: set[Trail], classes: tuple[str, ...]) -> dict[str, str]:
    """The split that each top folder stands for, if any."""
    tops = sorted({trail[0] for trail in trails if trail})
    splits = {top: split for top in tops if (split := _plain_split(top))} or _matching_splits(tops)
    if len(splits) == 1:  # it may be a class: train beside car and plane, or valid beside invalid
        ((top, split),) = splits.items()
        flat = all(len(trail) == 1 for trail in trails if trail[:1] == (top,))
        if flat and (
            top in classes or (split == TRAIN and len(tops) > 2) or f"in{top}".lower() in map(str.lower, tops)
        ):
            return {}
    for split in dict.fromkeys(splits.values()):
        if len(rivals := [top for top in splits if splits[top] == split]) > 1:
            raise UserError(f"{folder} has several folders of {split} images: {listed(rivals)}. Name the one to use.")
    return splits


def _plain_split(name: str) -> str | None:
    """Train, test_set and val2017 are splits, but bullet_train and test_tube are not."""
    found = _SPLIT.fullmatch(name.lower())
    return SPLITS[found[2]] if found and not _FILLER.sub("", found[1] + found[3]) else None


def _matching_splits(tops: list[str]) -> dict[str, str]:
    """Names that differ in the split alone, such as seg_train and seg_test."""
    alike: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for top in tops:
        if found := _SPLIT.fullmatch(top.lower()):
            alike[found[1], found[3]][top] = SPLITS[found[2]]
    return {top: split for group in alike.values() if len(set(group.values())) > 1 for top, split in group.items()}


def _splits_lie_inside_classes(trails: set[Trail]) -> bool:
    """As in cat/train and cat/test."""
    inner = {_plain_split(trail[1]) if len(trail) > 1 else None for trail in trails if trail}
    return len(inner) > 1 and None not in inner
