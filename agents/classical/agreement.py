"""How a student measures up to its teacher."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from agents.classical.teacher import Teacher
from agents.core.evaluation import Act, Evaluation
from agents.core.inputs import Inputs
from runkit.logs import Row


def closeness(actions: ndarray, advice: ndarray) -> ndarray:
    """For each row: 1 if discrete actions are the same, or the mean distance between continuous ones."""
    return np.abs(actions - advice).mean(1) if advice.dtype.kind == "f" else (actions == advice).all(1)


class Shadow:
    """Acts as the student does in an evaluation, and notes how close that is to what the teacher would do."""

    def __init__(self, student: Act, teacher: Teacher) -> None:
        self.student, self.teacher = student, teacher
        self._rounds: list[list[ndarray]] = []  # for each round of episodes and each step

    def act(self, inputs: Inputs, fresh: bool) -> ndarray:
        actions = self.student(inputs, fresh)
        if fresh:
            self._rounds.append([])
        self._rounds[-1].append(closeness(actions, self.teacher.act(inputs, fresh)))
        return actions

    def mean(self, lengths: ndarray) -> float:
        """Over the steps of the episodes that were scored. An environment plays on after its own has ended."""
        episodes = [column for steps in self._rounds for column in np.transpose(steps)]
        return float(
            sum(steps[:length].sum() for steps, length in zip(episodes, lengths, strict=False)) / lengths.sum()
        )


@dataclass(frozen=True)
class Comparison:
    """A student's score, with its teacher's from the same starts."""

    student: Evaluation
    teacher: Evaluation
    closeness: dict[str, float]

    @property
    def mean(self) -> float:
        return self.student.mean

    @property
    def steps(self) -> int:
        return self.student.steps

    def metrics(self) -> Row:
        return self.student.metrics()

    def summary(self) -> dict[str, Any]:
        teacher = {"teacher_mean": self.teacher.mean, "teacher_std": float(self.teacher.returns.std())}
        return self.student.summary() | teacher | self.closeness
