"""Mistakes in solved Connect Four positions: moves that give up a win or a draw.

The sets are Pascal Pons' (blog.gamesolver.org), and moves are judged by the bitbully solver: pip install bitbully.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from agents.games.analysis import analyse
from agents.games.roster import choose
from benchmarks.common import print_table
from envs.games.position import Position
from runkit import cli


@dataclass(frozen=True)
class Config:
    data: str  # The folder of the six sets, Test_L1_R1 and the others.
    players: tuple[str, ...] = ("trained", "search")  # Runs, trained or search.
    simulations: tuple[int, ...] = (800,)


def is_mistake(solver: Any, line: str, score: int, move: int) -> bool:
    """`score` is the position's: above 0 if the mover can win, and below if they must lose."""
    from bitbully import Board

    if score < 0:
        return False
    board = Board([int(column) - 1 for column in line])
    return np.sign(solver.score_move(board, move, first_guess=score)) < np.sign(score)


def main(config: Config) -> None:
    from bitbully import BitBully

    solver, files = BitBully(), sorted(Path(config.data).glob("Test_*"))
    sets = [[line.split() for line in file.read_text().splitlines()] for file in files]

    def row(player: str, simulations: int) -> list[Any]:
        game, model, part, _ = choose("connect4", player)
        rates = []
        for lines in sets:
            states = np.array([Position.start(game).play(*line).state for line, _ in lines])
            moves = analyse(game, states, model, part=part, simulations=simulations)[0].tolist()
            judged = zip(lines, moves, strict=True)
            rates.append(np.mean([is_mistake(solver, line, int(score), move) for (line, score), move in judged]))
        return [player, simulations, *(f"{rate:.1%}" for rate in rates), f"{np.mean(rates):.2%}"]

    header = ["player", "simulations", *(file.name.removeprefix("Test_") for file in files), "mean"]
    print_table(header, (row(player, count) for player in config.players for count in config.simulations))


if __name__ == "__main__":
    cli.run(lambda: main(cli.parse(Config, __doc__)))
