"""CartPole-v1: push a cart left or right to keep a pole upright (Barto, Sutton and Anderson, 1983)."""

import math

import numpy as np
from gymnasium.spaces import Box, Discrete

from envs.compiled import uniform
from runkit.jit import kernel

GRAVITY, PUSH, DT = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
MAX_POSITION, MAX_ANGLE = 2.4, math.radians(12)

_BOUND = np.array([2 * MAX_POSITION, np.inf, 2 * MAX_ANGLE, np.inf], np.float32)
OBSERVATION_SPACE = Box(-_BOUND, _BOUND)
ACTION_SPACE = Discrete(2)
STATE_SIZE = 4  # position, velocity, angle from upright, angular velocity


@kernel
def start(state: np.ndarray, rng: np.ndarray) -> None:
    for k in range(STATE_SIZE):
        state[k] = uniform(rng, -0.05, 0.05)


@kernel
def advance(state: np.ndarray, action: np.ndarray, rng: np.ndarray) -> tuple[float, bool]:
    velocity, angle, spin = state[1], state[2], state[3]
    sin, cos = math.sin(angle), math.cos(angle)
    force = PUSH if action[0] == 1 else -PUSH
    drive = (force + POLE_MASS * HALF_LENGTH * spin * spin * sin) / TOTAL_MASS
    angular_acceleration = (GRAVITY * sin - cos * drive) / (HALF_LENGTH * (4 / 3 - POLE_MASS * cos * cos / TOTAL_MASS))
    acceleration = drive - POLE_MASS * HALF_LENGTH * angular_acceleration * cos / TOTAL_MASS
    state[0] += DT * velocity
    state[1] += DT * acceleration
    state[2] += DT * spin
    state[3] += DT * angular_acceleration
    return 1.0, abs(state[0]) > MAX_POSITION or abs(state[2]) > MAX_ANGLE


@kernel
def observe(state: np.ndarray, obs: np.ndarray) -> None:
    for k in range(STATE_SIZE):
        obs[k] = state[k]
