"""Train a table with Monte Carlo control, which learns from the returns of whole episodes.

Value iteration works out each expectation from the environment's rules. Without the rules one can still sample: play
an episode, move the value of each action taken towards the return that followed it, and act on the new values. Acting
at random now and then (epsilon-greedy) keeps every action's value up to date.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from agents.core.command import main
from agents.tabular.agent import LearnerConfig, StepSize, TabularLearner
from agents.tabular.loop import Transition, move_towards
from runkit.errors import UserError
from runkit.jit import inlined
from runkit.settings import Count

MOST_REMEMBERED = 2**26  # steps, over all environments


@dataclass(frozen=True, kw_only=True)
class MonteCarloConfig(LearnerConfig):
    lr: StepSize = 0.1  # The step size at the start. Returns are noisy, so it is small.
    horizon: Count = 1000  # A longer episode is learned from in pieces of this many steps.


@inlined
def learn_from_returns(
    q: ndarray, pairs: ndarray, rewards: ndarray, future: float, lr: float, gamma: float, first_visit: ndarray
) -> None:
    """The target is the return, G_t = r_t + gamma G_{t+1}, which is summed from the episode's end.

    Only a pair's first visit counts. Later ones share most of its luck, and a long loop would drown other episodes.
    """
    backwards = range(len(rewards) - 1, -1, -1)
    for t in backwards:
        first_visit[pairs[t, 0], pairs[t, 1]] = t
    for t in backwards:
        state, action, future = pairs[t, 0], pairs[t, 1], rewards[t] + gamma * future
        if first_visit[state, action] == t:
            move_towards(q, state, action, future, lr)


@inlined
def update(q: ndarray, step: Transition, lr: float, gamma: float, memory: tuple[ndarray, ...]) -> None:
    """Note the step, and learn once its episode is over. If it was only cut short, the table stands in for the rest."""
    pairs, rewards, lengths, first_visit = memory
    env, t = step.env, lengths[step.env]
    pairs[env, t, 0], pairs[env, t, 1], rewards[env, t] = step.state, step.action, step.reward
    lengths[env] += 1
    if step.terminated or step.truncated or lengths[env] == rewards.shape[1]:
        future = 0.0 if step.terminated else q[step.next_state, step.next_action]
        learn_from_returns(q, pairs[env], rewards[env, : t + 1], future, lr, gamma, first_visit)
        lengths[env] = 0


class MonteCarlo(TabularLearner[MonteCarloConfig]):
    name = "monte_carlo"
    config_class = MonteCarloConfig
    update = update

    def memory(self) -> tuple[ndarray, ...]:
        shape = self.config.num_envs, self.config.horizon
        if shape[0] * shape[1] > MOST_REMEMBERED:
            raise UserError(f"--num-envs times --horizon may be at most {MOST_REMEMBERED:,}.")
        pairs, rewards, lengths = np.zeros((*shape, 2), np.int32), np.zeros(shape), np.zeros(shape[0], np.int64)
        return pairs, rewards, lengths, np.zeros(self.policy.q.shape, np.int32)


if __name__ == "__main__":
    main(MonteCarlo)
