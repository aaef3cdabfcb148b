"""Compiled twins of Gymnasium's classic control tasks. `envs.compiled.Rules` says what a file of rules holds.

Blackjack is here as a transition table, which Gymnasium's own lacks.
"""

from typing import NamedTuple


class Twin(NamedTuple):
    rules: str  # the module in this package
    entry_point: str  # of the original, as Gymnasium registers it
    time_limit: int


TWINS = {
    "CartPole-v1": Twin("cartpole", "gymnasium.envs.classic_control.cartpole:CartPoleEnv", 500),
    "Acrobot-v1": Twin("acrobot", "gymnasium.envs.classic_control.acrobot:AcrobotEnv", 500),
    "MountainCar-v0": Twin("mountain_car", "gymnasium.envs.classic_control.mountain_car:MountainCarEnv", 200),
    "MountainCarContinuous-v0": Twin(
        "mountain_car_continuous",
        "gymnasium.envs.classic_control.continuous_mountain_car:Continuous_MountainCarEnv",
        999,
    ),
    "Pendulum-v1": Twin("pendulum", "gymnasium.envs.classic_control.pendulum:PendulumEnv", 200),
}
