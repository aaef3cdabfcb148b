"""What planning needs beside its equations: the rules as matrices, and tests for convergence."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from agents.core.config import AgentConfig
from agents.tabular.agent import TabularAgent, gamma_for
from agents.tabular.policy import TablePolicy
from agents.tabular.states import choose_bins
from envs.claimed_tables import table_to_plan_on
from envs.tables import BadTable, TransitionTable
from envs.task import Task
from runkit.errors import UserError
from runkit.loop import Plan

ENDLESS = 1e7  # a value of this many times the largest reward is a sum that never ends


class Model(NamedTuple):
    rewards: np.ndarray  # R[s, a], as expected; -inf where the action is illegal
    transitions: sparse.csr_array  # P[s * actions + a, s']. Endings are left out, since nothing follows them.

    @classmethod
    def of(cls, table: TransitionTable) -> Model:
        pair, legal = table.pair, table.legal
        rewards = np.bincount(pair, table.probability * table.reward, legal.size).reshape(legal.shape)
        rewards[~legal & legal.any(1, keepdims=True)] = -np.inf
        # Rounding could leave a sum just over 1, and undiscounted values would then grow for ever.
        chances = table.probability / np.bincount(pair, table.probability)[pair] * ~table.terminal
        return cls(rewards, sparse.csr_array((chances, (pair, table.successor)), (legal.size, len(legal))))


def has_settled(before: np.ndarray, after: np.ndarray, tolerance: float) -> bool:
    """A faraway reward may be tiny when it reaches a state, but that state's policy hangs on it."""
    spreading = np.count_nonzero(after) > np.count_nonzero(before)
    return bool(not spreading and np.abs(after - before).max() <= tolerance * np.abs(after).max())


def check_bounded(name: str, model: Model, improve: Callable[[np.ndarray], np.ndarray]) -> None:
    """Refuse gamma 1 where the best return is infinite. `improve` is a round of policy iteration."""
    values = np.zeros(len(model.rewards))
    for _ in range(len(values) + 100):
        before, values = values, improve(values)
        if has_settled(before, values, 1e-6):
            break
    if np.abs(values).max() > ENDLESS * np.abs(model.rewards[np.isfinite(model.rewards)]).max():
        raise UserError(
            f"With --gamma 1 the values of {name} do not converge: from some state, rewards or costs go on for ever. "
            "Give a gamma below 1."
        )


class Planner[Config: AgentConfig](TabularAgent[Config]):
    unit = "sweeps"
    converged: bool

    @classmethod
    def defaults(cls, task: Task, preset: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        return gamma_for(task) | preset

    def read_model(self) -> Model:
        """Also makes the policy."""
        self.check_hardware()
        task = self.task
        try:
            table = table_to_plan_on(task)
        except BadTable as error:
            learner = "q_learning" if task.actions.sizes else "ppo"
            raise UserError(f"{error} To learn from experience instead, use agents.{learner}.") from None
        self.policy = TablePolicy(task.observations, task.actions, choose_bins(task.name, self.envs), epsilon=0.0)
        self._rows = self.policy.states(table.observations)
        return Model.of(table)

    def adopt(self, q: np.ndarray) -> None:
        """Make these action values the policy's. An illegal action gets a value below all others."""
        legal = q != -np.inf
        self.policy.q[self._rows] = np.where(legal, q, q[legal].min() - abs(q[legal].min()) - 1)

    def restart(self) -> None:
        """No episodes are under way."""

    def _plan(self) -> Plan:
        """The budget says nothing of how long planning takes, so every iteration is evaluated, or only the last."""
        plan, wanted = super()._plan(), self.exact_table() is not None or self.config.stop_at is not None
        if self.config.eval_every is not None or self._examiner.borrows:
            return plan
        return replace(plan, eval_every=1 if wanted else plan.steps, thrifty=False)
