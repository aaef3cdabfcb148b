"""The settings that clustering and PCA share."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from runkit.settings import Natural
from supervised.tables.config import TableConfig


@dataclass(frozen=True, kw_only=True)
class Source:
    data: str | None = None  # A table (CSV, TSV, Parquet, xlsx), a folder of images, a .npy array, or a name: iris.
    target: str | None = None  # A column of known classes. It is not learned from, only compared with.
    size: Annotated[int, Meta(ge=1, le=4096)] | None = None  # The longer side of a folder's images. Default: up to 128.
    grey: bool = False  # Take the colour out of a folder's images.
    seed: Natural = 0  # The same seed gives the same result.
    out: str | None = None  # The run folder. Default: runs/<command>/<data>/<time>-s<seed>.
    config: str | None = None  # A TOML, YAML or JSON file of settings. Flags override it.
    threads: Annotated[int, Meta(ge=1, le=1024)] | None = None  # Default: all.


@dataclass(frozen=True, kw_only=True)
class UnlabelledConfig(TableConfig, Source):
    pass
