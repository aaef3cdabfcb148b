"""When, where and for how long an agent is evaluated during a run."""

import math
from typing import Any

from agents.core.config import AgentConfig
from agents.core.evaluation import Act, Evaluation, episode_cap, evaluate
from envs.batch import BatchEnv
from envs.task import Task
from runkit.errors import UserError
from runkit.logs import Row

EVALUATIONS, EVALUATIONS_TO_STOP_EARLY = 20, 50  # in a run
# Episodes in an evaluation, unless the user says. A twin is fast, and always gets the most.
FEWEST_EPISODES, USUAL_EPISODES, MOST_EPISODES = 8, 20, 100
WIDEST_TWIN, SHORT_EPISODE = 1000, 1000


class Examiner:
    def __init__(self, task: Task, config: AgentConfig, source: Any, cheap: bool = False) -> None:
        """`source` is a second environment to evaluate on, or None for more of the task's own.

        It is preprocessed as the task is, unless it is a `Task` already.
        A `cheap` policy, such as a table, gets more episodes where they cost little.
        """
        if source is None or isinstance(source, Task):
            self.task = source or task
        else:
            self.task = Task(source, native=config.native, preprocessing=task.preprocessing)
        self.task.check_fits(task.observations, task.actions)
        self.borrows = task.live_envs is not None and (source is None or source is task.source)  # the training ones
        self.config, self.cheap, self.cap = config, cheap, episode_cap(self.task, config.eval_max_steps)
        self.episodes = config.eval_episodes or self._usual_episodes()
        self.thrifty = config.eval_every is None and not self.task.native
        self.conditions = f"{self.task.name} {self.task.kwargs}: {self.episodes} episodes of up to {self.cap} steps"
        self._envs: BatchEnv | None = None
        if self.borrows and (config.eval_every or config.stop_at is not None or config.render):
            raise UserError(
                "Evaluating during training needs environments of its own, and a ready-made one cannot be copied. "
                "Pass its id, its class or a function that makes one, or pass a second one as eval_env."
            )
        if config.eval_every == 0 and config.stop_at is not None:
            raise UserError("--stop-at is checked at each evaluation, so it cannot go with --eval-every 0.")

    def interval(self, config: AgentConfig) -> int:
        """Steps between evaluations, for a budget that may have grown; 0 for none."""
        if config.eval_every is not None or self.borrows:
            return config.eval_every or 0
        return math.ceil(config.steps / (EVALUATIONS if config.stop_at is None else EVALUATIONS_TO_STOP_EARLY))

    def final_episodes(self, training: Row) -> int:
        """A Python environment may be slow, so its final score takes about as many steps as training did, at most."""
        if self.config.eval_episodes or self.task.native:
            return self.episodes
        affordable = int(training["steps"] / training.get("rollout/ep_len_mean", self.cap))
        return min(max(affordable, self.episodes if self.cheap else FEWEST_EPISODES), MOST_EPISODES)

    def score(self, act: Act, episodes: int, seed: int) -> Evaluation:
        if self._envs is None:
            count = self.task.live_envs or min(self.episodes, WIDEST_TWIN if self.task.native else self.config.num_envs)
            self._envs = self.task.batch(count, 0 if self.task.live_envs else self.config.workers)
        return evaluate(act, self._envs, episodes, seed, self.cap)

    def close(self) -> None:
        if self._envs is not None:
            self._envs.close()

    def _usual_episodes(self) -> int:
        if self.task.native:
            return WIDEST_TWIN if self.cheap and self.task.table else MOST_EPISODES
        return MOST_EPISODES if self.cheap and self.cap <= SHORT_EPISODE else USUAL_EPISODES
