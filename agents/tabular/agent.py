"""What surrounds a table: the settings and evaluation of every tabular agent, and the schedules of those that learn."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import Meta

from agents.core.agent import Agent
from agents.core.config import AgentConfig
from agents.core.resolving import presets_of
from agents.tabular.clusters import MOST_CLUSTERS, SAMPLED_PER_CLUSTER, Clusters, first_clusters, fit_clusters
from agents.tabular.exact import expectation
from agents.tabular.loop import TabularLoop, Update
from agents.tabular.policy import TablePolicy
from agents.tabular.states import LARGEST_TABLE, Bins, check_spaces, choose_bins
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
REFITTING_SHARE = 0.5  # of the budget. The states then stand still, so that their values can settle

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
    states: Literal["bins", "kmeans"] = "bins"  # A state is a cell of a grid, or the nearest centre of k-means.
    clusters: Annotated[int, Meta(ge=1, le=MOST_CLUSTERS)] = 512  # With --states kmeans: how many centres.
    # With --states kmeans: how often they are fitted again, to what the agent then meets.
    refits: Annotated[int, Meta(ge=0, le=40)] = 10

    @classmethod
    def resolve(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"states": "kmeans"} | given if given.keys() & {"clusters", "refits"} else given


def gamma_for(task: Task) -> dict[str, float]:
    """On a long task, a reward thousands of steps away would be discounted to less than a rounding error."""
    return {"gamma": max(AgentConfig.gamma, 1 - 10 / (task.max_episode_steps or 1))}


class TabularAgent[Config: AgentConfig](Agent[Config]):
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


class TabularLearner[Config: LearnerConfig](TabularAgent[Config]):
    """A subclass names its `update`, a kernel that learns from one transition."""

    update: ClassVar[Update]
    saved = ("loop", "epsilon")

    @classmethod
    def defaults(cls, task: Task, preset: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        check_spaces(task)
        if given.get("states") == "kmeans":
            preset = {name: value for name, value in preset.items() if name not in ("bins", "ranges")}
            preset |= presets_of(cls.name).get(f"{task.preset_name} kmeans", {})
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
        self.policy = TablePolicy(task.observations, task.actions, self._partition(), config.epsilon_end)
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
        if config.states == "kmeans" and config.refits and progress < REFITTING_SHARE:
            start = self.trainer.scheduled_from
            every = math.ceil((config.steps - start) * REFITTING_SHARE / config.refits)
            left = every - (self.steps - start) % every  # the end of each period gives the sample
            if left <= min(math.ceil(every / 2), 2 * max(longest, SAMPLED_PER_CLUSTER * config.clusters)):
                return self._refit(left)
        return self._play(math.ceil(steps / config.num_envs))

    def restart(self) -> None:
        self.loop.restart(self.epsilon)

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        if not state["loop"]["envs"]:
            self.restart()

    def metrics(self) -> Row:
        return self.loop.episodes.metrics() | {"rollout/exploration_rate": self.epsilon, "train/learning_rate": self.lr}

    def _play(self, length: int) -> None:
        self.steps += self.loop.play(length, self.epsilon, self.lr, self.config.gamma)

    def _partition(self) -> Bins | Clusters:
        config, name, seed = self.config, self.task.name, derive_seed(self.config.seed, "ranges")
        if config.states == "bins":
            if (config.clusters, config.refits) != (LearnerConfig.clusters, LearnerConfig.refits):
                raise UserError("--clusters and --refits go with --states kmeans.")
            return choose_bins(name, self.envs, config.bins, config.ranges, seed)
        if config.bins or config.ranges:
            raise UserError("--bins and --ranges describe a grid, and k-means has none. Give --clusters.")
        return first_clusters(name, self.envs, config.clusters, seed)

    def _refit(self, steps: int) -> None:
        """Learn for `steps`, and move the centres to where they led. Random play may miss the states that matter."""
        config, old = self.config, self.policy.partition
        assert isinstance(old, Clusters)
        length, seen = math.ceil(steps / config.num_envs), [old.centres]  # so no region is forgotten outright
        looks = min(math.ceil(SAMPLED_PER_CLUSTER * old.states / config.num_envs), length)
        for look in range(looks):
            self._play((length + look) // looks)
            seen.append(self.loop.observed())
        seed = derive_seed(config.seed, "clusters", self.steps)
        self.policy.move_to(fit_clusters(np.concatenate(seen), old.states, seed))
        self.restart()  # the episodes under way are noted in the old states
