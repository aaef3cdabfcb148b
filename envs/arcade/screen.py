"""A picture under a line with its title and score, as an array or in a window. Only the window starts a display."""

import functools

import numpy as np
import pygame

from envs.window import Window

Picture = pygame.Surface

BACKGROUND, FLOOR, LINES = "#12151c", "#1d222d", "#2c3342"
TEXT, MUTED = "#e9edf4", "#98a2b5"
BLUE, GREEN, AMBER, RED, ORANGE = "#5aa9ff", "#4fd1a1", "#f5b94f", "#f05050", "#ff7a45"
HEADER, MARGIN = 48, 16  # pixels
FINE = 2  # shapes are drawn this many times too large and then shrunk, for smooth edges


@functools.lru_cache(maxsize=256)
def text(words: str, size: int, colour: str) -> Picture:
    pygame.font.init()  # anew each time, since any environment may shut pygame down as it closes
    return pygame.font.Font(None, size).render(words, True, colour)


def shrunk(picture: Picture) -> Picture:
    return pygame.transform.smoothscale_by(picture, 1 / FINE)


class Screen:
    def __init__(self, title: str) -> None:
        self.title = title
        self._window = Window(title)

    def array(self, picture: Picture, score: float) -> np.ndarray:
        frame = self._framed(picture, score)
        return np.frombuffer(bytearray(pygame.image.tobytes(frame, "RGB")), np.uint8).reshape(-1, frame.get_width(), 3)

    def show(self, picture: Picture, score: float, fps: int) -> None:
        self._window.show(self._framed(picture, score), fps)

    def close(self) -> None:
        self._window.close()

    def _framed(self, picture: Picture, score: float) -> Picture:
        width, height = picture.get_size()
        frame = pygame.Surface((width + 2 * MARGIN, HEADER + height + MARGIN))
        frame.fill(BACKGROUND)
        frame.blit(picture, (MARGIN, HEADER))
        title, points = text(self.title, 28, MUTED), text(f"Score {score:g}", 28, TEXT)
        frame.blit(title, title.get_rect(midleft=(MARGIN, HEADER // 2 + 2)))
        frame.blit(points, points.get_rect(midright=(MARGIN + width, HEADER // 2 + 2)))
        return frame
