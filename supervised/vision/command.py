"""A model of images as a command."""

import shlex
import sys
from pathlib import Path
from typing import NoReturn

from runkit import cli, runs
from supervised.job import speaking
from supervised.vision.learner import ImageLearner


def main(learner_class: type[ImageLearner]) -> NoReturn:
    cli.run(lambda: _train(learner_class))


def _train(learner_class: type[ImageLearner]) -> None:
    summary = (sys.modules[learner_class.__module__].__doc__ or "").partition("\n")[0]
    given = cli.given_flags(learner_class.model_class.config_class, f"{summary} Some defaults follow the data.")
    with speaking(True):
        learner = learner_class(**given)
        name = Path(learner.data.train.source).stem
        learner.folder = learner.folder or runs.default_folder(learner.name, name, learner.config.seed)
        _introduce(learner, learner.folder)
        with learner.keeper.advising(learner.package, learner.folder, "steps"):
            learner.learn(verbose=True)
        _report(learner, learner.folder)


def _introduce(learner: ImageLearner, folder: Path) -> None:
    data, config = learner.data, learner.config
    channels, height, width = data.train.shape
    classes = f" in {len(data.train.classes):,} classes" if data.train.classes else ""
    tested = f", {len(data.test):,} to test" if data.test else ""
    print(f"{data.train.source}: {width} x {height} {'grey' if channels == 1 else 'colour'} images{classes}")
    print(f"{len(data.train):,} to learn from, {len(data.validation):,} held out{tested}")
    weights = sum(each.numel() for each in learner.model.parameters())
    budget = f"{config.steps:,} steps ({config.steps / learner.steps_in_epoch:,.1f} epochs)"
    resumed = f", resumed at {learner.steps:,}" if learner.steps else ""
    print(f"{learner.title} with {weights:,} weights: {budget}{resumed}")
    print(f"Seed {config.seed}, {learner.hardware}, writing to {shlex.quote(str(folder))}")


def _report(learner: ImageLearner, folder: Path) -> None:
    summary, quoted = learner.summary, shlex.quote(str(folder))
    steps, seconds = summary["steps"], summary["train_seconds"]
    rate = steps * learner.batch_size / seconds
    print(f"\nTrained for {steps:,} steps in {seconds:.1f} s ({rate:,.0f} images a second).")
    if steps < learner.config.steps:
        print("It stopped early, since the held-out score was no longer improving.")
    split = "test" if "test" in summary else "validation"
    figures = ", ".join(f"{name.replace('_', ' ')} {value:.4g}" for name, value in summary[split].items())
    print(f"On the {split} images, with the model from step {summary['model_steps']:,}: {figures}.")
    print(f"Run folder: {quoted}\nPictures: {', '.join(sorted(path.name for path in folder.glob('*.png')))}")
    print("\n".join([*learner.remarks(quoted), f"  tensorboard --logdir {quoted}"]))
