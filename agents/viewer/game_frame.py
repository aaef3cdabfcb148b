"""The picture of a board game: the board, the players, and what the search makes of the position."""

import textwrap
from dataclasses import dataclass

from PIL import Image

from agents.games.opinions import Opinion, chance, opinions
from agents.games.players import Analysis
from envs.games import sprites
from envs.games.drawing import diagram_of
from envs.games.game import FIRST, SECOND, Game, score
from envs.games.places import cell_of
from envs.games.position import Position
from runkit.canvas import AMBER, BACKGROUND, BLUE, CARD, DIM_BLUE, FAINT, MUTED, TEXT, TRACK, Canvas

GAP, PADDING, HEADER, BOARD, PANEL_WIDTH, ROW = 12, 16, 48, 560, 304, 22
PANEL_X = BOARD + 2 * GAP
LEFT, RIGHT = PANEL_X + PADDING, PANEL_X + PANEL_WIDTH - PADDING  # of the panel's contents
STATUS_TOP, SEARCH_TOP, BOTTOM = HEADER + 92, HEADER + 196, HEADER + BOARD
SIZE = PANEL_X + PANEL_WIDTH + GAP, BOTTOM + GAP
MOST_MARKED = 9
BADGE, VISITED = "#2f3d58", "#1749a8"
TINTS = ("#ff9d96", "#ffc08f", "#ffe9a3", "#c2ee9c", "#7df0bf")  # from a loss to a win


@dataclass(frozen=True)
class Scene:
    position: Position
    names: tuple[str, str]  # of those who play
    status: str
    note: str = ""
    analysis: Analysis | None = None
    preview: int | None = None  # a move under the mouse
    seconds: float = 0.0  # how long to show it
    ending: str | None = None


class GameComposer:
    def __init__(self, game: Game, board: int = BOARD, controls: int = 0) -> None:
        """It leaves room below a `board` that is smaller than usual, and `controls` pixels at the panel's foot."""
        self.game, self.diagram, self.corner = game, diagram_of(game, board), (GAP + (BOARD - board) // 2, HEADER)
        self.title = game.name if game.komi is None else f"{game.name}, komi {game.komi:g}"
        self._bottom = BOTTOM - controls
        self._backdrop = Image.new("RGB", SIZE, BACKGROUND)
        canvas = Canvas(self._backdrop)
        canvas.text(GAP + 2, HEADER / 2, self.title, size=18, bold=True, room=300)
        canvas.box(GAP, HEADER, BOARD, BOARD, CARD, 0)
        for top, bottom in ((HEADER, STATUS_TOP - GAP), (STATUS_TOP, SEARCH_TOP - GAP), (SEARCH_TOP, self._bottom)):
            canvas.box(PANEL_X, top, PANEL_WIDTH, bottom - top, CARD, 6)

    def compose(self, scene: Scene, caption: str) -> Image.Image:
        canvas, position = Canvas(self._backdrop.copy()), scene.position
        canvas.text(SIZE[0] - GAP - 2, HEADER / 2, caption, MUTED, 14, right=True, room=560)
        board = self.diagram.draw(position, scene.preview)
        self._players(canvas, scene)
        canvas.text(
            LEFT,
            STATUS_TOP + 21,
            scene.status,
            AMBER if scene.ending == scene.status else TEXT,
            15,
            bold=True,
            room=272,
        )
        for row, line in enumerate(textwrap.wrap(scene.note, 42, max_lines=3, placeholder="…")):
            canvas.text(LEFT, STATUS_TOP + 43 + 16 * row, line, MUTED, 12, room=280)
        if scene.analysis:
            found = opinions(scene.analysis)
            self._mark(Canvas(board), position, found)
            self._chances(canvas, position, scene.analysis)
            self._candidates(canvas, found)
        else:
            self._moves(canvas, position)
        canvas.image.paste(board, self.corner)
        return canvas.image

    def _players(self, canvas: Canvas, scene: Scene) -> None:
        position = scene.position
        for player, look in enumerate(self.diagram.looks):
            y, lit = HEADER + 23 + 34 * player, player == (position.winner if position.over else position.mover)
            if lit:
                canvas.box(PANEL_X + 6, y - 17, PANEL_WIDTH - 12, 34, TRACK, 5)
            if look == "black":  # which the card would hide
                sprites.stamp(canvas.image, sprites.spot(MUTED, 24, 0.52), LEFT + 10, y)
            sprites.stamp(canvas.image, sprites.piece(look, 24), LEFT + 10, y)
            width = canvas.text(LEFT + 32, y, self.game.players[player], TEXT if lit else MUTED, 14, bold=True, room=90)
            canvas.text(RIGHT, y, scene.names[player], TEXT if lit else MUTED, right=True, room=228 - width)

    def _mark(self, canvas: Canvas, position: Position, found: list[Opinion]) -> None:
        """A badge on each move, with its chance and its visits. It is bluer for more visits, and like no piece."""
        pitch, most = min(self.diagram.pitch, 96), max((opinion.visits for opinion in found), default=0)
        for rank, (move, visits, odds) in enumerate(found[:MOST_MARKED]):
            if (cell := cell_of(position, move)) is None:
                continue
            x, y = self.diagram.centre(*cell)
            sprites.stamp(canvas.image, sprites.spot(BADGE, pitch, 0.36, 0.88), x, y)
            sprites.stamp(canvas.image, sprites.spot(VISITED, pitch, 0.36, round(visits / max(most, 1), 1)), x, y)
            if rank == 0:
                sprites.stamp(canvas.image, sprites.ring(TEXT, pitch, 0.37, 0.04), x, y)
            counted, points = pitch >= 44, max(round(0.19 * pitch), 8)
            canvas.text(x, y - 0.08 * pitch * counted, f"{odds:.0%}", _tint(odds), points, bold=True, centred=True)
            if counted:
                canvas.text(x, y + 0.14 * pitch, _short(visits), TEXT, round(0.15 * pitch), centred=True)

    def _chances(self, canvas: Canvas, position: Position, analysis: Analysis) -> None:
        first = chance(analysis.value * score(position.mover, FIRST))
        y, width, colours = SEARCH_TOP + 40, RIGHT - LEFT - 96, [sprites.colour_of(look) for look in self.diagram.looks]
        canvas.text(LEFT, SEARCH_TOP + 18, "WIN PROBABILITY", MUTED, 11)
        canvas.text(RIGHT, SEARCH_TOP + 18, "PROVEN" if analysis.proven else "", AMBER, 11, right=True)
        canvas.box(LEFT + 47, y - 8, width + 2, 16, FAINT, 2)
        canvas.box(LEFT + 48, y - 7, width, 14, colours[SECOND], 0)
        canvas.box(LEFT + 48, y - 7, width * first, 14, colours[FIRST], 0)
        canvas.text(LEFT, y, f"{first:.0%}", bold=True)
        canvas.text(RIGHT, y, f"{1 - first:.0%}", bold=True, right=True)

    def _candidates(self, canvas: Canvas, found: list[Opinion]) -> None:
        y, most = SEARCH_TOP + 68, max((opinion.visits for opinion in found), default=0)
        named = min(max(8 * max(map(len, self.game.moves)), 48), 150)  # the names' width, and the bars have the rest
        canvas.text(LEFT, y, "MOVE", MUTED, 11)
        canvas.text(RIGHT - 48, y, "VISITS", MUTED, 11, right=True)
        canvas.text(RIGHT, y, "WIN", MUTED, 11, right=True)
        for row, (move, visits, odds) in enumerate(found[: (self._bottom - y - 14) // ROW]):
            y += ROW
            canvas.text(LEFT, y, self.game.moves[move], MUTED if row else TEXT, room=named - 4)
            canvas.box(LEFT + named, y - 6, 174 - named, 12, TRACK)
            canvas.box(LEFT + named, y - 6, (174 - named) * visits / max(most, 1), 12, DIM_BLUE if row else BLUE)
            canvas.text(RIGHT - 48, y, _short(visits), MUTED if row else TEXT, right=True)
            canvas.text(RIGHT, y, f"{odds:.0%}", _tint(odds), right=True)

    def _moves(self, canvas: Canvas, position: Position) -> None:
        """The latest, two to a row."""
        canvas.text(LEFT, SEARCH_TOP + 18, "MOVES", MUTED, 11)
        count, rows = len(position.moves), (self._bottom - SEARCH_TOP - 36) // ROW
        for place, index in enumerate(range(2 * max((count + 1) // 2 - rows, 0), count)):
            x, y = LEFT + 136 * (place % 2), SEARCH_TOP + 42 + ROW * (place // 2)
            canvas.text(x + 26, y, str(index + 1), FAINT, 12, right=True)
            canvas.text(
                x + 36, y, self.game.moves[position.moves[index]], MUTED if index < count - 1 else TEXT, room=96
            )


def _tint(odds: float) -> str:
    return TINTS[min(int(odds * len(TINTS)), len(TINTS) - 1)]


def _short(count: int) -> str:
    return str(count) if count < 10**4 else f"{count // 10**3}k" if count < 10**6 else f"{count / 10**6:.1f}M"
