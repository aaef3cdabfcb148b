"""Print the best move, and its value to the mover from -1 to 1, for each position in a file."""

import os
import shutil
import sys
import tempfile
from contextlib import closing, nullcontext
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from agents.games.analysis import Analyst
from agents.games.players import SIMULATIONS
from agents.games.position_file import PositionFile
from agents.games.roster import PlayerFlags, choose
from runkit import cli, signals
from runkit.errors import UserError
from runkit.settings import Count

CHECKED_AT_ONCE = 2048  # lines


@dataclass(frozen=True, kw_only=True)
class Config(PlayerFlags):
    positions: str  # A file, or - for standard input. A line is the moves so far, as in 4453 or D4 C3; - is no moves.
    simulations: Count = SIMULATIONS  # For each position.
    device: Literal["auto", "cpu", "cuda", "mps"] = "cpu"  # Where the network runs. A GPU pays for a long file.
    threads: Annotated[int, Meta(ge=1, le=1024)] | None = None  # Default: one for each core.


def copy_input(name: str, copy: Path) -> None:
    """All lines are checked before any is searched, and a pipe can be read only once."""
    try:
        source = nullcontext(sys.stdin.buffer) if name == "-" else Path(name).expanduser().open("rb")
        with source as original, copy.open("wb") as target:
            shutil.copyfileobj(original, target)
    except OSError as error:
        raise UserError(f"Cannot read {name}: {error.strerror}.") from None


def print_analysis(config: Config, copy: Path) -> None:
    copy_input(config.positions, copy)
    game, model, part, description = choose(config.game, config.run, config.komi)
    file = PositionFile(copy, game, "Standard input" if config.positions == "-" else config.positions)
    if not (count := sum(len(lines) for lines, _ in file.chunks(CHECKED_AT_ONCE))):
        raise UserError(f"{file.name} holds no position. Write - for the empty board.")
    settings = {name: getattr(config, name) for name in ("simulations", "device", "threads", "seed")}
    analyst = Analyst(game, model, part, **settings)
    print(f"Analysing {count:,} position{'s' * (count > 1)} with {description}.", file=sys.stderr)
    to_print, to_search = tee(file.chunks(analyst.trees))
    with closing(analyst.stream(states for _, states in to_search)) as findings:
        for (moves, values), (lines, _) in zip(findings, to_print, strict=True):
            rows = zip(lines, moves.tolist(), values.tolist(), strict=True)
            print(
                "\n".join(f"{file.spell(line)} {game.moves[move]} {value:z.3f}" for line, move, value in rows),
                flush=True,
            )


def main() -> None:
    config = cli.parse(Config, __doc__)
    signals.exit_on_terminate()
    with tempfile.TemporaryDirectory() as folder:
        try:
            print_analysis(config, Path(folder, "positions"))
        except BrokenPipeError:  # as under `head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    cli.run(main)
