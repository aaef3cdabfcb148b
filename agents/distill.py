"""Turn a trained agent into a classical model, such as a tree that can be read as rules.

A student that only copies its teacher's episodes soon errs its way into states that they never showed. So in DAgger the
student plays, the teacher says what it would have done at each step, and the student is fitted again to all the advice
so far (Ross, Gordon and Bagnell, 2011). Of those students, the one that scores best is kept.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import tyro
from numpy import ndarray

from agents.classical.agent import SLOW, ClassicalAgent, ClassicalConfig, check_suits
from agents.classical.agreement import Comparison, Shadow
from agents.classical.models import TREES
from agents.classical.pictures import DRAWN, RULES, draw_student, erase_student
from agents.classical.policies import StudentPolicy
from agents.classical.teacher import Teacher, open_teacher
from agents.core.command import main
from agents.core.resolving import over_file
from agents.tabular.states import as_numbers
from envs.task import Task
from runkit.logs import Row
from runkit.loop import Score
from runkit.settings import Count, Fraction, Natural
from runkit.storage import State

READABLE_DEPTH, LONGEST_PRINTED = 4, 50
USUAL_SETTINGS: dict[str, dict[str, Any]] = {
    "forest": {"n_estimators": 20, "min_samples_leaf": 3},
    "qda": {"reg_param": 1e-3},
    "mlp": {"max_iter": 30},
}


@dataclass(frozen=True, kw_only=True)
class DistillConfig(ClassicalConfig):
    # The run folder of the trained agent. Its environment and preprocessing are the defaults.
    teacher: Annotated[str | None, tyro.conf.Positional, tyro.conf.arg(metavar="[RUN]")] = None
    model: str = "tree"  # A classifier of `python -m supervised.classical`, or for continuous actions a regressor.
    max_depth: Natural | None = None  # Of a tree, or of each tree of a forest; 0: no limit. Default: 4 for one tree.
    steps: Count = 100_000  # The budget in environment steps. Every one is kept.
    gamma: Fraction = 0.99  # Plays no part: a student learns actions, and no values.


class Distill(ClassicalAgent[DistillConfig]):
    name = "distill"
    config_class = DistillConfig
    saved = (*ClassicalAgent.saved, "teacher")
    policy: StudentPolicy
    best: StudentPolicy

    def __init__(self, teacher: Any = None, *, env: Any = None, **settings: Any) -> None:
        """`teacher` is a run folder, an agent, or a policy from `agents.load`, which needs an `env` beside it."""
        settings = over_file(settings | ({} if env is None else {"env": env})) | {"config": None}
        teacher = settings.pop("teacher", None) if teacher is None else teacher
        policy, settings = open_teacher(teacher, settings)
        self.teacher = Teacher(policy)
        super().__init__(**settings)

    def build(self) -> None:
        config, task = self.config, self.task
        if self.teacher.policy is not None:
            task.check_fits(self.teacher.policy.observations, self.teacher.policy.actions)
        blank = self.prepare(bool(task.actions.sizes), task.actions.width, USUAL_SETTINGS.get(config.model, {}))
        self.policy = StudentPolicy(task.observations, task.actions, blank)
        self.measure = "agreement" if task.actions.sizes else "action_gap"

    def step(self, progress: float) -> None:
        play, batch, before = self.play, self.batch, self.steps
        if self.folder:  # a run that goes on and then fails must not leave an earlier student's rules beside its policy
            erase_student(self.folder)
        for _ in self.rollout():
            inputs = play.inputs
            advice = self.teacher.advise(inputs, play.first)
            actions = self.policy.choose(inputs, None) if before else advice  # the teacher plays the first round
            real = play.step(actions).real
            obs, mask, _ = self.policy.split(inputs)
            batch.add(real, obs=as_numbers(obs), advice=advice, free=self.free_choices(mask))
            self.steps += int(real.sum())
        if not before:  # the training returns are the student's alone
            play.episodes.count = 0
            play.restart()

        models = self.policy.models.encoding(batch["obs"])
        obs = models.matrix(batch["obs"])
        # A forced move says nothing of what the teacher prefers, and would use up a small tree's questions.
        telling = [np.flatnonzero(free | ~free.any()) for free in batch["free"].T]
        self.policy.models = self.fit(models, ((obs[rows], batch["advice"][rows, i]) for i, rows in enumerate(telling)))

    def free_choices(self, mask: ndarray | None) -> ndarray:
        """For each of an action's numbers, whether more than one value is legal."""
        layout = self.task.actions
        if mask is None:
            return np.ones((self.config.num_envs, layout.width), bool)
        return np.add.reduceat(mask.astype(int), np.cumsum((0, *layout.sizes[:-1])), 1) > 1

    @classmethod
    def defaults(cls, task: Task, preset: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        model, discrete = given.get("model", DistillConfig.model), bool(task.actions.sizes)
        check_suits(task, model, discrete, f"The actions of {task.name} are {'discrete' if discrete else 'continuous'}")
        chosen = {"steps": DistillConfig.steps // (5 if model in SLOW else 1)}
        if model in TREES and "max_depth" not in given.get("model_kwargs", {}):
            chosen["max_depth"] = READABLE_DEPTH
        return chosen | preset

    def metrics(self) -> Row:
        return self.play.episodes.metrics()

    def score(self, snapshot: State, seed: int, final: bool) -> Score:
        """At the end, the teacher looks over the student's shoulder, and then plays from the same starts."""
        if not final:
            return self.sample(snapshot, seed, final)
        shadow = Shadow(self._greedy, Teacher(self.teacher.policy))
        student = self.sample(snapshot, seed, final, shadow.act)
        teacher = self.sample(snapshot, seed, final, Teacher(self.teacher.policy).act)
        return Comparison(student, teacher, {self.measure: shadow.mean(student.lengths)})

    def illustrate(self, folder: Path) -> None:
        draw_student(folder, self.best.models, self.task, masked=self.policy.split(self.play.inputs)[1] is not None)

    def remarks(self) -> list[str]:
        summary, folder = self.summary, self.folder
        assert folder and self.teacher.policy
        close = f"The student takes the teacher's action at {summary.get('agreement', 0):.1%} of its steps."
        if self.measure == "action_gap":
            close = f"The student's actions are {summary['action_gap']:.3g} from the teacher's, on average."
        lines = [
            f"Teacher: {summary['teacher_mean']:.5g} +/- {summary['teacher_std']:.3g} from the same starts.",
            close,
        ]
        if self.teacher.policy.state_size:
            lines.append("The teacher has a memory, and the student sees only the present observation.")
        rules = (folder / RULES).read_text(encoding="utf-8").splitlines() if (folder / RULES).exists() else []
        if 0 < len(rules) <= LONGEST_PRINTED:
            lines += ["", *rules, ""]
        drawn = sorted(path.name for path in folder.iterdir() if DRAWN.fullmatch(path.name))
        return lines + [f"What it has learned is in {', '.join(drawn)}."] * bool(drawn)


if __name__ == "__main__":
    main(Distill, positional="teacher")
