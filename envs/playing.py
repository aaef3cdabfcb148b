"""The window in which a person plays."""

import time
from typing import Any

import gymnasium as gym
import numpy as np
import pygame

from envs.adapter import STEP_API, mask_method, reset_env, wrong_api
from envs.arcade.screen import AMBER, BACKGROUND, LINES, MARGIN, MUTED, TEXT, text
from envs.keyboard import Controls, Keyboard, key_name
from envs.pixels import rendering

SMALLEST, LARGEST = 480, (1000, 640)  # the picture's longer side, and its width and height
NARROWEST, ROW = 512, 30
HOLD_SECONDS = 0.3  # in a game that waits, a key held for longer than this repeats
ENDING_SECONDS = 0.5  # keys still meant for the last episode do not start the next
POLL_SECONDS = 0.004


class Play:
    def __init__(self, env: gym.Env, name: str, controls: Controls, seed: int | None) -> None:
        self.env, self.name, self.controls, self.keyboard = env, name, controls, Keyboard(controls)
        self.scores: list[float] = []  # of the finished episodes
        self.open = True
        self._pause_key, self._restart_key = (
            usual if controls.key_for(usual) is None else spare
            for usual, spare in ((pygame.K_p, pygame.K_F1), (pygame.K_r, pygame.K_F2))
        )
        self.restart(seed)
        self._open_window()

    def run(self) -> None:
        while self.open:
            self.tick(time.monotonic())
            time.sleep(POLL_SECONDS)

    def restart(self, seed: int | None = None) -> None:
        _, self._info = reset_env(self.env, seed)
        self.score, self.steps, self._due = 0.0, 0, 0.0
        self.started = self.paused = False
        self.ending: str | None = None
        self.keyboard.forget()
        self._picture = self._photograph()

    def tick(self, now: float) -> None:
        """Take in the keys, step if it is time, and draw if anything has changed."""
        events = pygame.event.get()
        for event in events:
            if event.type == pygame.QUIT:
                self.open = False
            elif event.type == pygame.KEYDOWN:
                self._press(event.key, now)
            elif event.type == pygame.KEYUP and (key := self.controls.key_for(event.key)) is not None:
                self.keyboard.release(key)
        tapped = self.controls.waits and bool(self.keyboard.taps)
        due = self.started and not self.paused and not self.ending and (tapped or now >= self._due)
        stepping = due and (action := self.keyboard.action()) is not None and self._is_legal(action)
        if stepping:
            period = 1 / self.controls.fps
            on_time = now - self._due < period
            self._due = now + max(HOLD_SECONDS, period) if tapped else (self._due if on_time else now) + period
            self._step(action, now)
        if stepping or events:
            self._draw()

    def status(self) -> str:
        if self.ending:
            return f"{self.ending}. Press {key_name(self._restart_key)}"
        return "Paused" if self.paused else "" if self.started else "Press a key to start"

    def _press(self, pressed: int, now: float) -> None:
        key = self.controls.key_for(pressed)
        if pressed == pygame.K_ESCAPE:
            self.open = False
        elif pressed == self._restart_key or (self.ending and key is not None and now >= self._due):
            self.restart()
        elif pressed == self._pause_key:
            self.paused = self.started and not self.paused
        elif not self.ending and (key is not None or pressed in (pygame.K_SPACE, pygame.K_RETURN)):
            self.paused = False
            self.started = self.started or key is not None or not self.controls.repeats
            if key is not None:
                self.keyboard.press(key)

    def _is_legal(self, action: Any) -> bool:
        space, method = self.env.action_space, mask_method(self.env)
        mask = method() if method else self._info.get("action_mask")
        return mask is None or not isinstance(space, gym.spaces.Discrete) or bool(mask[action - space.start])

    def _step(self, action: Any, now: float) -> None:
        answer = self.env.step(action)
        if not isinstance(answer, tuple | list) or len(answer) != 5:
            raise wrong_api(answer, STEP_API)
        _, reward, terminated, truncated, self._info = answer
        self.score, self.steps, self._picture = self.score + float(reward), self.steps + 1, self._photograph()
        if terminated or truncated:
            self.ending, self._due = "Finished" if terminated else "Out of time", now + ENDING_SECONDS
            self.scores.append(self.score)
            print(f"Episode {len(self.scores)}: score {self.score:g} in {self.steps} steps", flush=True)

    def _photograph(self) -> pygame.Surface:
        array = np.ascontiguousarray(rendering(self.env, self.name))
        return pygame.image.frombytes(array.tobytes(), (array.shape[1], array.shape[0]), "RGB")

    def _open_window(self) -> None:
        width, height = self._picture.get_size()
        scale = min(-(-SMALLEST // max(width, height)), LARGEST[0] / width, LARGEST[1] / height)
        self._size = max(round(width * scale), 1), max(round(height * scale), 1)
        self._legend = self._draw_legend(max(self._size[0], NARROWEST))
        pygame.display.set_mode((self._legend.get_width(), self._size[1] + ROW + 8 + self._legend.get_height()))
        pygame.display.set_caption(f"Palaestra: {self.name}")
        self._draw()

    def _draw_legend(self, width: int) -> pygame.Surface:
        ours = [(key_name(self._pause_key), "pause"), (key_name(self._restart_key), "restart"), ("Esc", "quit")]
        legend, y = pygame.Surface((width, ROW * (len(self.controls.legend) + 2))), 0
        legend.fill(BACKGROUND)
        for group in (self.controls.legend, ours):
            x = MARGIN
            for keys, meaning in group:
                cap, label = text(keys, 20, TEXT), text(meaning, 20, MUTED)
                room = cap.get_width() + label.get_width() + 21
                if x > MARGIN and x + room > width - MARGIN:
                    x, y = MARGIN, y + ROW
                box = pygame.draw.rect(legend, LINES, (x, y + 2, cap.get_width() + 14, ROW - 7), border_radius=5)
                legend.blit(cap, cap.get_rect(center=box.center))
                legend.blit(label, label.get_rect(midleft=(box.right + 7, box.centery)))
                x += room + 18
            y += ROW
        return legend.subsurface(0, 0, width, y + 8)

    def _draw(self) -> None:
        window = pygame.display.get_surface()
        assert window is not None
        window.fill(BACKGROUND)
        width, top = window.get_width(), self._size[1]
        resize = pygame.transform.scale if self._size[0] >= self._picture.get_width() else pygame.transform.smoothscale
        window.blit(resize(self._picture, self._size), ((width - self._size[0]) // 2, 0))
        best = f"    Best {max(self.scores):g}" if self.scores else ""
        facts, status = (
            text(f"Score {self.score:g}    Step {self.steps}{best}", 22, TEXT),
            text(self.status(), 22, AMBER),
        )
        window.blit(facts, facts.get_rect(midleft=(MARGIN, top + ROW // 2 + 4)))
        window.blit(status, status.get_rect(midright=(width - MARGIN, top + ROW // 2 + 4)))
        window.blit(self._legend, (0, top + ROW + 8))
        pygame.display.flip()
