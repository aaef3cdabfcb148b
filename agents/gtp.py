"""Play Go for another program, over the Go Text Protocol (GTP 2) on standard input and output."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass

from agents.games.protocol import Server
from agents.games.roster import PlayerFlags, choose
from runkit import cli
from runkit.settings import Count, Positive

SECONDS = 1.0


@dataclass(frozen=True, kw_only=True)
class Config(PlayerFlags):
    simulations: Count | None = None  # For each move.
    seconds: Positive | None = None  # For each move, or less if the clock is short. Default: 1.
    resign: bool = False  # Give up when the chance of winning falls below 5%.


def main() -> None:
    config, answers = cli.parse(Config, __doc__), sys.stdout
    with redirect_stdout(sys.stderr):
        choice = choose(config.game, config.run, config.komi)
        seconds = config.seconds or (None if config.simulations else SECONDS)
        server = Server(choice, config.simulations, seconds, config.seed, config.resign)
        print(f"Playing {choice.game.name} with {choice.description}. Try list_commands.")
        while not server.done and (line := sys.stdin.buffer.readline()):
            print(server.answer(line.decode("utf-8-sig", "replace")), end="", file=answers, flush=True)


if __name__ == "__main__":
    cli.run(main)
