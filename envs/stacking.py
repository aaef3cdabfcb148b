"""Tell when observations are stacks of the latest frames, so that each frame need be stored only once."""

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.vector import SyncVectorEnv, VectorEnv

KEEP_OBSERVATIONS = (
    *(wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics),
    *(wrappers.ClipReward, wrappers.TransformReward, wrappers.TransformAction),
)


def frame_stack(env: gym.Env | VectorEnv) -> int:
    """The frames in an observation that comes unchanged from Gymnasium's FrameStackObservation, and otherwise 1."""
    if type(env) is SyncVectorEnv:
        return min(map(frame_stack, env.envs))
    while isinstance(env, gym.Wrapper) and type(env) in KEEP_OBSERVATIONS:
        env = env.env
    return env.stack_size if type(env) is wrappers.FrameStackObservation else 1
