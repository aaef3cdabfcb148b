"""Episodes as a series of moments: what the environment looked like, and what the policy made of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np

from agents.core.acting import BasePolicy, Decision
from agents.core.inputs import blank_memory, inputs_of
from agents.viewer.boards import Board, Position, Survey, board_of
from envs.adapter import GymBatch
from envs.pixels import rendering
from envs.task import Task
from runkit.seeds import derive_seed

DEFAULT_FPS = 30
ENDING_SECONDS = 0.8  # how long an episode's last picture stays
TERMINATED, TRUNCATED, CAPPED = "terminated", "time limit", "cut short"


@dataclass(frozen=True)
class Moment:
    picture: np.ndarray | Position  # the environment's own, or the agent's place on a heat map
    step: int
    total: float  # the return so far
    decision: Decision  # about this picture, or at an ending about the one before
    values: list[float]  # the episode's estimates; the list grows as it goes on
    seconds: float  # how long to show it, in real time
    ending: str | None = None


class Player:
    """A policy in one rendering environment, which `close` closes."""

    def __init__(self, task: Task, policy: BasePolicy, heat_map: bool = True) -> None:
        self.name, self.policy = task.name, policy
        self.env = task.single("rgb_array")
        self.fps = float(self.env.metadata.get("render_fps") or DEFAULT_FPS)
        self._batch = GymBatch([self.env], task.name, on_step=self._photograph)
        # With a memory, a cell has no one value to draw.
        self._board = board_of(self.env) if heat_map and not policy.state_size else None
        self._surveys: dict[int, Survey] = {}  # by layer

    def episode(self, seed: int, cap: int, stochastic: bool = False) -> Iterator[Moment]:
        """A moment before each action, and one for the ending."""
        rng = np.random.default_rng(derive_seed(seed, "actions")) if stochastic else None
        step, total, values = self._batch.reset(seed), 0.0, []
        self._surveys.clear()  # the policy may have learned since
        if self._board and (step.mask is None) != (self._board.masks(np.zeros(1, int)) is None):
            self._board = None  # a wrapper masks actions, and only it knows which in the other cells
        self._photograph(self.env)
        memory = blank_memory(1, self.policy.state_size)
        for count in range(cap):
            decision = self.policy.decide(inputs_of(step) + memory, rng)
            memory = decision.memory
            values.append(decision.value)
            moment = Moment(self._picture, count, total, decision, values, 1 / self.fps)
            yield moment
            step = self._batch.step(decision.action[None])
            total += float(step.reward[0])
            if step.terminated[0] or step.truncated[0]:
                break
        ending = TERMINATED if step.terminated[0] else TRUNCATED if step.truncated[0] else CAPPED
        seconds = max(ENDING_SECONDS, moment.seconds)
        picture = self._picture
        if isinstance(picture, Position) and isinstance(moment.picture, Position):
            picture = replace(picture, survey=moment.picture.survey)  # no policy acts in the layer of a finished trip
        yield replace(moment, picture=picture, step=count + 1, total=total, seconds=seconds, ending=ending)

    def close(self) -> None:
        self._batch.close()

    def _photograph(self, env: gym.Env) -> None:
        self._picture = self._position(self._board) if self._board else rendering(env, self.name).copy()

    def _position(self, board: Board) -> Position:
        row, column, layer = board.locate(int(self.env.get_wrapper_attr("s")))
        if layer not in self._surveys:
            self._surveys[layer] = Survey.of(board, layer, self.policy)
        return Position(self._surveys[layer], row, column)
