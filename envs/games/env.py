"""A game against an opponent, as a Gymnasium environment with action masks. Importing this registers the ids."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from envs.arcade.env import RulesEnv
from envs.games.catalogue import make_game
from envs.games.game import Game
from envs.games.match import FORFEITED, SIDE, SIDES, match_rules, position_in
from envs.games.opponents import OPPONENTS
from envs.games.position import Position
from envs.own import BOARD, register
from runkit.errors import UserError

if TYPE_CHECKING:
    from envs.arcade.screen import Picture


class GameEnv(RulesEnv):
    """A subclass sets `game`. The reward is 1 for a win, 0 for a draw, and -1 for a loss or an illegal move.

    The game is no argument, because a run stores its arguments, and loading a run must import nothing that they name.
    """

    game: Any = None  # whatever `make_game` takes; an instance has the Game
    metadata = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 2}  # noqa: RUF012

    def __init__(
        self, opponent: Any = "random", side: str = "random", komi: float | None = None, render_mode: str | None = None
    ) -> None:
        if self.game is None:
            raise UserError("Make a subclass of GameEnv that sets `game`.")
        if not (opponent in OPPONENTS if isinstance(opponent, str) else hasattr(opponent, "choose")):
            choices = f"{', '.join(OPPONENTS)}, or an object with choose(position)"
            raise UserError(f"opponent cannot be {opponent!r}. Choose from {choices}.")
        if side not in tuple(SIDES):
            raise UserError(f"side cannot be {side!r}. Choose from {', '.join(SIDES)}.")
        if isinstance(komi, bool) or not isinstance(komi, int | float | None):
            raise UserError(f"komi must be a number, not {komi!r}.")
        game: Game = make_game(self.game, komi)
        self.game = game
        super().__init__(match_rules(game, opponent, side), game.moves, render_mode)

    @property
    def position(self) -> Position:
        return position_in(self.game, self.state)

    @property
    def side(self) -> int:
        """The agent's in this episode: FIRST or SECOND."""
        return int(self.state[SIDE])

    def action_masks(self) -> ndarray:
        legal = np.zeros(len(self.game.moves), bool)
        assert self.rules.mask
        self.rules.mask(self.state, legal)
        return legal

    def info(self) -> dict[str, Any]:
        mask = self.action_masks().view(np.int8)  # as `action_space.sample` takes it
        return {"action_mask": mask, "side": self.side, "illegal_move": bool(self.state[FORFEITED])}

    def title(self) -> str:
        return f"{self.game.name}, as {self.game.players[self.side]}"

    def draw(self) -> Picture:
        import pygame

        from envs.games.drawing import picture

        return pygame.surfarray.make_surface(picture(self.position).swapaxes(0, 1))

    def render(self) -> Any:
        if self.render_mode != "ansi":
            return super().render()
        from envs.games.text import board_text

        return board_text(self.position)


class TicTacToe(GameEnv):
    game = "tictactoe"


class ConnectFour(GameEnv):
    game = "connect4"


class Go5(GameEnv):
    game = "go5"


class Go7(GameEnv):
    game = "go7"


class Go9(GameEnv):
    game = "go9"


register(BOARD)
