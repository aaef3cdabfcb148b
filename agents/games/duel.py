"""Games between a person and the computer. The window and the text board are two fronts for this."""

import time

import numpy as np

from agents.games.levels import Level, pick
from agents.games.players import Analysis, Searcher
from envs.games.game import DRAW, FIRST, Game
from envs.games.outcome import is_go, result_text
from envs.games.position import IllegalMove, Position

HINT = Level("hint", seconds=1.5)
SLICE = 0.02  # seconds of search between looks at the person
GO_ADVICE = "Two passes end the game. Capture dead stones first: every stone left on the board counts as alive."


class Duel:
    history: list[Position]
    analysis: Analysis | None  # of the present position
    decided: bool  # whether that has had all its search
    _seconds: float

    def __init__(
        self, game: Game, searcher: Searcher, levels: list[Level], level: int, person: int = FIRST, seed: int = 0
    ) -> None:
        """`level` counts from 1, and `person` is the side that the person plays."""
        self.game, self.searcher, self.levels, self.person = game, searcher, levels, person
        self.level, self.rng = levels[level - 1], np.random.default_rng(seed)
        self.restart()

    @property
    def position(self) -> Position:
        return self.history[-1]

    @property
    def persons_turn(self) -> bool:
        return not self.position.over and self.position.mover == self.person

    @property
    def computers_turn(self) -> bool:
        return not self.position.over and self.position.mover != self.person

    @property
    def can_undo(self) -> bool:
        return any(position.mover == self.person for position in self.history[:-1])

    def restart(self) -> None:
        self._set([Position.start(self.game)])

    def play(self, move: int | str) -> None:
        """The person's move."""
        if self.computers_turn:
            raise IllegalMove("It is the computer's turn.")
        self._set([*self.history, self.position.play(move)])

    def undo(self) -> None:
        """Back to before the person's last move."""
        if self.can_undo:
            turn = max(i for i, position in enumerate(self.history[:-1]) if position.mover == self.person)
            self._set(self.history[: turn + 1])

    def swap(self) -> None:
        """Each takes over the other's pieces."""
        self.person = 1 - self.person
        self._set(self.history)

    def set_level(self, number: int) -> None:
        self.level = self.levels[number - 1]
        if self.computers_turn:
            self._set(self.history)

    def think(self) -> None:
        """Search on for a moment, for the computer's move or for a hint."""
        budget, search = self.level if self.computers_turn else HINT, self.searcher.search
        if self.analysis is None and self.computers_turn:
            self.searcher.forget()  # or a hint's search would raise its level
        began, left = time.perf_counter(), budget.simulations
        if left and self.analysis:
            left -= int(search.visits[0])
        self.analysis = self.searcher.think(self.position, left, min(SLICE, budget.seconds or SLICE))
        self._seconds += time.perf_counter() - began
        self.decided = bool(
            self.analysis.proven
            or search.visits[0] >= (budget.simulations or np.inf)
            or self._seconds >= (budget.seconds or np.inf)
        )

    def conclude(self) -> Analysis:
        while not self.decided:
            self.think()
        assert self.analysis
        return self.analysis

    def reply(self) -> int:
        """The computer's move, once it has done its thinking."""
        move = pick(self.position, self.conclude(), self.level, self.rng)
        self._set([*self.history, self.position.play(move)])
        return move

    def verdict(self) -> str:
        """Of a finished game."""
        winner = self.position.winner
        whose = "" if winner == DRAW else " You win!" if winner == self.person else " The computer wins."
        return f"{result_text(self.position)}.{whose}"

    def advice(self) -> str:
        if not is_go(self.game):
            return ""
        if self.position.over:
            return "Every stone on the board counted as alive. If some were dead, undo and capture them."
        return GO_ADVICE

    def _set(self, history: list[Position]) -> None:
        self.history, self.decided, self._seconds = history, False, 0.0
        self.analysis = None
