"""What each pretext task teaches an encoder, and how well the last three restore photos that they have not seen.

python -m benchmarks.pretext probes --data FASHION_MNIST
python -m benchmarks.pretext photos
"""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import print_table
from generative.pretext.catalogue import TASKS
from generative.pretext.inpainting import smoothly_filled
from generative.pretext.learner import Pretext
from generative.pretext.model import PretextModel
from supervised.images import open_image
from supervised.vision.classify import Classify
from supervised.vision.grids import as_bytes

LABELS = 1000
LEARNED = ("astronaut.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")  # photos that scikit-image bundles
# SimCLR has its default budget. The others have about a minute of one thread each.
STEPS = {
    "simclr": None,
    "clustering": 300,
    "rotation": 600,
    "jigsaw": 600,
    "context": 300,
    "inpainting": 600,
    "super-resolution": 600,
}
RESTORING = [name for name, task in TASKS.items() if task.restore]


def trained(data: Any, task: str, folder: Path, **settings: Any) -> tuple[Pretext, list[str]]:
    wall, processor = time.perf_counter(), time.process_time()
    learner = Pretext(data, task=task, out=folder, **settings).learn()
    seconds = time.perf_counter() - wall, time.process_time() - processor
    return learner, [f"{learner.steps:,}", *(f"{each:.0f}" for each in seconds)]


def probed(data: Path, encoder: Path, seed: int, **hardware: Any) -> float:
    probe = Classify(data, encoder=encoder, freeze_encoder=True, labels=LABELS, seed=seed, **hardware).learn()
    return 100 * probe.summary["test"]["accuracy"]


def on_pixels(data: Path, **shared: Any) -> float:
    """Logistic regression with the probe's penalty and labelled images."""
    probe = Classify(data, labels=LABELS, **shared)
    train, test = probe.data.train, probe.data.test
    assert test
    regression = make_pipeline(StandardScaler(), LogisticRegression(alpha=probe.config.penalty, max_iter=1000))
    regression.fit(train.images().reshape(len(train), -1), train.labels)
    return 100 * regression.score(test.images().reshape(len(test), -1), test.labels)


def untrained(learner: Pretext, folder: Path) -> Path:
    """The run of a learner that has taken no step, but whose batch norms have measured the data."""
    model, train = learner.model.train(), learner.data.train
    batches = (model.floats(train.images(slice(start, start + 256))) for start in range(0, min(len(train), 2048), 256))
    torch.optim.swa_utils.update_bn(batches, model.encoder)
    return learner.save(folder)


def probes(options: argparse.Namespace, out: Path, shared: dict[str, Any]) -> Iterator[list[str]]:
    network = {} if options.model_kwargs is None else {"model_kwargs": options.model_kwargs}
    baseline = probed(options.data, untrained(Pretext(options.data, **network, **shared), out / "untrained"), **shared)
    yield ["untrained", "0", "", "", "", f"{baseline:.1f}", ""]
    yield ["none: the pixels", "", "", "", "", f"{on_pixels(options.data, **shared):.1f}", ""]
    for task in options.tasks or STEPS:
        steps = options.steps or STEPS.get(task)
        learner, cost = trained(options.data, task, out / task, steps=steps, eval_every=0, **network, **shared)
        figures = ", ".join(f"{name} {value:.3g}" for name, value in learner.summary["test"].items())
        accuracy = probed(options.data, out / task, **shared)
        yield [task, *cost, figures, f"{accuracy:.1f}", f"{accuracy - baseline:+.1f}"]


def photos(options: argparse.Namespace, out: Path, shared: dict[str, Any]) -> Iterator[list[str]]:
    import skimage
    import sklearn

    bundled, others = Path(skimage.__file__).parent / "data", Path(sklearn.__file__).parent / "datasets" / "images"
    (out / "photos").mkdir(parents=True, exist_ok=True)
    for name in LEARNED:
        shutil.copy(bundled / name, out / "photos")
    # The last is the other half of a stereo pair: a new view of a scene that was learned.
    unseen = [bundled / "chelsea.png", others / "china.jpg", others / "flower.jpg", bundled / "motorcycle_right.png"]
    for task in options.tasks or RESTORING:
        learner, cost = trained(out / "photos", task, out / f"photos-{task}", steps=options.steps, **shared)
        for path in unseen:
            truth, baseline, result, counted = restoration(learner.best, open_image(path))
            Image.fromarray(np.hstack([baseline, result, truth])).save(out / f"photos-{task}" / f"{path.stem}.png")
            scores = (f"{psnr(each[counted], truth[counted]):.2f}" for each in (baseline, result))
            yield [task, *cost, path.name, *scores]


def restoration(model: PretextModel, photo: Image.Image) -> tuple[np.ndarray, np.ndarray, np.ndarray, Any]:
    """The truth, what is had without the model, what the model makes, and the pixels that count."""
    scale = model.config.scale
    photo = photo.crop((0, 0, photo.width // scale * scale, photo.height // scale * scale))
    truth = np.asarray(photo)
    if model.task_name == "colourisation":
        grey = np.asarray(photo.convert("L").convert("RGB"))
        return truth, grey, model.apply(grey), ...
    if model.task_name == "super-resolution":
        small = photo.resize((photo.width // scale, photo.height // scale), Image.Resampling.BICUBIC)
        bicubic = np.asarray(small.resize(photo.size, Image.Resampling.BICUBIC))
        return truth, bicubic, model.apply(np.asarray(small)), ...
    scratches, rng = Image.new("1", photo.size), np.random.default_rng(0)
    for thickness in range(2, 22, 2):
        ImageDraw.Draw(scratches).line((rng.random((2, 2)) * photo.size).ravel().tolist(), 1, thickness)
    mask = np.asarray(scratches)
    damaged = truth * ~mask[..., None]
    smooth = smoothly_filled(model.floats(damaged[None]), torch.tensor(mask, device=model.device).float()[None, None])
    return truth, as_bytes(smooth)[0], model.apply(damaged, mask=mask), mask


def psnr(picture: np.ndarray, truth: np.ndarray) -> float:
    return 10 * np.log10(255**2 / np.square(picture.astype(float) - truth).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("probes", "photos"))
    parser.add_argument("--data", type=Path, help="the folder of Fashion-MNIST's IDX files, for the probes")
    parser.add_argument("--tasks", nargs="+", choices=list(TASKS))
    parser.add_argument("--steps", type=int, help="default: each task's own")
    parser.add_argument("--model-kwargs", type=json.loads, help="the ResNet's options, for the probes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--out", type=Path, help="keep the runs and pictures here")
    options = parser.parse_args()
    if options.part == "probes" and not options.data:
        parser.error("the probes need --data")
    torch.set_num_threads(options.threads or torch.get_num_threads())
    shared = {"seed": options.seed, "threads": options.threads, "device": options.device}
    cost = "task", "steps", "wall s", "CPU s"
    with tempfile.TemporaryDirectory() as temporary:
        out = options.out or Path(temporary)
        if options.part == "probes":
            print_table((*cost, "the task's own test", "probe, %", "gain"), probes(options, out, shared))
        else:
            print_table((*cost, "photo", "PSNR without the model", "with it"), photos(options, out, shared))


if __name__ == "__main__":
    main()
