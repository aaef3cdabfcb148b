"""Acrobot-v1: swing the tip of a two-link chain above a line, with a motor only at the elbow (Sutton, 1996)."""

import math

import numpy as np
from gymnasium.spaces import Box, Discrete

from envs.compiled import clip, uniform
from runkit.jit import kernel

GRAVITY, DT = 9.8, 0.2
MAX_SHOULDER_SPIN, MAX_ELBOW_SPIN = 4 * math.pi, 9 * math.pi

_BOUND = np.array([1, 1, 1, 1, MAX_SHOULDER_SPIN, MAX_ELBOW_SPIN], np.float32)
OBSERVATION_SPACE = Box(-_BOUND, _BOUND)
ACTION_SPACE = Discrete(3)  # a torque of -1, 0 or 1
STATE_SIZE = 4  # shoulder angle from hanging down, elbow angle from straight, and their angular velocities

Rates = tuple[float, float, float, float]


@kernel
def start(state: np.ndarray, rng: np.ndarray) -> None:
    for k in range(STATE_SIZE):
        state[k] = uniform(rng, -0.1, 0.1)


@kernel
def rates(state: np.ndarray, slope: Rates, time: float, torque: float) -> Rates:
    """The state's derivative at `state + time * slope`, from M(q) q'' = forces.

    Each link has unit mass, length and moment of inertia, and its centre of mass halfway along.
    """
    shoulder, elbow = state[0] + time * slope[0], state[1] + time * slope[1]
    shoulder_spin, elbow_spin = state[2] + time * slope[2], state[3] + time * slope[3]
    sin, cos = math.sin(elbow), math.cos(elbow)
    m11, m12, m22 = 3.5 + cos, 1.25 + cos / 2, 1.25
    outer_weight = GRAVITY / 2 * math.sin(shoulder + elbow)
    f1 = sin * elbow_spin * (elbow_spin / 2 + shoulder_spin) - 1.5 * GRAVITY * math.sin(shoulder) - outer_weight
    f2 = torque - sin / 2 * shoulder_spin * shoulder_spin - outer_weight
    determinant = m11 * m22 - m12 * m12
    return shoulder_spin, elbow_spin, (m22 * f1 - m12 * f2) / determinant, (m11 * f2 - m12 * f1) / determinant


@kernel
def advance(state: np.ndarray, action: np.ndarray, rng: np.ndarray) -> tuple[float, bool]:
    torque = action[0] - 1.0
    k1 = rates(state, (0.0, 0.0, 0.0, 0.0), 0.0, torque)  # one step of fourth-order Runge-Kutta
    k2 = rates(state, k1, DT / 2, torque)
    k3 = rates(state, k2, DT / 2, torque)
    k4 = rates(state, k3, DT, torque)
    for k in range(STATE_SIZE):
        state[k] += DT / 6 * (k1[k] + 2 * k2[k] + 2 * k3[k] + k4[k])
    for k in range(2):
        state[k] = (state[k] + math.pi) % (2 * math.pi) - math.pi
    state[2] = clip(state[2], -MAX_SHOULDER_SPIN, MAX_SHOULDER_SPIN)
    state[3] = clip(state[3], -MAX_ELBOW_SPIN, MAX_ELBOW_SPIN)
    tip_height = -math.cos(state[0]) - math.cos(state[0] + state[1])
    return (0.0, True) if tip_height > 1 else (-1.0, False)


@kernel
def observe(state: np.ndarray, obs: np.ndarray) -> None:
    obs[0], obs[1] = math.cos(state[0]), math.sin(state[0])
    obs[2], obs[3] = math.cos(state[1]), math.sin(state[1])
    obs[4], obs[5] = state[2], state[3]
