"""Replay real records through our rules of Go, and compare the board after every move with sgfmill's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import tyro
from sgfmill import sgf, sgf_moves

from envs.games.game import Game
from envs.games.go import make_go
from envs.games.position import NOBODY, Position
from envs.games.sgf import read_records
from runkit import cli
from runkit.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Config:
    folder: Annotated[str, tyro.conf.Positional]  # Such as the files of Debian's goban-original-games.
    size: int = 19  # Records of other sizes are skipped.
    suffixes: tuple[str, ...] = (".sgf", ".mgt")  # The second is an old name for SGF.


def compare(path: Path, game: Game) -> tuple[int, str | None]:
    """How many boards of the file's first game agree, and the first that does not."""
    record = read_records(path, game).records[0]
    ours = [*record.replay(game)[0][1:], record.final_state(game)]
    board, moves = sgf_moves.get_setup_and_moves(sgf.Sgf_game.from_bytes(path.read_bytes(), "latin-1"))
    if len(moves) != len(ours):
        return 0, f"{path}: we read {len(ours)} moves, and sgfmill {len(moves)}"
    for number, ((colour, point), state) in enumerate(zip(moves, ours, strict=True), 1):
        if point:
            board.play(*point, colour)
        theirs = [[{"b": 0, "w": 1, None: NOBODY}[stone] for stone in row] for row in board.board[::-1]]
        if not np.array_equal(Position(game, state).cells, theirs):
            return number - 1, f"{path}: the boards differ after move {number}"
    return len(moves), None


def main() -> int:
    config = cli.parse(Config, __doc__)
    game = make_go(config.size, 0)
    files = sorted(path for path in Path(config.folder).rglob("*") if path.suffix.lower() in config.suffixes)
    if not files:
        raise UserError(f"There is no record under {config.folder}.")
    boards = skipped = differing = 0
    for path in files:
        try:
            count, problem = compare(path, game)
            boards, differing = boards + count, differing + bool(problem)
        except ValueError as error:
            skipped, problem = skipped + 1, f"Skipped {path}: {str(error).splitlines()[-1].rpartition(': ')[2]}"
        if problem:
            print(problem)
    print(
        f"{len(files) - skipped:,} records replayed, {skipped:,} skipped; {boards:,} boards agree, {differing} differ"
    )
    return int(differing > 0)


if __name__ == "__main__":
    cli.run(main)
