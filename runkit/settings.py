"""Settings are dataclasses whose annotations state their limits. This checks them, and reads them from files."""

import dataclasses
import difflib
import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

import msgspec
import numpy as np

from runkit.errors import UserError

Count = Annotated[int, msgspec.Meta(ge=1)]
Natural = Annotated[int, msgspec.Meta(ge=0)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e30)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=1e30)]
Finite = Annotated[float, msgspec.Meta(ge=-1e30, le=1e30)]


def build[T](cls: type[T], values: Mapping[str, Any]) -> T:
    """An instance of the dataclass `cls`, with every name, type and range checked."""
    names = [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]
    for name in values:
        if name not in names:
            guesses = difflib.get_close_matches(name, names, n=2, cutoff=0.5)
            hint = f"Did you mean {' or '.join(guesses)}?" if guesses else f"The settings are: {', '.join(names)}."
            raise UserError(f"There is no setting named {name!r}. {hint}")
    try:
        return msgspec.convert({name: _plain(value) for name, value in values.items()}, cls, strict=False)
    except msgspec.ValidationError as error:
        where = re.fullmatch(r"(.*) - at `\$\.(\w+).*", str(error))
        if where is None:
            raise UserError(str(error)) from None
        problem, name = where.groups()
        if "enum" in problem:
            problem = f"Choose from {', '.join(get_args(get_type_hints(cls)[name]))}"
        raise UserError(f"{name} cannot be {values[name]!r}. {problem.replace('`', '')}.") from None


def read_settings(path: str | Path) -> dict[str, Any]:
    """The settings in a TOML, YAML or JSON file, or in a run's config.json. Names may be spelt as flags are."""
    from ruamel.yaml import YAML, YAMLError  # YAML 1.2, in which 1e-3 is a number

    parsers: dict[str, Any] = {".toml": tomllib.loads, ".json": json.loads, ".yaml": YAML(typ="safe").load}
    parse = parsers.get(Path(path).suffix.lower().replace(".yml", ".yaml"))
    if parse is None:
        raise UserError(f"The settings file {path} must end in .toml, .yaml or .json.")
    try:
        document = parse(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, YAMLError) as error:
        raise UserError(f"Cannot read the settings file {path}: {error}") from None
    if not isinstance(document, dict):
        raise UserError(f"The settings file {path} must hold names with values, such as a number for steps.")
    if "format_version" in document:
        document = document.get("settings", {})
    return {str(name).lower().replace("-", "_"): value for name, value in document.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return str(value) if isinstance(value, Path) else value
