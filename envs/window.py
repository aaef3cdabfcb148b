"""The window of an environment whose render_mode is "human"."""

import pygame


class Window:
    """It opens at the first frame, and again if something else has shut pygame's display."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._clock: pygame.time.Clock | None = None

    def show(self, frame: pygame.Surface, fps: float) -> None:
        if self._clock is None or pygame.display.get_surface() is None:
            pygame.display.init()
            pygame.display.set_mode(frame.get_size())
            pygame.display.set_caption(self.title)
            self._clock = pygame.time.Clock()
        if window := pygame.display.get_surface():
            window.blit(frame, (0, 0))
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(fps)

    def close(self) -> None:
        if self._clock is not None:
            pygame.display.quit()
