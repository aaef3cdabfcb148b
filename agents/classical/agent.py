"""What surrounds an agent that fits a classical model, again and again, to all the steps that it has taken."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from numpy import ndarray
from threadpoolctl import threadpool_limits

from agents.classical.experience import Batch, Play
from agents.classical.features import check_observations, features_of, width_of
from agents.classical.models import Models
from agents.core.agent import Agent
from agents.core.config import AgentConfig
from envs.task import Task
from runkit import memory
from runkit.errors import UserError
from runkit.jobs import cores
from runkit.seeds import derive_seed
from runkit.settings import Count, Natural
from supervised.classical.catalogue import MODELS, models_named
from supervised.tables.encoding import Matrix

ITERATIONS = 20  # by default. Each fit takes the whole batch, so more steps must not mean more fits
SLOW = "knn", "mlp"  # these get a smaller budget
COPIES = 6  # of an observation in memory, as a model is fitted


@dataclass(frozen=True, kw_only=True)
class ClassicalConfig(AgentConfig):
    model: str = "tree"  # A model of `python -m supervised.classical`.
    model_kwargs: dict[str, Any] = field(default_factory=dict)  # Its settings: '{"min_samples_leaf": 5}'.
    max_depth: Natural | None = None  # Of a tree, or of each tree of a forest; 0: no limit.
    rollout_steps: Count | None = None  # Steps in each environment in an iteration. Default: for 20 iterations.
    feature_names: tuple[str, ...] = ()  # A name for each number in an observation. Well-known tasks have their own.

    @classmethod
    def resolve(cls, given: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(given.get("model"), str):
            return given
        if len(names := models_named(given["model"])) > 1:
            raise UserError(f"An agent takes one model, and {given['model']} stands for {', '.join(names)}.")
        return given | {"model": names[0]}


class ClassicalAgent[Config: ClassicalConfig](Agent[Config]):
    saved: ClassVar[tuple[str, ...]] = ("play", "batch")

    def prepare(self, classify: bool, count: int, usual: dict[str, Any]) -> Models:
        """Start playing. Returns `count` models that know nothing yet; `usual` holds their default settings."""
        config, recipe = self.config, MODELS[models_named(self.config.model)[0]]
        if config.device not in ("auto", "cpu"):
            raise UserError("Classical models run on the CPU. Leave out --device.")
        if config.max_depth is not None and "max_depth" in config.model_kwargs:
            raise UserError("Give the depth once: as --max-depth, or in --model-kwargs.")
        depth = {} if config.max_depth is None else {"max_depth": config.max_depth or None}
        self._classify, self._settings = classify, usual | depth | config.model_kwargs
        _check_settings(recipe.make(classify, self._settings))
        memory.require(
            COPIES * 8 * width_of(self.task.observations) * config.steps, "The batch of steps", "Lower --steps."
        )
        self.threads = config.threads or (cores() if config.model == "forest" else 1)
        self.play, self.batch = Play(self.envs, derive_seed(config.seed, "play")), Batch()
        return Models(config.model, features_of(self.task, config.feature_names), None, [0.0] * count)

    def rollout(self) -> range:
        """The steps of this iteration, in each environment."""
        config = self.config
        usual = math.ceil((config.steps - self.trainer.scheduled_from) / config.num_envs / ITERATIONS)
        return range(min(config.rollout_steps or usual, math.ceil((config.steps - self.steps) / config.num_envs)))

    def fit(self, models: Models, lessons: Iterable[tuple[Matrix, ndarray]], turn: int = 0) -> Models:
        seed = derive_seed(self.config.seed, f"fit {turn}", self.steps) % 2**32
        return models.fitted(lessons, self._classify, self._settings, random_state=seed, n_jobs=self.threads)

    def learn(self, steps: int | None = None, *, verbose: bool = False) -> Self:
        with threadpool_limits(self.threads):
            return super().learn(steps, verbose=verbose)

    def restart(self) -> None:
        self.play.restart()


def check_suits(task: Task, model: str, classify: bool, reason: str) -> None:
    check_observations(task)
    if not MODELS[model].suits(classify):
        others = ", ".join(name for name, recipe in MODELS.items() if recipe.suits(classify))
        kind = "classifier" if classify else "regressor"
        raise UserError(f"{reason}, and {model} is no {kind}. Choose --model from: {others}.")


def _check_settings(estimator: Any) -> None:
    """Now, and not after the first steps."""
    for part in [step for _, step in estimator.steps] if hasattr(estimator, "steps") else [estimator]:
        try:
            if hasattr(part, "_parameter_constraints"):
                part._validate_params()
        except ValueError as error:
            raise UserError(str(error)) from None
