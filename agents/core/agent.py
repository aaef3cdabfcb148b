"""What surrounds every algorithm: its settings, its environments, `learn`, `save` and `predict`."""

import copy
from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from agents.core.acting import BasePolicy
from agents.core.catalogue import title_of
from agents.core.config import AgentConfig
from agents.core.evaluation import Act, Evaluation
from agents.core.examiner import Examiner
from agents.core.resolving import for_new_run, for_resumed_run, over_file
from envs.task import Task
from runkit import runs
from runkit.errors import UserError
from runkit.keeper import PLACES, Keeper, places_in
from runkit.logs import Row
from runkit.loop import Plan, Score, Trainer
from runkit.settings import build
from runkit.storage import State, restore_states, states_of

if TYPE_CHECKING:
    from runkit.hardware import Hardware


class Agent[Config: AgentConfig](ABC):
    """An algorithm fills in the abstract methods, which make it a `runkit.loop.Learner`."""

    name: ClassVar[str]
    config_class: type[Config]
    # The attributes that a checkpoint holds beside the policy: arrays, JSON values, or parts with a `state_dict`.
    saved: ClassVar[tuple[str, ...]] = ()
    policy: BasePolicy  # the one being trained
    hardware: Hardware | None = None  # of an agent that uses torch
    threads = 1  # of one that does not
    unit: ClassVar[str] = "steps"  # what the budget counts
    cheap_to_evaluate: ClassVar[bool] = False  # so it gets more episodes, where those are short

    def __init__(self, env: Any = None, *, eval_env: Any = None, **settings: Any) -> None:
        """`env` is an id, an Env, its class, a factory or a VectorEnv. The settings are the command's flags.

        A deep agent's `encoder` may be a torch module, which is copied.
        Evaluation makes environments of its own, from `eval_env` if that is given.
        """
        settings = over_file(settings)
        if env is None:
            env = settings.get("env")
        given = {name: value for name, value in settings.items() if name not in ("env", *PLACES)}
        self.own_encoder = None if isinstance(given.get("encoder", ""), str | Path) else given.pop("encoder")
        given |= {} if self.own_encoder is None else {"encoder": "own"}
        resume, self.folder = places_in(settings)
        self.steps, self.trainer = 0, Trainer(self)
        self.keeper = Keeper(self.name, self.trainer)
        if resume:
            self.task, self.config = for_resumed_run(type(self), resume, env, given)
        else:
            self.task, self.config = for_new_run(type(self), env, given)
            if self.folder:
                runs.check_free(self.folder)
        self._examiner = Examiner(self.task, self.config, eval_env, self.cheap_to_evaluate)
        self.envs = self.task.batch(self.config.num_envs, self.config.workers)
        self.build()
        self.best = copy.deepcopy(self.policy)  # after `learn`, the policy that is scored, saved and asked to predict
        self._greedy = self.best.player(self.hardware)
        if resume:
            self._restore(resume, given)

    @classmethod
    @abstractmethod
    def defaults(cls, task: Task, preset: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        """The settings that suit the task, which those `given` will override."""

    @abstractmethod
    def build(self) -> None:
        """Make `policy` and the algorithm's own parts."""

    @abstractmethod
    def step(self, progress: float) -> None: ...

    @abstractmethod
    def restart(self) -> None:
        """Start new episodes in `envs`, which something else has stepped."""

    @abstractmethod
    def metrics(self) -> Row: ...

    def learn(self, steps: int | None = None, *, verbose: bool = False) -> Self:
        """Train to the end of the budget, or for `steps` more steps, over which the schedules then run afresh.

        With `out` set, the run is saved as it goes.
        """
        if steps is not None:
            self._extend(self.steps + build(self.config_class, {"steps": steps}).steps)
            self.trainer.scheduled_from = self.steps
        with ExitStack() as stack:
            if self.hardware:
                stack.enter_context(self.hardware.active())
            if self.folder:
                stack.enter_context(self.keeper.writing(self.folder, self.config))
            show = None
            if self.config.render:
                from agents.viewer.preview import preview

                show = stack.enter_context(preview(self.task, self.best, self.folder))
            try:
                self.trainer.run(self._plan(), self.folder, verbose, show)
            finally:
                self.best.restore(self.trainer.kept())
                if self.folder and self.summary.get("steps") == self.steps:  # so this is the policy that was saved
                    self.illustrate(self.folder)
        return self

    def save(self, folder: str | Path) -> Path:
        """Write a whole run folder, which can be loaded, watched and resumed. Another run is never overwritten."""
        folder = self.keeper.save(Path(folder).expanduser(), self.config, self._plan())
        self.illustrate(folder)
        return folder

    def illustrate(self, folder: Path) -> None:
        """Add pictures of `best` to its run folder."""

    def remarks(self) -> list[str]:
        """Lines for the command to print after the score."""
        return []

    def predict(self, *args: Any, **kwargs: Any) -> tuple[np.ndarray, Any]:
        """The `predict` of the policy that `save` writes."""
        return self.best.predict(*args, **kwargs)

    @property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        return self.trainer.summary

    def close(self) -> None:
        """Close the environments that the agent made, and their workers."""
        self.envs.close()
        self._examiner.close()

    def snapshot(self) -> State:
        return self.policy.snapshot()

    def state_dict(self) -> State:
        return {"steps": self.steps, "policy": self.snapshot()} | states_of(self, self.saved)

    def load_state_dict(self, state: State) -> None:
        self.steps = state["steps"]
        self.policy.restore(state["policy"])
        restore_states(self, self.saved, state)

    def score(self, snapshot: State, seed: int, final: bool) -> Score:
        return self.sample(snapshot, seed, final)

    def sample(self, snapshot: State, seed: int, final: bool, act: Act | None = None) -> Evaluation:
        """Play evaluation episodes, with the snapshot's greedy policy unless another way to `act` is given."""
        examiner = self._examiner
        self.best.restore(snapshot)
        episodes = examiner.final_episodes(self.trainer.history[-1]) if final else examiner.episodes
        try:
            return examiner.score(act or self._greedy, episodes, seed)
        finally:
            if examiner.borrows:
                self.restart()

    def _restore(self, folder: Path, given: dict[str, Any]) -> None:
        with self.keeper.restoring(folder):
            self.best.restore(self.trainer.kept())
        new_budget = self.config.steps != runs.read_config(folder)["settings"].get("steps")
        if new_budget and self.config.steps < self.steps:
            raise UserError(f"The run has already taken {self.steps:,} steps. --steps is the total, so give more.")
        if "steps" in given and "stop_at" not in given:
            self._extend(self.config.steps)

    def _extend(self, budget: int) -> None:
        """A target that has been reached would end the longer run at once."""
        stop_at = None if self.trainer.reached(self.config.stop_at) else self.config.stop_at
        self.config = replace(self.config, steps=budget, stop_at=stop_at)

    def _plan(self) -> Plan:
        config, examiner = self.config, self._examiner
        return Plan(
            title=f"{title_of(self.name, vars(config))} on {self.task.name}",
            seed=config.seed,
            steps=config.steps,
            eval_every=examiner.interval(config),
            checkpoint_every=config.checkpoint_every,
            stop_at=config.stop_at,
            thrifty=examiner.thrifty,
            conditions=examiner.conditions,
            unit=self.unit,
        )
