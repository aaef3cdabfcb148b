"""Command lines: flags from a dataclass, short messages for a user's mistakes, and a package's list of commands."""

import ast
import dataclasses
import gc
import io
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, get_origin

from runkit.errors import UserError
from runkit.settings import build


def parse[T](cls: type[T], description: str | None = None) -> T:
    """The dataclass `cls`, filled from the command line and checked. Its fields' comments are the help."""
    return build(cls, vars(_parse_unchecked(cls, description)))


def given_flags(cls: type, description: str | None = None) -> dict[str, Any]:
    """Only the fields that the user typed, so that they can be laid over a preset or a file."""
    parsed: Any = _parse_unchecked(cls, description)
    typed = {word[2:].split("=")[0].replace("-", "_") for word in sys.argv[1:] if word.startswith("--")}
    names = [field.name for field in dataclasses.fields(cls)]
    return {name: getattr(parsed, name) for name in names if name in typed or f"no_{name}" in typed}


def run(main: Callable[[], int | None]) -> NoReturn:
    """Run a command and exit. A user's mistake is one message; any other exception keeps its traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a user's own words may be beyond the terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(main())
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    finally:
        if "triton" not in sys.modules:  # which would list its frozen objects as leaks
            gc.freeze()  # or Python would search all of torch for garbage on its way out


def list_commands(package_folder: Path) -> str:
    """A line for each command of a package, read from the source so that nothing heavy is imported."""
    commands = {}
    for path in package_folder.rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        if '\nif __name__ == "__main__"' in source and path != package_folder / "__main__.py":
            name = ".".join(path.relative_to(package_folder.parent).with_suffix("").parts).removesuffix(".__main__")
            commands[name] = (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]
    width = max(map(len, commands), default=0)
    return "\n".join(f"  python -m {name:<{width}}  {summary}" for name, summary in sorted(commands.items()))


def _parse_unchecked[T](cls: type[T], description: str | None) -> T:
    import tyro
    from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec, PrimitiveTypeInfo

    registry = ConstructorRegistry()

    @registry.primitive_rule
    def friendlier_values(info: PrimitiveTypeInfo) -> PrimitiveConstructorSpec | None:
        if info.type is int:
            return PrimitiveConstructorSpec(1, "INT", _whole_number, lambda x: isinstance(x, int), lambda x: [str(x)])
        if get_origin(info.type) is dict:
            return PrimitiveConstructorSpec(1, "JSON", _json, lambda x: isinstance(x, dict), lambda x: [json.dumps(x)])
        return None

    spec = sys.modules["__main__"].__spec__
    program = f"python -m {spec.name.removesuffix('.__main__')}" if spec else None
    try:
        return tyro.cli(cls, prog=program, description=description, registry=registry)
    except BrokenPipeError:  # --help | head
        os._exit(0)


def _whole_number(words: list[str]) -> int:
    """An integer, which may be written 1e6 or 1_000_000."""
    if words[0].isdecimal():
        return int(words[0])
    if not float(words[0]).is_integer():
        raise ValueError(f"{words[0]} is not a whole number")
    return int(float(words[0]))


def _json(words: list[str]) -> Any:
    try:
        return json.loads(words[0])
    except ValueError as error:
        raise ValueError(f"""not JSON ({error}). Write it like '{{"size": 4, "slippery": false}}'""") from None
