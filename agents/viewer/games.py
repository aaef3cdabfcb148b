"""Board games as a series of scenes: a player against itself, or records."""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from agents.games.levels import Level, pick
from agents.games.players import Searcher
from agents.games.roster import open_player, start_afresh
from agents.viewer.game_frame import GameComposer, Scene
from envs.games.catalogue import make_game
from envs.games.outcome import result_text
from envs.games.position import Position
from envs.games.replays import Replay, read_replays
from runkit.errors import UserError
from runkit.seeds import derive_seed

MOVE_SECONDS, ENDING_SECONDS = 1.0, 3.0
FPS = 2
CUT_SHORT = "Cut short"
VARIED = Level("varied", slack=0.4)


class Scenery:
    """Composes scenes of any game, since a file may hold records of several."""

    def __init__(self) -> None:
        self._composer: GameComposer | None = None
        self.title = ""

    def compose(self, scene: Scene, caption: str) -> Image.Image:
        if self._composer is None or self._composer.game is not scene.position.game:
            self._composer = GameComposer(scene.position.game)
            self.title = self._composer.title
        return self._composer.compose(scene, caption)


def played_games(
    game: str | None, run: str | None, simulations: int | None, seed: int, cap: int | None
) -> Iterator[Iterator[Scene]]:
    """Without end."""
    _, searcher, description = open_player(game, run, simulations=simulations)
    return (_self_play(searcher, description, derive_seed(seed, "watch", i), cap) for i in itertools.count(1))


def recorded_games(path: Path, game: str | None, cap: int | None) -> Iterator[Iterator[Scene]]:
    """A game that cannot be shown is passed over, with a line that says why."""
    shown, problem = False, None
    for replay in read_replays(path, make_game(game) if game else None):
        if problem:
            print(f"Skipped {problem}", file=sys.stderr)
        problem = replay if isinstance(replay, UserError) else None
        if isinstance(replay, Replay):
            shown = True
            yield _replayed(replay, cap)
    if problem and not shown:
        raise problem
    if problem:
        print(f"Skipped {problem}", file=sys.stderr)


def _self_play(searcher: Searcher, description: str, seed: int, cap: int | None) -> Iterator[Scene]:
    start_afresh(searcher, seed)
    position, rng, names = Position.start(searcher.search.game), np.random.default_rng(seed), (description,) * 2
    while not position.over:
        analysis = searcher.think(position)
        if len(position.moves) == cap:
            yield Scene(position, names, _status(position), analysis=analysis, seconds=ENDING_SECONDS, ending=CUT_SHORT)
            return
        yield Scene(position, names, _status(position), analysis=analysis, seconds=MOVE_SECONDS)
        position = position.play(pick(position, analysis, VARIED, rng))
    yield Scene(position, names, result_text(position), seconds=ENDING_SECONDS, ending=result_text(position))


def _replayed(replay: Replay, cap: int | None) -> Iterator[Scene]:
    *earlier, last = replay.positions[: cap and cap + 1]
    for position in earlier:
        yield Scene(position, replay.names, _status(position), seconds=MOVE_SECONDS)
    status, ending = (replay.result,) * 2 if last is replay.positions[-1] else (_status(last), CUT_SHORT)
    yield Scene(last, replay.names, status, seconds=ENDING_SECONDS, ending=ending)


def _status(position: Position) -> str:
    return f"{position.game.players[position.mover]} to move"
