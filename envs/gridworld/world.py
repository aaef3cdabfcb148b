"""The grid world's rules, as a Gymnasium environment."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from envs.gridworld.grid import CLIFF, GOAL, ICE, MOVES, PIT, WALL, Settings
from envs.gridworld.reading import names_a_file, read_map
from runkit.errors import UserError
from runkit.settings import build

if TYPE_CHECKING:
    from envs.gridworld.drawing import Scene

Transition = tuple[float, int, float, bool]  # probability, next state, reward, terminated


class GridWorld(gym.Env):
    """The observation is row * columns + column, and the actions are up, right, down and left.

    `map` is a built-in name, a file, text or a list of rows. The other arguments override the map's `Settings`.
    """

    metadata = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 6}  # noqa: RUF012
    _spec: EnvSpec | None = None

    def __init__(
        self,
        map: Any = "garden",
        *,
        slip: float | None = None,
        ice_slip: float | None = None,
        step_reward: float | None = None,
        goal_reward: float | None = None,
        cliff_reward: float | None = None,
        pit_reward: float | None = None,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise UserError(f"render_mode cannot be {render_mode!r}. Choose from {self.metadata['render_modes']}.")
        self.grid, self.render_mode = read_map(map), render_mode
        given = {"slip": slip, "ice_slip": ice_slip, "step_reward": step_reward}
        given |= {"goal_reward": goal_reward, "cliff_reward": cliff_reward, "pit_reward": pit_reward}
        given = {name: value for name, value in given.items() if value is not None}
        self.settings = settings = build(Settings, self.grid.settings | given)
        self._rewards = {
            GOAL: settings.step_reward if settings.goal_reward is None else settings.goal_reward,
            CLIFF: settings.cliff_reward,
            PIT: -float(self.grid.time_limit) if settings.pit_reward is None else settings.pit_reward,
        }
        self.observation_space = gym.spaces.Discrete(self.grid.cells.size)
        self.action_space = gym.spaces.Discrete(len(MOVES))
        self.initial_state_distrib = np.zeros(self.grid.cells.size)
        self.initial_state_distrib[self.grid.starts] = 1 / len(self.grid.starts)
        self.metadata = self.metadata | {"render_fps": max(6, self.grid.time_limit // 100)}  # long ways play faster
        self.s: int = self.grid.starts[0]  # the state, under the name that Gymnasium's own grids give it
        self._scene: Scene | None = None

    def transitions(self, state: int, action: int) -> list[Transition]:
        """All the rules: what may follow an action. Both `step` and `P` come from here."""
        grid, settings = self.grid, self.settings
        if grid.kinds[state] in (WALL, CLIFF, GOAL, PIT):  # no step starts here
            return [(1.0, state, 0.0, True)]
        slip = settings.ice_slip if grid.kinds[state] == ICE else settings.slip
        outcomes = []
        for turn, probability in ((0, 1 - slip), (-1, slip / 2), (1, slip / 2)):
            if probability:
                landing = grid.landings[state][(action + turn) % len(MOVES)]
                kind = grid.kinds[landing]
                reward = self._rewards.get(kind, settings.step_reward)
                outcomes.append((probability, grid.after(landing), reward, kind in (GOAL, PIT)))
        return outcomes

    @functools.cached_property
    def P(self) -> dict[int, dict[int, list[Transition]]]:
        """The transition table, as Gymnasium's toy-text environments give it."""
        states, actions = range(self.grid.cells.size), range(len(MOVES))
        return {state: {action: self.transitions(state, action) for action in actions} for state in states}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.s = self.grid.starts[self.np_random.integers(len(self.grid.starts))]
        if self.render_mode == "human":
            self.render()
        return self.s, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if (move := int(action)) != action or not 0 <= move < len(MOVES):
            raise UserError(f"The action must be 0 (up), 1 (right), 2 (down) or 3 (left), not {action!r}.")
        draw = self.np_random.random()
        for outcome in self.transitions(self.s, move):
            draw -= outcome[0]
            if draw < 0:
                break
        _, self.s, reward, terminated = outcome
        if self.render_mode == "human":
            self.render()
        return self.s, reward, terminated, False, {}

    def render(self) -> Any:
        row, column = divmod(self.s, self.grid.cells.shape[1])
        if self.render_mode is None:
            return None
        if self.render_mode == "ansi":
            cells = self.grid.cells.copy()
            cells[row, column] = "@"
            return "".join(" ".join(line) + "\n" for line in cells)
        from envs.gridworld.drawing import Scene

        self._scene = self._scene or Scene(self.grid)
        if self.render_mode == "human":
            return self._scene.show(row, column, self.metadata["render_fps"])
        return self._scene.picture(row, column)

    def close(self) -> None:
        if self._scene:
            self._scene.close()
        self._scene = None

    def get_action_meanings(self) -> list[str]:
        return list(MOVES)

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        """What `gym.make` records holds the map in place of its file, which may change."""
        if spec and names_a_file(spec.kwargs.get("map")):
            spec = dataclasses.replace(spec, kwargs=spec.kwargs | {"map": list(self.grid.lines)})
        self._spec = spec
