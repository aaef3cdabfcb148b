"""The settings that every model of images shares."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from runkit.config import RunConfig
from runkit.schedules import Schedule
from runkit.settings import Count, Fraction, Natural, NonNegative, Positive


@dataclass(frozen=True, kw_only=True)
class ImageConfig(RunConfig):
    data: str | None = None  # A folder of images, IDX or NPZ files, or recorded episodes. Default: small digits.
    test_data: str | None = None  # Scored once, at the end. Default: the test part of --data, if it has one.
    size: Annotated[int, Meta(ge=4, le=1024)] | None = None  # The images' longer side. Default: theirs, within limits.
    grey: bool = False  # Take the colour out of the images.
    epochs: Positive | None = None  # The budget, in passes over the data. The default suits the data's size.
    steps: Count | None = None  # The budget, in updates.
    batch_size: Count = 128  # Images in an update.
    lr: Positive = 1e-3  # The highest learning rate.
    lr_schedule: Schedule = "cosine"  # linear and cosine fall to 0 over the budget.
    warm_up: Fraction = 0.05  # The share of the budget over which the learning rate first rises.
    weight_decay: NonNegative = 0.0  # Each update shrinks the matrices by this share of the learning rate.
    max_grad_norm: NonNegative = 0.0  # Longer gradients are shortened to this; 0: never.
    eval_every: Natural | None = None  # Updates between evaluations; 0: only at the end. Default: ten in all.
    checkpoint_every: Natural | None = None  # Updates between checkpoints; 0: only at the end. Default: every 20 s.
    compile: bool = True  # Use CUDA graphs on a GPU. Turn it off to step through a loss in a debugger.
    mixed_precision: bool = True  # Train in bfloat16 where the hardware has it.
