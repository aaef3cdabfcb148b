"""What a reader finds: the parts of a data set, by split, before they are brought to one size."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass

from numpy import ndarray

from runkit.errors import first_few
from supervised.images import Picture

TRAIN, VALIDATION, TEST, OTHER = "train", "validation", "test", "other"
SPLITS = {
    **dict.fromkeys(("training", "train"), TRAIN),
    **dict.fromkeys(("validation", "validate", "valid", "val", "dev"), VALIDATION),
    **dict.fromkeys(("testing", "tests", "test", "t10k", "evaluation", "eval"), TEST),
}


@dataclass(frozen=True)
class Part:
    source: str
    images: ndarray | list[Picture]  # an array is [N, H, W, C], of any type of number
    labels: ndarray | None = None  # text, which is empty for an image that has no class
    names: ndarray | None = None
    exact: bool = False  # its values are bytes as they should be, and its size is kept unless another is asked for
    rows: ndarray | None = None  # those of `images` that count, if not all
    classes: tuple[str, ...] = ()  # if they are settled already

    def __len__(self) -> int:
        return len(self.images if self.rows is None else self.rows)


Parts = dict[str, Part]


def note(text: str) -> None:
    print(text, file=sys.stderr)


def listed(names: Iterable[object]) -> str:
    return ", ".join(first_few([str(name) for name in names], 3))
