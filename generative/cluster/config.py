"""The settings of `python -m generative.cluster`."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta

from generative.config import UnlabelledConfig
from runkit.settings import Count, NonNegative


@dataclass(frozen=True, kw_only=True)
class Choices:
    model: str = "kmeans"  # kmeans, gmm, hierarchical, spectral, dbscan, optics or hdbscan.
    clusters: Count | None = None  # Default: the number with the best silhouette; of a photo, 16 colours or 6 segments.
    most_clusters: Annotated[int, Meta(ge=2, le=200)] = 10  # The largest number that is tried.
    model_kwargs: dict[str, Any] = field(default_factory=dict)  # The estimator's settings: '{"linkage": "single"}'.
    segment: bool = False  # With a photo as --data: group its pixels by place as well as by colour.
    compactness: NonNegative = 0.5  # How much place then counts beside colour.


@dataclass(frozen=True, kw_only=True)
class Config(UnlabelledConfig, Choices):
    pass
