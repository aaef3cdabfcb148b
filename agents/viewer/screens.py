"""Where an episode goes: to a window in real time, or to a clip as fast as it can be drawn."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from agents.viewer.episodes import Moment
from agents.viewer.frame import GAP, SIZE, Composer
from runkit.canvas import AMBER, BACKGROUND, MUTED, TRACK, Canvas
from runkit.clips import Clip

SLOWEST, FASTEST = 1 / 16, 16
FOOTER, REFRESH_SECONDS = 32, 1 / 75
HELP = {"Space": "pause", "→": "step", "↑ ↓": "speed", "N": "next episode", "Q": "close"}


class Recording:
    closed = paused = False

    def __init__(self, composer: Composer, clip: Clip, speed: float = 1) -> None:
        self.composer, self.clip, self.speed = composer, clip, speed

    def play(self, moments: Iterable[Moment], caption: str, should_stop: Callable[[], bool] = lambda: False) -> Moment:
        """Returns the last moment shown, which is an ending unless the episode was left early."""
        for moment in moments:
            self.clip.add(partial(self._draw, moment, caption), moment.seconds / self.speed)
            if should_stop():
                break
        return moment

    def _draw(self, moment: Moment, caption: str) -> np.ndarray:
        return np.asarray(self.composer.compose(moment, caption))


class Window:
    """Opens at the first picture, and again if an environment's `close` has shut pygame down."""

    def __init__(self, composer: Composer, speed: float = 1) -> None:
        import pygame

        self.composer, self.speed = composer, speed
        self.closed = self.paused = False
        self._pygame: Any = pygame
        self._drawn_at = self._due = 0.0

    def play(self, moments: Iterable[Moment], caption: str, should_stop: Callable[[], bool] = lambda: False) -> Moment:
        """Returns the last moment shown, which is an ending unless the episode was left early."""
        self._due = time.monotonic()
        for moment in moments:
            if not self._hold(moment, caption, should_stop):
                break
        return moment

    def close(self) -> None:
        self.closed = True
        self._pygame.display.quit()

    def _hold(self, moment: Moment, caption: str, should_stop: Callable[[], bool]) -> bool:
        """Show a moment until it is time for the next. False: leave the episode."""
        pygame, began = self._pygame, max(self._due, time.monotonic() - 0.1)  # catch up after a hitch, but not far
        drawn = False
        while not should_stop():
            now, self._due = time.monotonic(), began + moment.seconds / self.speed
            if pygame.display.get_surface() is None or (not drawn and now - self._drawn_at > REFRESH_SECONDS):
                self._draw(moment, caption)
                drawn, self._drawn_at = True, now
            event = pygame.event.poll()
            key = event.key if event.type == pygame.KEYDOWN else None
            if event.type == pygame.QUIT or key in (pygame.K_q, pygame.K_ESCAPE):
                self.close()
                return False
            if key in (pygame.K_n, pygame.K_RETURN):
                return False
            if key in (pygame.K_RIGHT, pygame.K_PERIOD):
                self.paused = True
                return True
            if key == pygame.K_SPACE:
                self.paused, began = not self.paused, now
            elif key in (pygame.K_UP, pygame.K_PLUS, pygame.K_EQUALS, pygame.K_KP_PLUS):
                self.speed = min(self.speed * 2, FASTEST)
            elif key in (pygame.K_DOWN, pygame.K_MINUS, pygame.K_KP_MINUS):
                self.speed = max(self.speed / 2, SLOWEST)
            elif event.type == pygame.NOEVENT:
                if not self.paused and now >= self._due:
                    return True
                time.sleep(0.01 if self.paused else min(0.01, max(self._due - time.monotonic(), 0)))
            if key or event.type in (pygame.WINDOWEXPOSED, pygame.WINDOWSIZECHANGED):
                drawn = False
        return False

    def _draw(self, moment: Moment, caption: str) -> None:
        pygame, image = self._pygame, Image.new("RGB", (SIZE[0], SIZE[1] + FOOTER), BACKGROUND)
        image.paste(self.composer.compose(moment, caption))
        self._footer(Canvas(image), SIZE[1] + FOOTER // 2 - 5)
        if pygame.display.get_surface() is None:
            pygame.display.init()
            pygame.display.set_mode(image.size, pygame.RESIZABLE)
            pygame.key.set_repeat(400, 60)
        if pygame.display.get_caption()[:1] != (title := f"Palaestra: {self.composer.title}",):
            pygame.display.set_caption(title)  # some environments set their own as they draw
        screen, picture = pygame.display.get_surface(), pygame.image.frombytes(image.tobytes(), image.size, "RGB")
        place = picture.get_rect().fit(screen.get_rect())
        if screen.get_size() != image.size:
            screen.fill(BACKGROUND)
            picture = pygame.transform.smoothscale(picture, place.size)
        screen.blit(picture, place)
        pygame.display.flip()

    def _footer(self, canvas: Canvas, y: int) -> None:
        x = GAP
        for key, meaning in HELP.items():
            width = canvas.text(x + 7, y, key, size=12) + 14
            canvas.box(x, y - 10, width, 20, TRACK, 4)
            canvas.text(x + 7, y, key, size=12)
            x += width + canvas.text(x + width + 7, y, meaning, MUTED, 12) + 27
        width = canvas.text(SIZE[0] - GAP - 2, y, f"speed {self.speed:g}\N{MULTIPLICATION SIGN}", MUTED, right=True)
        if self.paused:
            canvas.text(SIZE[0] - GAP - width - 18, y, "paused", AMBER, bold=True, right=True)
