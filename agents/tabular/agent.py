"""What surrounds a table: the settings and evaluation of every tabular agent, and the schedules of those that learn."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, TypeVar

import numpy as np
from msgspec import Meta

from agents.core.agent import Agent
from agents.core.config import AgentConfig
from agents.tabular.exact import expectation
from agents.tabular.loop import TabularLoop, Update
from agents.tabular.policy import TablePolicy
from agents.tabular.states import LARGEST_TABLE, check_spaces, choose_bins
from envs.tables import TransitionTable
from envs.task import Task
from runkit.errors import UserError
from runkit.logs import Row
from runkit.loop import LOGGED_ROWS, Score
from runkit.schedules import Schedule, ramp, scheduled
from runkit.seeds import derive_seed
from runkit.settings import Count, Finite, Fraction
from runkit.storage import State

LONGEST_ITERATION, LONGEST_PYTHON_ITERATION = 2**17, 2**11  # steps; a signal waits for the end of one
USUAL_STEPS, STEPS_PER_VALUE, MOST_STEPS = 5_000_000, 1500, 250_000_000  # the default budget on a compiled twin
AFFORDABLE = 1e8  # operations in an exact evaluation, at worst

StepSize = Annotated[float, Meta(gt=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class LearnerConfig(AgentConfig):
    steps: Count = 500_000  # The budget in environment steps. On a compiled twin the default is 5,000,000.
    lr: StepSize = 0.2  # The step size at the start: how far a value moves to its target.
    lr_schedule: Schedule = "cosine"  # linear and cosine fall to 0 over the budget.
    epsilon_start: Fraction = 1.0  # The chance of a random action at the start.
    epsilon_end: Fraction = 0.05  # What it falls to, in a straight line.
    epsilon_fraction: Fraction = 0.8  # The share of the budget over which it falls.
    initial_value: Finite = 0.0  # Of every action. One above the true values makes the agent try everything.
    # Bins for a Box observation: one count, or one for each number. Default: about 20,000 states in all.
    bins: tuple[Annotated[int, Meta(ge=1, le=LARGEST_TABLE)], ...] = ()
    # LOW HIGH for each number in a Box. Default: its bounds, or if it has none, what random play meets.
    ranges: tuple[Finite, ...] = ()


AnyConfig = TypeVar("AnyConfig", bound=AgentConfig)
Config = TypeVar("Config", bound=LearnerConfig)


def gamma_for(task: Task) -> dict[str, float]:
    """On a long task, a reward thousands of steps away would be discounted to less than a rounding error."""
    return {"gamma": max(AgentConfig.gamma, 1 - 10 / (task.max_episode_steps or 1))}


class TabularAgent(Agent[AnyConfig]):
    policy: TablePolicy
    cheap_to_evaluate = True

    def check_hardware(self) -> None:
        if self.config.device not in ("auto", "cpu") or self.config.threads not in (None, 1):
            raise UserError("A tabular agent runs on one CPU thread. Leave out --device and --threads.")

    def exact_table(self) -> TransitionTable | None:
        """The table to evaluate on, if there is one and it is not too large."""
        table, cap = self._examiner.task.table, self._examiner.cap
        return table if table and cap * len(table.successor) / table.shape[1] <= AFFORDABLE else None

    def score(self, snapshot: State, seed: int, final: bool) -> Score:
        """Exact where that is possible: of noisy scores, the highest often belongs to a worse table."""
        if (table := self.exact_table()) is None:
            return self.sample(snapshot, seed, final)
        self.best.restore(snapshot)
        exact = expectation(table, self.best, self._examiner.cap)
        return replace(self.sample(snapshot, seed, final), exact=exact.mean) if final else exact


class TabularLearner(TabularAgent[Config]):
    """A subclass names its `update`, a kernel that learns from one transition."""

    update: ClassVar[Update]
    saved = ("loop", "epsilon")

    @classmethod
    def defaults(cls, task: Task, preset: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        check_spaces(task)
        if not task.native:
            return preset
        if not task.table:
            return {"steps": USUAL_STEPS} | preset
        steps = min(max(STEPS_PER_VALUE * math.prod(task.table.shape), USUAL_STEPS), MOST_STEPS)
        return gamma_for(task) | {"steps": steps} | preset

    def memory(self) -> tuple[np.ndarray, ...]:
        """Arrays that `update` keeps its notes in. They are zeroed when the episodes under way are dropped."""
        return ()

    def build(self) -> None:
        config, task = self.config, self.task
        self.check_hardware()
        bins = choose_bins(task.name, self.envs, config.bins, config.ranges, derive_seed(config.seed, "ranges"))
        self.policy = TablePolicy(task.observations, task.actions, bins, config.epsilon_end)
        self.policy.q[:] = config.initial_value
        self.epsilon = ramp(config.epsilon_start, config.epsilon_end, config.epsilon_fraction, 0.0)
        self.loop = TabularLoop(
            self.envs, self.policy, type(self).update, self.memory(), derive_seed(config.seed, "loop")
        )
        self.policy.tried[:] = self.loop.restart(self.epsilon).mask is None

    def step(self, progress: float) -> None:
        config = self.config
        self.epsilon = ramp(config.epsilon_start, config.epsilon_end, config.epsilon_fraction, progress)
        self.lr = scheduled(config.lr, config.lr_schedule, progress)
        longest = LONGEST_ITERATION if self.task.native else LONGEST_PYTHON_ITERATION
        steps = min((config.steps - self.trainer.scheduled_from) / LOGGED_ROWS, longest, config.steps - self.steps)
        self.steps += self.loop.play(math.ceil(steps / config.num_envs), self.epsilon, self.lr, config.gamma)

    def restart(self) -> None:
        self.loop.restart(self.epsilon)

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        if not state["loop"]["envs"]:
            self.restart()

    def metrics(self) -> Row:
        return self.loop.episodes.metrics() | {"rollout/exploration_rate": self.epsilon, "train/learning_rate": self.lr}
