"""Train a table with SARSA, which learns the value of the policy that it follows.

Monte Carlo waits for an episode's return. SARSA waits for one step, and lets the table stand in for the rest: state,
action, reward, next state, next action. That next action is the one that the agent goes on to take, exploring or not,
so the values allow for its own mistakes, and it keeps away from cliffs (Rummery and Niranjan, 1994).
"""

from numpy import ndarray

from agents.core.command import main
from agents.tabular.agent import LearnerConfig, TabularLearner
from agents.tabular.loop import Transition, move_towards
from runkit.jit import inlined


@inlined
def sarsa_target(q: ndarray, step: Transition, gamma: float) -> float:
    """r + gamma Q(s', a'). A real ending has no future; a time limit has one."""
    future = 0.0 if step.terminated else q[step.next_state, step.next_action]
    return step.reward + gamma * future


@inlined
def update(q: ndarray, step: Transition, lr: float, gamma: float, memory: tuple[()]) -> None:
    move_towards(q, step.state, step.action, sarsa_target(q, step, gamma), lr)


class SARSA(TabularLearner[LearnerConfig]):
    name = "sarsa"
    config_class = LearnerConfig
    update = update


if __name__ == "__main__":
    main(SARSA)
