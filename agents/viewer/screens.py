"""Where an episode goes: to a window in real time, to a clip as fast as it can be drawn, or to a picture."""

import io
import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from PIL import Image

from agents.viewer.frame import GAP
from runkit.canvas import AMBER, BACKGROUND, MUTED, TRACK, Canvas
from runkit.clips import Clip
from runkit.storage import write_atomically

if TYPE_CHECKING:
    from pygame import Rect

SLOWEST, FASTEST = 1 / 16, 16
FOOTER, REFRESH_SECONDS = 32, 1 / 75
HELP = {"Space": "pause", "→": "step", "↑ ↓": "speed", "N": "next episode", "Q": "close"}


class Timed(Protocol):
    @property
    def seconds(self) -> float: ...


class Composer(Protocol):
    title: str

    def compose(self, moment: Any, caption: str, /) -> Image.Image: ...


class Recording:
    closed = paused = False

    def __init__(self, composer: Composer, clip: Clip, speed: float = 1) -> None:
        self.composer, self.clip, self.speed = composer, clip, speed

    def play[Moment: Timed](
        self, moments: Iterable[Moment], caption: str, should_stop: Callable[[], bool] = lambda: False
    ) -> Moment:
        """Returns the last moment shown, which is an ending unless the episode was left early."""
        for moment in moments:
            self.clip.add(partial(self._draw, moment, caption), moment.seconds / self.speed)
            if should_stop():
                break
        return moment

    def _draw(self, moment: Timed, caption: str) -> np.ndarray:
        return np.asarray(self.composer.compose(moment, caption))


class Still:
    """A PNG of the last moment."""

    closed = False

    def __init__(self, composer: Composer, path: Path) -> None:
        self.composer, self.path = composer, path

    def play[Moment: Timed](self, moments: Iterable[Moment], caption: str) -> Moment:
        last, file = deque(moments, maxlen=1)[0], io.BytesIO()
        self.composer.compose(last, caption).save(file, "PNG", optimize=True)
        write_atomically(self.path, file.getvalue())
        return last


class Window:
    """Opens at the first picture, and again if an environment's `close` has shut pygame down."""

    def __init__(self, composer: Composer, speed: float = 1) -> None:
        import pygame

        self.composer, self.speed = composer, speed
        self.closed = self.paused = False
        self._pygame: Any = pygame
        self._drawn_at = self._due = 0.0

    def play[Moment: Timed](
        self, moments: Iterable[Moment], caption: str, should_stop: Callable[[], bool] = lambda: False
    ) -> Moment:
        """Returns the last moment shown, which is an ending unless the episode was left early."""
        self._due = time.monotonic()
        for moment in moments:
            if not self._hold(moment, caption, should_stop):
                break
        return moment

    def close(self) -> None:
        self.closed = True
        self._pygame.display.quit()

    def _hold(self, moment: Timed, caption: str, should_stop: Callable[[], bool]) -> bool:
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

    def _draw(self, moment: Timed, caption: str) -> None:
        frame = self.composer.compose(moment, caption)
        image = Image.new("RGB", (frame.width, frame.height + FOOTER), BACKGROUND)
        image.paste(frame)
        self._footer(Canvas(image), frame.height + FOOTER // 2 - 5)
        opening = self._pygame.display.get_surface() is None
        display(image, self.composer.title)
        if opening:
            self._pygame.key.set_repeat(400, 60)

    def _footer(self, canvas: Canvas, y: int) -> None:
        x = GAP
        for key, meaning in HELP.items():
            width = canvas.text(x + 7, y, key, size=12) + 14
            canvas.box(x, y - 10, width, 20, TRACK, 4)
            canvas.text(x + 7, y, key, size=12)
            x += width + canvas.text(x + width + 7, y, meaning, MUTED, 12) + 27
        width = canvas.text(
            canvas.image.width - GAP - 2, y, f"speed {self.speed:g}\N{MULTIPLICATION SIGN}", MUTED, right=True
        )
        if self.paused:
            canvas.text(canvas.image.width - GAP - width - 18, y, "paused", AMBER, bold=True, right=True)


def display(image: Image.Image, title: str) -> Rect:
    """Fit a picture to the window, which opens if need be. Returns where in the window it went."""
    import pygame

    pygame.display.init()
    screen = pygame.display.get_surface() or pygame.display.set_mode(image.size, pygame.RESIZABLE)
    if pygame.display.get_caption()[:1] != (title := f"Palaestra: {title}",):
        pygame.display.set_caption(title)  # some environments set their own as they draw
    picture = pygame.image.frombytes(image.tobytes(), image.size, "RGB")
    place = picture.get_rect().fit(screen.get_rect())
    if screen.get_size() != image.size:
        screen.fill(BACKGROUND)
        picture = pygame.transform.smoothscale(picture, place.size)
    screen.blit(picture, place)
    pygame.display.flip()
    return place
