"""Train a table with Q-learning, which learns the best policy's values while following another.

It is SARSA with one change: the target takes the best next action, whichever one the agent goes on to take. That makes
each update a sample of value iteration's, so exploring costs reward but does not bend the values (Watkins, 1989).
"""

from dataclasses import dataclass

from numpy import ndarray

from agents.core.command import main
from agents.tabular.agent import LearnerConfig, StepSize, TabularLearner
from agents.tabular.loop import Transition, move_towards
from agents.tabular.policy import best_value
from runkit.jit import inlined


@dataclass(frozen=True, kw_only=True)
class QLearningConfig(LearnerConfig):
    lr: StepSize = 0.5  # The step size at the start. Exploring adds no noise to the targets, so it can be large.


@inlined
def q_learning_target(q: ndarray, step: Transition, gamma: float) -> float:
    """r + gamma max_a' Q(s', a'). A real ending has no future; a time limit has one."""
    future = 0.0 if step.terminated else best_value(q[step.next_state], step.next_legal)
    return step.reward + gamma * future


@inlined
def update(q: ndarray, step: Transition, lr: float, gamma: float, memory: tuple[()]) -> None:
    move_towards(q, step.state, step.action, q_learning_target(q, step, gamma), lr)


class QLearning(TabularLearner[QLearningConfig]):
    name = "q_learning"
    config_class = QLearningConfig
    update = update


if __name__ == "__main__":
    main(QLearning)
