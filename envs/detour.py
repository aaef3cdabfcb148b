"""Detour-v0: steer a point round a rock to a goal. Left and right are equally good, and their average is a crash.

Importing this registers the id with Gymnasium.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box

from envs.arcade.env import RulesEnv
from envs.compiled import Rules, clip, uniform
from envs.own import STEERING, register
from runkit.errors import UserError
from runkit.jit import inlined

if TYPE_CHECKING:
    from envs.arcade.screen import Picture

ROCK, GOAL = 0.4, 0.15  # radii; the rock is at the origin
START_Y, GOAL_Y, MOST_JITTER = -0.9, 0.8, 0.1
STRIDE = 0.1  # the longest step along each axis
BERTH = 0.55  # from the origin, where the teacher circles
SIDE = 400  # of the picture, in pixels

OBSERVATION_SPACE = Box(-1.0, 1.0, (2,))  # x and y
ACTION_SPACE = Box(-1.0, 1.0, (2,))  # their velocities
JITTER = 2  # in the state, after x and y


@inlined
def start(state: np.ndarray, rng: np.ndarray) -> None:
    jitter = state[JITTER]
    state[0], state[1] = uniform(rng, -jitter, jitter), START_Y + uniform(rng, -jitter, jitter)


@inlined
def advance(state: np.ndarray, action: np.ndarray, rng: np.ndarray) -> tuple[float, bool]:
    for axis in range(2):
        state[axis] = clip(state[axis] + STRIDE * action[axis], -1.0, 1.0)
    if math.hypot(state[0], state[1]) < ROCK:
        return -1.0, True
    arrived = math.hypot(state[0], state[1] - GOAL_Y) < GOAL
    return (1.0 if arrived else 0.0), arrived


@inlined
def observe(state: np.ndarray, obs: np.ndarray) -> None:
    obs[0], obs[1] = state[0], state[1]


def teacher(observation: np.ndarray, side: int) -> np.ndarray:
    """Head for the goal, and follow the rock's edge while it is in the way. `side` is -1 for left and 1 for right."""
    x, y = observation
    heading, distance = np.array([-x, GOAL_Y - y]), math.hypot(x, y)
    if distance < BERTH + STRIDE / 2 and y < BERTH**2 / GOAL_Y:
        heading = side * np.array([-y, x]) + (BERTH - distance) / STRIDE * np.array([x, y])
    return (heading / np.linalg.norm(heading)).astype(np.float32)


class Detour(RulesEnv):
    """The reward is 1 at the goal and -1 at the rock, and either ends the episode."""

    metadata = RulesEnv.metadata | {"render_fps": 12}

    def __init__(self, jitter: float = 0.05, render_mode: str | None = None) -> None:
        """The start varies by up to `jitter` along each axis."""
        if isinstance(jitter, bool) or not isinstance(jitter, int | float) or not 0 <= jitter <= MOST_JITTER:
            raise UserError(f"The jitter must be a number from 0 to {MOST_JITTER}, not {jitter!r}.")
        rules = Rules(OBSERVATION_SPACE, ACTION_SPACE, np.array([0.0, 0.0, jitter]), start, advance, observe)
        super().__init__(rules, ("rightwards", "upwards"), render_mode)

    def row_of(self, action: Any) -> np.ndarray:
        row = np.array(action, np.float32)
        if row.shape != (2,) or not np.isfinite(row).all():
            raise UserError(f"The action must be two finite velocities, not {action!r}.")
        return row.clip(-1, 1)

    def draw(self) -> Picture:
        import pygame

        from envs.arcade.screen import FINE, FLOOR, GREEN, MUTED, ORANGE, shrunk

        picture, unit = pygame.Surface((SIDE * FINE, SIDE * FINE)), SIDE * FINE / 2
        picture.fill(FLOOR)
        for colour, (x, y), radius in (MUTED, (0, 0), ROCK), (GREEN, (0, GOAL_Y), GOAL), (ORANGE, self.state[:2], 0.05):
            pygame.draw.circle(picture, colour, (unit * (1 + x), unit * (1 - y)), unit * radius)
        return shrunk(picture)


register(STEERING)
