"""MountainCarContinuous-v0: the mountain car with a throttle, paying for fuel and paid on arrival."""

import numpy as np
from gymnasium.spaces import Box

from envs.classic import mountain_car
from runkit.jit import kernel

ENGINE, GOAL = 0.0015, 0.45

OBSERVATION_SPACE = mountain_car.OBSERVATION_SPACE
ACTION_SPACE = Box(-1.0, 1.0, (1,))
STATE_SIZE = mountain_car.STATE_SIZE

start, observe = mountain_car.start, mountain_car.observe


@kernel
def advance(state: np.ndarray, action: np.ndarray, rng: np.ndarray) -> tuple[float, bool]:
    throttle = action[0]
    arrived = mountain_car.drive(state, ENGINE * throttle, GOAL)
    return (100.0 if arrived else 0.0) - 0.1 * throttle * throttle, arrived
