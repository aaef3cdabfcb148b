"""The settings of `python -m generative.pca`."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from generative.config import UnlabelledConfig
from runkit.settings import Count


@dataclass(frozen=True, kw_only=True)
class Choices:
    variance: Annotated[float, Meta(gt=0, le=1)] = 0.95  # Keep the fewest components that explain this share of it.
    components: Count | None = None  # Or keep this many.


@dataclass(frozen=True, kw_only=True)
class Config(UnlabelledConfig, Choices):
    pass
