"""The settings of every training command."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from runkit.settings import Natural


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    seed: Natural = 0  # The same seed gives the same weights on a CPU.
    out: str | None = None  # The run folder. A command's default is runs/<command>/<task>/<time>-s<seed>.
    resume: str | None = None  # A run folder to go on with. Add --steps to extend a finished run.
    config: str | None = None  # A TOML, YAML or JSON file of settings. It overrides the preset; flags override it.
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"  # auto takes a GPU only for work large enough to gain.
    threads: Annotated[int, Meta(ge=1, le=1024)] | None = None  # Default: one for small networks, otherwise all.
