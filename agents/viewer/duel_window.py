"""A duel in a window, played with the mouse."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pygame
from PIL import Image

from agents.games.duel import Duel
from agents.viewer.game_frame import BOARD, BOTTOM, GAP, HEADER, PANEL_WIDTH, PANEL_X, SIZE, GameComposer, Scene
from agents.viewer.screens import display
from envs.games.game import DRAW
from envs.games.outcome import is_go, result_text
from envs.games.places import moves_on_board
from runkit.canvas import BACKGROUND, BLUE, CARD, DIM_BLUE, FAINT, MUTED, TEXT, TRACK, Canvas

BUTTON, SPACE = 34, 6  # a button's height, and the gap between two
CONTROLS = 3 * (BUTTON + SPACE) - SPACE + GAP
NAMED_ROWS, NAMED_COLUMNS = 4, 5  # of buttons for moves that are not on the board
CLICK = {"cells": "Click a cell.", "columns": "Click a column.", "other": "Choose a move below the board."}
POLL_SECONDS, REDRAW_SECONDS = 0.015, 0.1
PAUSE, PAUSE_WITH_OVERLAY = 0.35, 1.2  # seconds before the computer moves, so that the eye can follow


class Button(NamedTuple):
    label: str
    press: Callable[[], None]
    key: int | None = None
    enabled: bool = True
    lit: bool = False


class DuelWindow:
    def __init__(self, duel: Duel, opponent: str, overlay: bool = False) -> None:
        self.duel, self.opponent, self.overlay, self.open = duel, opponent, overlay, True
        self._named = range(moves_on_board(duel.game), len(duel.game.moves))
        below = NAMED_ROWS * (BUTTON + SPACE) + SPACE if len(self._named) > 1 else 0
        self.composer = GameComposer(duel.game, BOARD - below, CONTROLS)
        self._mouse, self._page, self._history, self._since = (-1, -1), 0, duel.history, time.monotonic()
        self._draw()

    def run(self) -> None:
        try:
            while self.open:
                if not self.tick(time.monotonic()):
                    time.sleep(POLL_SECONDS)
        finally:
            pygame.display.quit()

    def tick(self, now: float) -> bool:
        """Take in events, think for a moment, and draw if anything has changed. False: it did not think."""
        duel, hovered, changed = self.duel, self._hovered(), False
        for event in pygame.event.get():
            self._handle(event)
            changed |= event.type != pygame.MOUSEMOTION
        changed |= self._hovered() != hovered
        if duel.history is not self._history:
            self._history, self._since, self._page = duel.history, now, 0
        if not self.open:
            return False
        thinking = not duel.decided and (duel.computers_turn or (duel.persons_turn and self.overlay))
        if thinking:
            duel.think()
            changed |= self.overlay and (duel.decided or now - self._drawn_at > REDRAW_SECONDS)
        elif duel.computers_turn and now - self._since >= (PAUSE_WITH_OVERLAY if self.overlay else PAUSE):
            duel.reply()
            self._announce()
            if self.overlay and not duel.position.over:
                duel.think()  # so that the overlay does not blink
            changed = True
        if changed:
            self._draw()
        return thinking

    def buttons(self) -> list[tuple[pygame.Rect, Button]]:
        duel = self.duel
        levels = [
            Button(str(number), partial(duel.set_level, number), pygame.K_0 + number, lit=level == duel.level)
            for number, level in enumerate(duel.levels, 1)
        ]
        turn = [
            Button("Undo", duel.undo, pygame.K_u, duel.can_undo),
            Button("Hints", self._toggle_overlay, pygame.K_h, lit=self.overlay),
        ]
        game = [Button("New game", duel.restart, pygame.K_n), Button("Swap sides", duel.swap, pygame.K_s)]
        if len(self._named) == 1:
            only = self._move_button(self._named[0])
            turn.insert(0, only._replace(label=only.label[:1].upper() + only.label[1:], key=pygame.K_p))
        top = BOTTOM - CONTROLS + GAP
        placed = _row(turn, PANEL_X, top, PANEL_WIDTH) + _row(game, PANEL_X, top + BUTTON + SPACE, PANEL_WIDTH)
        placed += _row(levels, PANEL_X + 58, BOTTOM - BUTTON, PANEL_WIDTH - 58)
        return placed + (self._named_buttons() if len(self._named) > 1 else [])

    def _named_buttons(self) -> list[tuple[pygame.Rect, Button]]:
        """The legal moves, a page at a time if they are many."""
        moves = [move for move in np.flatnonzero(self.duel.position.legal).tolist() if move in self._named]
        longest = max(len(self.duel.game.moves[move]) for move in self._named)
        columns = min(max(BOARD // (8 * longest + 24), 1), NAMED_COLUMNS)
        room, more = NAMED_ROWS * columns - 1, []
        if len(moves) > room + 1:
            start = self._page % -(-len(moves) // room) * room
            moves, more = moves[start : start + room], [Button("more…", self._turn_page, pygame.K_TAB)]
        buttons, placed = [*map(self._move_button, moves), *more], []
        for row in range(NAMED_ROWS):
            y = HEADER + self.composer.diagram.size + SPACE + row * (BUTTON + SPACE)
            placed += _row(buttons[row * columns :][:columns], GAP + SPACE, y, BOARD - 2 * SPACE, columns)
        return placed

    def _move_button(self, move: int) -> Button:
        return Button(self.duel.game.moves[move], partial(self._play, move), enabled=self._can_play(move))

    def _handle(self, event: pygame.Event) -> None:
        key = event.key if event.type == pygame.KEYDOWN else None
        if event.type == pygame.QUIT or key in (pygame.K_q, pygame.K_ESCAPE):
            self.open = False
        elif event.type in (pygame.MOUSEMOTION, pygame.MOUSEBUTTONDOWN):
            scale = SIZE[0] / max(self._place.width, 1)
            self._mouse = round((event.pos[0] - self._place.x) * scale), round((event.pos[1] - self._place.y) * scale)
        elif event.type == pygame.WINDOWLEAVE:
            self._mouse = -1, -1
        clicked = event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT
        if clicked and (move := self._move_under_mouse()) is not None:
            self._play(move)
        elif clicked or key:
            for place, button in self.buttons():
                if button.enabled and (place.collidepoint(self._mouse) if clicked else key == button.key):
                    button.press()

    def _play(self, move: int) -> None:
        self.duel.play(move)
        self._announce()

    def _announce(self) -> None:
        if self.duel.position.over:
            print(self.duel.verdict(), flush=True)

    def _toggle_overlay(self) -> None:
        self.overlay = not self.overlay

    def _turn_page(self) -> None:
        self._page += 1

    def _can_play(self, move: int) -> bool:
        return self.duel.persons_turn and bool(self.duel.position.legal[move])

    def _move_under_mouse(self) -> int | None:
        (x, y), (left, top) = self._mouse, self.composer.corner
        move = self.composer.diagram.move_at(x - left, y - top)
        return move if move is not None and self._can_play(move) else None

    def _hovered(self) -> tuple[int | None, list[bool]]:
        return self._move_under_mouse(), [place.collidepoint(self._mouse) for place, _ in self.buttons()]

    def _scene(self) -> Scene:
        duel, position = self.duel, self.duel.position
        computer, note = f"Computer, {duel.level.name}", duel.advice()
        if position.over:
            status = result_text(position)
            whose = "" if position.winner == DRAW else "You win!" if position.winner == duel.person else "You lose."
            note = f"{whose} {note}".strip()
        elif duel.computers_turn:
            status = "Thinking…"
        elif position.moves and position.moves[-1] in self._named and duel.history[-2].mover != duel.person:
            status = "The computer passed" if is_go(duel.game) else "Your move"
            note = note or f"The computer played {duel.game.moves[position.moves[-1]]}."
        else:
            status, note = "Your move", note or CLICK[duel.game.layout]
        names = (computer, "You") if duel.person else ("You", computer)
        analysis, ending = duel.analysis if self.overlay else None, status if position.over else None
        return Scene(position, names, status, note, analysis, self._move_under_mouse(), ending=ending)

    def picture(self) -> Image.Image:
        canvas = Canvas(self.composer.compose(self._scene(), self.opponent))
        canvas.text(PANEL_X + 4, BOTTOM - BUTTON / 2, "LEVEL", MUTED, 11)
        for place, button in self.buttons():
            hovered = button.enabled and place.collidepoint(self._mouse)
            colour = BLUE if button.lit else DIM_BLUE if hovered else TRACK if button.enabled else CARD
            canvas.box(place.x, place.y, place.width, place.height, colour, 6)
            ink = BACKGROUND if button.lit else TEXT if button.enabled else FAINT
            canvas.text(*place.center, button.label, ink, 14, bold=button.lit, centred=True, room=place.width - 8)
        return canvas.image

    def _draw(self) -> None:
        self._place, self._drawn_at = display(self.picture(), self.composer.title), time.monotonic()


def _row(buttons: list[Button], x: int, y: int, width: int, columns: int = 0) -> list[tuple[pygame.Rect, Button]]:
    step = (width + SPACE) / (columns or len(buttons))
    return [(pygame.Rect(x + i * step, y, step - SPACE, BUTTON), button) for i, button in enumerate(buttons)]
