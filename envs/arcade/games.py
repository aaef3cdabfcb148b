"""The three games as Gymnasium environments, which also say what is in the picture."""

from typing import TYPE_CHECKING, Any

import numpy as np

from envs.arcade import breakout, catch, snake
from envs.arcade.board import Object
from envs.arcade.env import RulesEnv
from envs.compiled import Rules
from runkit.errors import UserError

if TYPE_CHECKING:
    from envs.arcade.screen import Picture


class BoardGame(RulesEnv):
    """`observation` is "planes" or "pixels". With `labels`, every info holds "objects" and "description"."""

    game: Any  # the module of its rules
    PIXEL_SIZE = 64  # the side of `pixels()`

    def __init__(self, observation: str = "planes", labels: bool = False, render_mode: str | None = None) -> None:
        game = self.game
        if observation not in tuple(game.TILES.views):
            raise UserError(f'observation must be "planes" or "pixels", not {observation!r}.')
        if not isinstance(labels, bool):
            raise UserError(f"labels must be true or false, not {labels!r}.")
        self.labels, self.classes, self.planes = labels, game.TILES.classes, game.TILES.planes
        super().__init__(self._seen_as(observation), game.ACTIONS, render_mode)

    def pixels(self) -> np.ndarray:
        """The 64x64 picture that `objects` refers to, whichever observation was chosen."""
        return self._seen_as("pixels").observation(self.state)

    def objects(self) -> list[Object]:
        return self.game.TILES.objects(self.state)

    def describe(self) -> str:
        return self.game.describe(self.state)

    def info(self) -> dict[str, Any]:
        return {"objects": self.objects(), "description": self.describe()} if self.labels else {}

    def draw(self) -> Picture:
        from envs.arcade.drawing import draw_board

        return draw_board(self.game.TILES.placed(self.state))

    def _seen_as(self, observation: str) -> Rules:
        game = self.game
        space, observe = game.TILES.views[observation]
        return Rules(space, game.ACTION_SPACE, np.zeros(game.STATE_SIZE, np.int8), game.start, game.advance, observe)


class Catch(BoardGame):
    game = catch
    metadata = BoardGame.metadata | {"render_fps": 6}


class Breakout(BoardGame):
    game = breakout


class Snake(BoardGame):
    game = snake
    metadata = BoardGame.metadata | {"render_fps": 6}
