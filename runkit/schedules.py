"""How a setting changes over a run."""

import math
from typing import Literal

Schedule = Literal["constant", "linear", "cosine"]


def scheduled(start: float, schedule: Schedule, progress: float) -> float:
    """The value when the share `progress` of the budget is spent. Linear and cosine fall to 0 at its end."""
    progress = min(progress, 1.0)
    if schedule == "cosine":
        return start * ((1 + math.cos(math.pi * progress)) / 2)
    return start * (1 - progress if schedule == "linear" else 1.0)


def ramp(start: float, end: float, share: float, progress: float) -> float:
    """From `start` to `end` in a straight line over the first `share` of the budget, and then `end`."""
    return end if progress >= share else start + (end - start) * progress / share


def crossed(every: int, before: float, after: float) -> bool:
    """Whether a count passed a multiple of `every`. 0: never."""
    return every > 0 and before // every != after // every
