"""MountainCar-v0: rock a weak car back and forth until it climbs out of a valley (Moore, 1990)."""

import math

import numpy as np
from gymnasium.spaces import Box, Discrete

from envs.compiled import clip, uniform
from runkit.jit import kernel

ENGINE, GRAVITY, MAX_SPEED = 0.001, 0.0025, 0.07
LEFT_WALL, GOAL, RIGHT_END = -1.2, 0.5, 0.6

OBSERVATION_SPACE = Box(np.array([LEFT_WALL, -MAX_SPEED], np.float32), np.array([RIGHT_END, MAX_SPEED], np.float32))
ACTION_SPACE = Discrete(3)  # left, coast, right
STATE_SIZE = 2  # position, velocity


@kernel
def start(state: np.ndarray, rng: np.ndarray) -> None:
    state[0], state[1] = uniform(rng, -0.6, -0.4), 0.0


@kernel
def drive(state: np.ndarray, push: float, goal: float) -> bool:
    """Move the car over hills of height sin(3x), and say whether it has arrived."""
    velocity = clip(state[1] + push - GRAVITY * math.cos(3 * state[0]), -MAX_SPEED, MAX_SPEED)
    state[0] = clip(state[0] + velocity, LEFT_WALL, RIGHT_END)
    state[1] = 0.0 if state[0] == LEFT_WALL and velocity < 0 else velocity
    return state[0] >= goal and state[1] >= 0


@kernel
def advance(state: np.ndarray, action: np.ndarray, rng: np.ndarray) -> tuple[float, bool]:
    return -1.0, drive(state, ENGINE * (action[0] - 1), GOAL)


@kernel
def observe(state: np.ndarray, obs: np.ndarray) -> None:
    obs[0], obs[1] = state[0], state[1]
