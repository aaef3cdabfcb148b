"""What each of AlphaGo's stages adds on 7x7: matches against GNU Go and against plain search, one thread a player."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agents.games.match import Match, Side, play_match
from agents.games.model import PARTS
from agents.games.standings import standings
from benchmarks.common import print_table
from runkit import cli


@dataclass(frozen=True)
class Config:
    run: str = "trained"  # An AlphaGo run of go7.
    parts: tuple[str, ...] = ("search", *PARTS)  # The rows; search is plain search.
    opponents: tuple[str, ...] = ("gnugo:10", "search")
    seconds: float = 0.1  # A move, for whoever searches.
    games: int = 60
    seed: int = 0


def result(config: Config, player: str, opponent: str) -> str:
    if player == opponent:
        return ""
    sides = (Side(spec, seconds=config.seconds) for spec in (player, opponent))
    match = Match(next(sides), next(sides), "go7", config.games, seed=config.seed)
    games = list(play_match(match))
    found = standings(match, games)
    record = "-".join(str(sum(game.score == score for game in games)) for score in (1, 0.5, 0))
    faults = sum(bool(game.forfeit or game.doubt) for game in games)
    low, high = found["score_interval"]
    return f"{found['score']:.0%} ({low:.0%} to {high:.0%}; {record})" + f", {faults} in doubt" * bool(faults)


def rows(config: Config) -> Iterator[list[Any]]:
    for part in config.parts:
        player = part if part == "search" else f"{config.run}:{part}"
        yield [part, *(result(config, player, opponent) for opponent in config.opponents)]


def main(config: Config) -> None:
    print_table(["player", *config.opponents], rows(config))


if __name__ == "__main__":
    cli.run(lambda: main(cli.parse(Config, __doc__)))
