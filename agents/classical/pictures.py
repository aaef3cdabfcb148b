"""What a student has learned, where that can be read: a tree's rules, a forest's importances, or weights."""

import re
from contextlib import closing
from pathlib import Path

from agents.classical.models import Models, is_constant
from envs.action_names import action_names
from envs.task import Task
from runkit.errors import UserError
from runkit.storage import write_atomically
from supervised.classical.model import TableModel

MOST_DRAWN = 32  # of an action's choices or dimensions
RULES, DRAWN = "rules.txt", re.compile(r"rules\.txt|(tree|importances|weights)\.png|action\d+")
UNDER_A_MASK = "# Where the action mask forbids a prediction, the student takes its leaf's commonest legal action."


def names_of_actions(task: Task) -> list[str]:
    try:
        with closing(task.single()) as env:
            return action_names(env, task.actions)
    except UserError:  # a ready-made vector environment has no single one to ask
        sizes, low = task.actions.sizes, task.actions.low
        if len(sizes) == 1:
            return [f"action {low[0] + option}" for option in range(sizes[0])]
        return [f"action[{i}]" for i in range(task.actions.width)]


def erase_student(folder: Path) -> None:
    """Remove what `draw_student` wrote, and nothing else."""
    for path in [path for path in folder.iterdir() if DRAWN.fullmatch(path.name)]:
        if not path.is_dir():
            path.unlink()
        elif not path.is_symlink():
            erase_student(path)
            if not any(path.iterdir()):
                path.rmdir()


def draw_student(folder: Path, models: Models, task: Task, masked: bool) -> None:
    """Where an action is several numbers, each has a model, and a subfolder."""
    from supervised.classical.fitting.pictures import draw_insides  # matplotlib is slow to import

    erase_student(folder)
    layout, names = task.actions, names_of_actions(task)
    for i, estimator in enumerate(models.estimators[:MOST_DRAWN]):
        if is_constant(estimator) or models.encoder is None:
            continue
        if len(layout.sizes) == 1:
            target, classes = task.name, names
        else:
            target = names[i]
            classes = [str(layout.low[i] + option) for option in range(layout.sizes[i])] if layout.sizes else []
        place = folder if layout.width == 1 else folder / f"action{i}"
        place.mkdir(exist_ok=True)
        draw_insides(place, TableModel(models.name, models.encoder, estimator, target, classes or None))
        if masked and (rules := place / RULES).exists():
            write_atomically(rules, f"{rules.read_text(encoding='utf-8')}\n{UNDER_A_MASK}")
        if not any(place.iterdir()):
            place.rmdir()
