"""CartPoleNoVelocity-v0: CartPole-v1, of which the agent sees only the cart's position and the pole's angle."""

from typing import TYPE_CHECKING

import numpy as np
from gymnasium.spaces import Box

from envs.arcade.env import RulesEnv
from envs.classic import cartpole
from envs.compiled import Rules
from runkit.jit import inlined

if TYPE_CHECKING:
    from envs.arcade.screen import Picture

POSITION, ANGLE = 0, 2  # in CartPole's state
_BOUND = cartpole.OBSERVATION_SPACE.high[[POSITION, ANGLE]]


@inlined
def observe(state: np.ndarray, obs: np.ndarray) -> None:
    obs[0], obs[1] = state[POSITION], state[ANGLE]


class CartPoleNoVelocity(RulesEnv):
    metadata = RulesEnv.metadata | {"render_fps": round(1 / cartpole.DT)}

    def __init__(self, render_mode: str | None = None) -> None:
        rules = Rules.of(cartpole)._replace(observation_space=Box(-_BOUND, _BOUND), observe=observe)
        super().__init__(rules, ("push left", "push right"), render_mode)

    def draw(self) -> Picture:
        from envs.memory.drawing import draw_cart

        return draw_cart(self.state[POSITION], self.state[ANGLE])
