"""What surrounds every algorithm: its settings, its environments, `learn`, `save` and `predict`."""

import copy
import math
from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from agents.core.config import AgentConfig, preset, resumed_settings
from agents.core.evaluation import Act, Evaluation, episode_cap, evaluate
from agents.core.loading import load_task
from envs.batch import BatchEnv
from envs.task import Task
from runkit import runs
from runkit.errors import UserError
from runkit.logs import Row
from runkit.loop import Plan, Trainer
from runkit.settings import build, read_settings
from runkit.storage import State, read_state

if TYPE_CHECKING:
    from agents.core.policy import Policy
    from runkit.hardware import Hardware

Config = TypeVar("Config", bound=AgentConfig)

EVALUATIONS, EVALUATIONS_TO_STOP_EARLY = 20, 50  # in a run
FEWEST_EPISODES, MOST_EPISODES = 20, 100  # in an evaluation, unless the user says


class Agent(ABC, Generic[Config]):
    """An algorithm fills in the abstract methods, which make it a `runkit.loop.Learner`."""

    name: ClassVar[str]
    config_class: type[Config]
    policy: "Policy"  # the one being trained
    hardware: "Hardware"

    def __init__(self, env: Any = None, *, eval_env: Any = None, **settings: Any) -> None:
        """`env` is an id, an Env, its class, a factory or a VectorEnv. The settings are the command's flags.

        Evaluation makes environments of its own, from `eval_env` if that is given.
        """
        settings = (read_settings(settings["config"]) if settings.get("config") else {}) | settings
        if env is None:
            env = settings.get("env")
        given = {name: value for name, value in settings.items() if name not in ("env", "config", "resume", "out")}
        resume, out = settings.get("resume"), settings.get("out")
        self.folder = Path(resume or out or "").expanduser() if resume or out else None
        self.steps = 0
        self.trainer = Trainer(self)
        if resume and self.folder:
            if out and Path(out).resolve() != self.folder.resolve():
                raise UserError("A resumed run stays in its folder. Leave out --out, or copy the folder first.")
            self.task, self.config = self._stored(self.folder, env, given)
        else:
            if self.folder:
                runs.check_free(self.folder)
            self.task, self.config = self._fresh(env, given)
        self._eval_task = self.task if eval_env is None else Task(eval_env, native=self.config.native)
        self._shares_envs = eval_env is None and self.task.live_envs is not None
        self._own_folders = {self.folder.resolve()} if resume and self.folder else set()
        self._plan()
        self._open = ExitStack()
        self.envs = self._batch(self.task, self.config.num_envs)
        self.build()
        self.best = copy.deepcopy(self.policy)  # after `learn`, the policy that is scored, saved and asked to predict
        if resume and self.folder:
            self._restore(self.folder, given)

    @classmethod
    @abstractmethod
    def defaults(cls, task: Task, preset: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        """The settings that suit the task, which those `given` will override."""

    @abstractmethod
    def build(self) -> None:
        """Make `policy`, `hardware` and the algorithm's own parts."""

    @abstractmethod
    def step(self, progress: float) -> None: ...

    @abstractmethod
    def restart(self) -> None:
        """Start new episodes in `envs`, which something else has stepped."""

    @abstractmethod
    def metrics(self) -> Row: ...

    @abstractmethod
    def state_dict(self) -> State: ...

    @abstractmethod
    def load_state_dict(self, state: State) -> None: ...

    def learn(self, steps: int | None = None, *, verbose: bool = False) -> Self:
        """Train for `steps` more steps, or to the end of the budget. With `out` set, the run is saved as it goes."""
        if steps is not None:
            self._extend(self.steps + build(self.config_class, {"steps": steps}).steps)
        if self._shares_envs and self.steps:
            self.restart()
        with ExitStack() as stack:
            stack.enter_context(self.hardware.active())
            if self.folder:
                stack.enter_context(runs.locked(self.folder))
                self._claim(self.folder)
            show = None
            if self.config.render:
                from agents.viewer.preview import preview

                show = stack.enter_context(preview(self.task, self.best, self.folder))
            try:
                self.trainer.run(self._plan(), self.folder, verbose, show)
            finally:
                self.best.restore(self.trainer.kept())
        return self

    def save(self, folder: str | Path) -> Path:
        """Write a whole run folder, which can be loaded, watched and resumed. Another run is never overwritten."""
        folder = Path(folder).expanduser()
        try:
            with runs.locked(folder):
                self._claim(folder)
                self.trainer.export(self._plan(), folder)
        except runs.FolderTaken as error:
            spare = self.save(runs.unused_folder(folder.resolve()))
            raise UserError(f"{error} So that it is not lost, this run was saved to {spare} instead.") from None
        return folder

    def predict(self, *args: Any, **kwargs: Any) -> tuple[np.ndarray, Any]:
        """`Policy.predict`, of the policy that `save` writes."""
        return self.best.predict(*args, **kwargs)

    @property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        return self.trainer.summary

    def close(self) -> None:
        """Close the environments that the agent made, and their workers."""
        self._open.close()

    def snapshot(self) -> State:
        return self.policy.snapshot()

    def score(self, snapshot: State, seed: int, final: bool) -> Evaluation:
        self.best.restore(snapshot)
        cap = episode_cap(self._eval_task, self.config.eval_max_steps)
        return evaluate(self._greedy, self._eval_envs, self._eval_episodes(final), seed, cap)

    @cached_property
    def _greedy(self) -> Act:
        return self.best.player(self.hardware)

    def _eval_episodes(self, final: bool) -> int:
        if self.config.eval_episodes or self._eval_task.native:
            return self.config.eval_episodes or MOST_EPISODES
        # A Python environment may be slow, so the final score takes about as many steps as training did, at most.
        length = self.trainer.history[-1].get("rollout/ep_len_mean") if final and self.trainer.history else None
        return min(max(int(self.steps / length), FEWEST_EPISODES), MOST_EPISODES) if length else FEWEST_EPISODES

    @cached_property
    def _eval_envs(self) -> BatchEnv:
        task = self._eval_task
        if self._shares_envs:
            return self.envs
        widest = 1000 if task.native else self.config.num_envs
        return self._batch(task, task.live_envs or min(self._eval_episodes(final=False), widest))

    def _batch(self, task: Task, count: int) -> BatchEnv:
        envs = task.batch(count, self.config.workers)
        self._open.callback(envs.close)
        return envs

    def _fresh(self, env: Any, given: dict[str, Any]) -> tuple[Task, Config]:
        asked = build(self.config_class, given)
        if env is None:
            raise UserError("Name an environment, as in --env CartPole-v1. `python -m envs` lists them.")
        task = Task(env, asked.env_kwargs, native=asked.native)
        given = ({"num_envs": task.live_envs} if task.live_envs else {}) | {
            name: getattr(asked, name) for name in given
        }
        stored_env = {"env": task.entry, "env_kwargs": task.kwargs, "native": task.native}
        return task, build(self.config_class, self.defaults(task, preset(self.name, task), given) | given | stored_env)

    def _stored(self, folder: Path, env: Any, given: dict[str, Any]) -> tuple[Task, Config]:
        document = runs.read_config(folder)
        if document["command"] != self.name:
            raise UserError(f"{folder} is a run of {document['command']}, not of {self.name}.")
        stored = document["settings"]
        if stored.get("env") and isinstance(env, str):
            given = given | {"env": env}
        kwargs = None if stored.get("env") else given.pop("env_kwargs", None)
        config = build(self.config_class, resumed_settings(self.config_class, stored, given))
        return load_task(folder, env, kwargs, config.native), config

    def _restore(self, folder: Path, given: dict[str, Any]) -> None:
        state = read_state(folder / runs.CHECKPOINT)
        try:
            self.trainer.load_state_dict(state)
            self.best.restore(self.trainer.kept())
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise UserError(f"{folder / runs.CHECKPOINT} does not fit the run's settings and task: {error!r}") from None
        if (
            "steps" in given
            and self.config.steps < self.steps
            and self.config.steps != runs.read_config(folder)["settings"]["steps"]
        ):
            raise UserError(f"The run has already taken {self.steps:,} steps. --steps is the total, so give more.")
        if "steps" in given and "stop_at" not in given:
            self._extend(self.config.steps)

    def _extend(self, budget: int) -> None:
        """A target that has been reached would end the longer run at once."""
        stop_at = None if self.trainer.reached(self.config.stop_at) else self.config.stop_at
        self.config = replace(self.config, steps=budget, stop_at=stop_at)

    def _claim(self, folder: Path) -> None:
        if folder.resolve() not in self._own_folders:
            runs.check_free(folder)
            self.trainer.write_checkpoint(folder)  # first, so that every run with a config can be resumed
        self._own_folders.add(folder.resolve())
        settings = asdict(self.config)
        runs.write_config(
            folder, self.name, {k: v for k, v in settings.items() if k not in ("out", "resume", "config")}
        )

    def _plan(self) -> Plan:
        config, every = self.config, self.config.eval_every
        if self._shares_envs and (every or config.stop_at is not None or config.render):
            raise UserError(
                "Evaluating during training needs environments of its own, and a ready-made one cannot be copied. "
                "Pass its id, its class or a function that makes one, or pass a second one as eval_env."
            )
        if every == 0 and config.stop_at is not None:
            raise UserError("--stop-at is checked at each evaluation, so it cannot go with --eval-every 0.")
        if every is None:
            count = EVALUATIONS if config.stop_at is None else EVALUATIONS_TO_STOP_EARLY
            every = 0 if self._shares_envs else math.ceil(config.steps / count)
        title = f"{self.name.upper()} on {self.task.name}"
        thrifty = config.eval_every is None and not self._eval_task.native
        return Plan(title, config.seed, config.steps, every, config.checkpoint_every, config.stop_at, thrifty)
