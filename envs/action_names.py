"""What an environment's actions are called."""

import gymnasium as gym

from envs.spaces import ActionLayout

# By the name of the environment: the options of a Discrete, or the dimensions of a Box.
NAMES = {
    "Acrobot": ("torque -1", "no torque", "torque +1"),
    "BipedalWalker": ("hip 1", "knee 1", "hip 2", "knee 2"),
    "Blackjack": ("stick", "hit"),
    "CartPole": ("push left", "push right"),
    "CliffWalking": ("up", "right", "down", "left"),
    "FrozenLake": ("left", "down", "right", "up"),
    "FrozenLake8x8": ("left", "down", "right", "up"),
    "LunarLander": ("nothing", "left engine", "main engine", "right engine"),
    "LunarLanderContinuous": ("main engine", "side engines"),
    "MountainCar": ("push left", "coast", "push right"),
    "MountainCarContinuous": ("force",),
    "Pendulum": ("torque",),
    "Taxi": ("south", "north", "east", "west", "pick up", "drop off"),
}


def action_names(env: gym.Env, layout: ActionLayout) -> list[str]:
    """One for each option of a single choice, and otherwise for each of the action's numbers."""
    single = len(layout.sizes) == 1
    count = layout.sizes[0] if single else layout.width
    if env.has_wrapper_attr("get_action_meanings"):
        names = env.get_wrapper_attr("get_action_meanings")()
    else:
        names = NAMES.get(getattr(env.unwrapped.spec, "name", ""), ())
    if len(names) == count:
        return [str(name) for name in names]
    return [f"action {layout.low[0] + i}" if single else f"action[{i}]" for i in range(count)]
