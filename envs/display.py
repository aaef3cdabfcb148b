"""Starting pygame and MuJoCo's renderer, on a machine with a display or without."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quiet_pygame(headless: bool = False) -> Iterator[None]:
    """No greeting, no search for sound cards or absent displays, and no grab of SIGINT and SIGTERM."""
    wanted = {"PYGAME_HIDE_SUPPORT_PROMPT": "1", "SDL_AUDIODRIVER": "dummy", "SDL_NO_SIGNAL_HANDLERS": "1"}
    if headless:
        wanted["SDL_VIDEODRIVER"] = "dummy"
    elif sys.platform == "linux" and not os.getenv("WAYLAND_DISPLAY"):
        wanted["SDL_VIDEODRIVER"] = "x11" if os.getenv("DISPLAY") else "dummy"
    with _unless_set(wanted):
        yield


@contextmanager
def mujoco_without_display() -> Iterator[None]:
    """MuJoCo tries a window first, and fails where there can be none. EGL needs none."""
    blind = sys.platform == "linux" and not os.getenv("DISPLAY") and not os.getenv("WAYLAND_DISPLAY")
    with _unless_set({"MUJOCO_GL": "egl"} if blind else {}):
        yield


@contextmanager
def _unless_set(wanted: dict[str, str]) -> Iterator[None]:
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def has_display() -> bool:
    import pygame

    try:
        pygame.display.init()
    except pygame.error:
        os.environ["SDL_VIDEODRIVER"] = "dummy"  # environments start the display even to draw off screen
        return False
    return pygame.display.get_driver() not in ("dummy", "offscreen")
