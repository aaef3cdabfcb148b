"""Observations that are stacks of the latest frames, oldest first. An episode starts with copies of its first."""

import copy

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.vector import SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

from envs.spaces import ObservationLayout

PASS_OBSERVATIONS_ON = (
    *(gym.Wrapper, gym.RewardWrapper, gym.ActionWrapper, wrappers.TimeLimit, wrappers.OrderEnforcing),
    *(wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics, wrappers.RecordVideo),
)


def stacked(env: gym.Env, size: int) -> gym.Env:
    """Gymnasium's wrapper keeps the arrays that it is given, which an environment may go on to change."""
    return wrappers.FrameStackObservation(wrappers.TransformObservation(env, copy.deepcopy, None), size)


def stacked_layout(frame: ObservationLayout, size: int) -> ObservationLayout:
    return ObservationLayout(batch_space(frame.space, size))


def frame_stack(env: gym.Env | VectorEnv) -> int:
    """The frames in an observation that comes unchanged from Gymnasium's FrameStackObservation, and otherwise 1."""
    if type(env) is SyncVectorEnv:
        return min(map(frame_stack, env.envs))
    while isinstance(env, gym.Wrapper) and _passes_observations_on(type(env)):
        env = env.env
    return env.stack_size if type(env) is wrappers.FrameStackObservation else 1


def _passes_observations_on(wrapper: type) -> bool:
    """Whether its `step` and `reset` are those of a wrapper that is known to."""
    return all(
        any(getattr(wrapper, name) is getattr(known, name) for known in PASS_OBSERVATIONS_ON)
        for name in ("step", "reset")
    )
