"""TMaze-v0: see a cue, pass down a corridor, and turn the way that the cue said (after Bakker, 2001).

The agent is carried forward whatever it does. So every episode reaches the junction, and nothing that the agent
does on the way can hold the cue for it.
"""

from typing import TYPE_CHECKING

import numpy as np
from gymnasium.spaces import Box, Discrete

from envs.arcade.env import RulesEnv
from envs.compiled import Rules, below
from runkit.errors import UserError
from runkit.jit import inlined

if TYPE_CHECKING:
    from envs.arcade.screen import Picture

LONGEST = 5000

ACTIONS = ("up", "down")
UP, DOWN = range(2)
OBSERVATION_SPACE = Box(0.0, 1.0, (4,))  # the cue says up; it says down; in the corridor; at the junction
ACTION_SPACE = Discrete(len(ACTIONS))
LENGTH, POSITION, GOAL, TURN = range(4)  # the state; the junction is at LENGTH, and an arm is one further


@inlined
def start(state: np.ndarray, rng: np.ndarray) -> None:
    state[POSITION], state[GOAL], state[TURN] = 0, below(rng, 2), UP


@inlined
def advance(state: np.ndarray, action: np.ndarray, rng: np.ndarray) -> tuple[float, bool]:
    state[POSITION] += 1
    if state[POSITION] <= state[LENGTH]:
        return 0.0, False
    state[TURN] = action[0]
    return (1.0 if state[TURN] == state[GOAL] else 0.0), True


@inlined
def observe(state: np.ndarray, obs: np.ndarray) -> None:
    obs[0] = state[POSITION] == 0 and state[GOAL] == UP
    obs[1] = state[POSITION] == 0 and state[GOAL] == DOWN
    obs[2] = 0 < state[POSITION] < state[LENGTH]
    obs[3] = state[POSITION] == state[LENGTH]


class TMaze(RulesEnv):
    """The junction comes `length` steps after the cue."""

    metadata = RulesEnv.metadata | {"render_fps": 4}

    def __init__(self, length: int = 10, render_mode: str | None = None) -> None:
        if isinstance(length, bool) or not isinstance(length, int | np.integer) or not 1 <= length <= LONGEST:
            raise UserError(f"The T-maze's length must be a whole number from 1 to {LONGEST}, not {length!r}.")
        blank = np.array([length, 0, 0, 0], np.int64)
        super().__init__(Rules(OBSERVATION_SPACE, ACTION_SPACE, blank, start, advance, observe), ACTIONS, render_mode)

    def draw(self) -> Picture:
        from envs.memory.drawing import draw_maze

        length, position, goal, turn = self.state.tolist()
        return draw_maze(length, position, goal if position == 0 or position > length else None, turn)
