"""Pendulum-v1: swing a rod upright with a weak motor and hold it there."""

import math

import numpy as np
from gymnasium.spaces import Box

from envs.compiled import clip, uniform
from runkit.jit import kernel

GRAVITY, DT, MAX_SPIN = 10.0, 0.05, 8.0

_BOUND = np.array([1, 1, MAX_SPIN], np.float32)
OBSERVATION_SPACE = Box(-_BOUND, _BOUND)
ACTION_SPACE = Box(-2.0, 2.0, (1,))
STATE_SIZE = 2  # angle from upright, angular velocity


@kernel
def start(state: np.ndarray, rng: np.ndarray) -> None:
    state[0] = uniform(rng, -math.pi, math.pi)
    state[1] = uniform(rng, -1.0, 1.0)


@kernel
def advance(state: np.ndarray, action: np.ndarray, rng: np.ndarray) -> tuple[float, bool]:
    angle, spin, torque = state[0], state[1], action[0]
    tilt = (angle + math.pi) % (2 * math.pi) - math.pi
    cost = tilt * tilt + 0.1 * spin * spin + 0.001 * torque * torque
    # A rod of unit mass and length has a moment of inertia of 1/3 about its end, and its weight acts halfway along.
    state[1] = clip(spin + DT * 3 * (GRAVITY / 2 * math.sin(angle) + torque), -MAX_SPIN, MAX_SPIN)
    state[0] += DT * state[1]
    return -cost, False


@kernel
def observe(state: np.ndarray, obs: np.ndarray) -> None:
    obs[0], obs[1], obs[2] = math.cos(state[0]), math.sin(state[0]), state[1]
