"""The picture that a window shows and a clip records: the scene, the return, the actions and the value."""

import math
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from agents.viewer.actions import WIDTH, ActionRows
from agents.viewer.boards import Position
from agents.viewer.episodes import Moment, Player
from envs.action_names import action_names
from runkit.canvas import AMBER, BACKGROUND, CARD, DIM_GREEN, FAINT, GREEN, MUTED, Canvas, number

if TYPE_CHECKING:
    from agents.viewer.heatmap import HeatMap

GAP, PADDING, HEADER = 12, 16, 48
SCENE = 600, 400
PANEL_X, PANEL_WIDTH, RETURN_HEIGHT = 2 * GAP + SCENE[0], WIDTH + 2 * PADDING, 64
LEFT, RIGHT = PANEL_X + PADDING, PANEL_X + PADDING + WIDTH  # of the panel's contents
SIZE = PANEL_X + PANEL_WIDTH + GAP, HEADER + SCENE[1] + GAP


class Composer:
    def __init__(self, player: Player) -> None:
        layout = player.policy.actions
        self.title, self._actions = player.name, ActionRows(layout, action_names(player.env, layout))
        self._actions_top = HEADER + RETURN_HEIGHT + GAP
        self._value_top = self._actions_top + self._actions.height + 42 + GAP
        self._heat_map: HeatMap | None = None
        self._backdrop = Image.new("RGB", SIZE, BACKGROUND)
        canvas = Canvas(self._backdrop)
        canvas.text(GAP + 2, HEADER / 2, self.title, size=18, bold=True, room=380)
        canvas.box(GAP, HEADER, *SCENE, CARD, 0)
        for title, top, bottom in (
            ("RETURN", HEADER, self._actions_top),
            ("", self._actions_top, self._value_top),
            ("VALUE ESTIMATE", self._value_top, SIZE[1]),
        ):
            canvas.box(PANEL_X, top, PANEL_WIDTH, bottom - top - GAP, CARD, 6)
            canvas.text(LEFT, top + 18, title, MUTED, 11)
        canvas.text(RIGHT, HEADER + 18, "STEP", MUTED, 11, right=True)

    def compose(self, moment: Moment, caption: str) -> Image.Image:
        canvas = Canvas(self._backdrop.copy())
        canvas.text(SIZE[0] - GAP - 2, HEADER / 2, caption, MUTED, 14, right=True, room=PANEL_WIDTH)
        scene = self._scene(moment.picture)
        canvas.image.paste(scene, (GAP + (SCENE[0] - scene.width) // 2, HEADER + (SCENE[1] - scene.height) // 2))
        canvas.text(LEFT, HEADER + 42, number(moment.total), size=24, bold=True, room=170)
        canvas.text(RIGHT, HEADER + 42, f"{moment.step:,}", MUTED, 24, right=True)
        canvas.text(LEFT, self._actions_top + 18, self._actions.title(moment.decision), MUTED, 11)
        self._actions.draw(canvas, LEFT, self._actions_top + 44, moment.decision)
        if math.isnan(moment.decision.value):
            canvas.text(RIGHT, self._value_top + 18, "this policy makes none", FAINT, 12, right=True)
        else:
            canvas.text(RIGHT, self._value_top + 18, number(moment.decision.value), GREEN, 16, bold=True, right=True)
            _trace(canvas, moment.values, self._value_top + 36, SIZE[1] - GAP - 12)
        if moment.ending:
            self._mark_ending(canvas, moment.ending)
        return canvas.image

    def _scene(self, picture: np.ndarray | Position) -> Image.Image:
        if isinstance(picture, np.ndarray):
            return _fitted(Image.fromarray(picture))
        from agents.viewer.heatmap import HeatMap  # only now, since pygame must be quietened before it is imported

        if self._heat_map is None or self._heat_map.survey is not picture.survey:
            self._heat_map = HeatMap(picture.survey, SCENE)
        return self._heat_map.draw(picture)

    def _mark_ending(self, canvas: Canvas, ending: str) -> None:
        """The last decision fades, since it was about the picture before."""
        rows = LEFT - 2, self._actions_top + 30, RIGHT + 2, self._value_top - GAP
        canvas.image.paste(Image.blend(canvas.image.crop(rows), self._backdrop.crop(rows), 0.6), rows)
        canvas.text(GAP + SCENE[0], HEADER / 2, ending, AMBER, 14, bold=True, right=True)


def _fitted(picture: Image.Image) -> Image.Image:
    """As large as fits the scene. Small pictures keep their square pixels."""
    scale = min(SCENE[0] / picture.width, SCENE[1] / picture.height)
    size = max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)
    return picture.resize(size, Image.Resampling.NEAREST if scale >= 1.5 else Image.Resampling.BILINEAR)


def _trace(canvas: Canvas, values: list[float], top: int, bottom: int) -> None:
    """The values so far. The time axis grows by doubling, so that the line mostly stands still."""
    span = max(8, 1 << (len(values) - 1).bit_length())
    steps = np.array([*range(0, len(values) - 1, max(span // 128, 1)), len(values) - 1])
    shown = np.nan_to_num([values[step] for step in steps])
    low, high = shown.min(), shown.max()
    slack = max(0.02 * max(abs(low), abs(high), 1) - (high - low), 0) / 2  # or rounding noise would fill the plot
    low, high = low - slack, high + slack
    canvas.text(RIGHT, top + 6, number(round(high, 3)), FAINT, 10, right=True)
    canvas.text(RIGHT, bottom - 6, number(round(low, 3)), FAINT, 10, right=True)

    width, height = 2 * (WIDTH - 44), 2 * (bottom - top)  # drawn at twice the size, for smooth edges
    xs, ys = 8 + (width - 16) * steps / span, np.interp(shown, (low, high), (height - 12, 12))
    points = list(zip(xs.tolist(), ys.tolist(), strict=True))
    plot = Image.new("RGB", (width, height), CARD)
    draw = ImageDraw.Draw(plot)
    draw.polygon([(xs[0], height), *points, (xs[-1], height)], DIM_GREEN)
    draw.line([(8, height - 1), (width, height - 1)], FAINT, 1)
    draw.line(points, GREEN, 3)
    draw.circle(points[-1], 7, GREEN)
    canvas.image.paste(plot.reduce(2), (LEFT - 4, top))
