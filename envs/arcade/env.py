"""Compiled rules as a Gymnasium environment: the kernels that step a batch, called on one state."""

from copy import deepcopy
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from envs.compiled import Rules
from runkit.errors import UserError

if TYPE_CHECKING:
    from envs.arcade.screen import Picture, Screen


class RulesEnv(gym.Env):
    """A subclass gives its rules and its actions' names, and draws itself."""

    metadata: dict[str, Any] = {"render_modes": ["human", "rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __init__(self, rules: Rules, actions: tuple[str, ...], render_mode: str | None) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise UserError(f"render_mode cannot be {render_mode!r}. Choose from {self.metadata['render_modes']}.")
        self.rules, self.render_mode, self._actions = rules, render_mode, actions
        # Copies, since a space has a generator of its own.
        self.observation_space, self.action_space = deepcopy((rules.observation_space, rules.action_space))
        self.state, self.rng = rules.blank.copy(), np.zeros(1, np.uint64)
        rules.start(self.state, self.rng)
        self.score, self.over = 0.0, True
        self._screen: Screen | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.rng[0] = self.np_random.bit_generator.random_raw()
        self.rules.start(self.state, self.rng)
        self.score, self.over = 0.0, False
        return self._observe(), self.info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.over:  # kernels do not check their indices, and a finished game may lead off the board
            raise gym.error.ResetNeeded("No episode is under way. Call reset() first.")
        reward, self.over = self.rules.advance(self.state, self.row_of(action), self.rng)
        self.score += reward
        return self._observe(), reward, self.over, False, self.info()

    def row_of(self, action: Any) -> np.ndarray:
        """The action, checked, as the rules take it."""
        if (choice := int(action)) != action or not 0 <= choice < len(self._actions):
            choices = ", ".join(f"{number} ({name})" for number, name in enumerate(self._actions))
            raise UserError(f"The action must be one of {choices}, not {action!r}.")
        return np.array([choice], np.int64)

    def info(self) -> dict[str, Any]:
        return {}

    def title(self) -> str:
        return type(self).__name__

    def draw(self) -> Picture:
        raise NotImplementedError

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        from envs.arcade.screen import Screen

        self._screen = self._screen or Screen(self.title())
        self._screen.title = self.title()
        if self.render_mode == "human":
            return self._screen.show(self.draw(), self.score, self.metadata["render_fps"])
        return self._screen.array(self.draw(), self.score)

    def close(self) -> None:
        if self._screen:
            self._screen.close()
        self._screen = None

    def get_action_meanings(self) -> list[str]:
        return list(self._actions)

    def _observe(self) -> np.ndarray:
        if self.render_mode == "human":
            self.render()
        return self.rules.observation(self.state)
