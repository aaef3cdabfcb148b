"""Classifiers on Fashion-MNIST, and our networks against the originals of the public weights.

python -m benchmarks.classification accuracy --data FOLDER [--models lenet resnet vit]
python -m benchmarks.classification pretrained    # downloads 390 MB; needs timm, transformers and the hub extra
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_images
from torch import Tensor

from benchmarks.common import print_table
from supervised.vision.classify import Classify
from supervised.vision.grids import as_floats
from supervised.vision.pretrained import SHAPE, load_pretrained, published

MODELS = "lenet", "resnet", "vit"


def accuracies(options: argparse.Namespace, out: Path) -> Iterator[list[str]]:
    shared = {"seed": options.seed, "threads": options.threads, "device": options.device}
    for model in options.models:
        wall, processor = time.perf_counter(), time.process_time()
        learner = Classify(options.data, model=model, out=out / model, **shared).learn()
        seconds = time.perf_counter() - wall, time.process_time() - processor
        counts = sum(each.numel() for each in learner.model.parameters()), learner.steps, *seconds
        yield [model, *(f"{each:,.0f}" for each in counts), f"{100 * learner.summary['test']['accuracy']:.2f}"]


def original(model: str) -> Callable[[Tensor], Tensor]:
    """From images in [0, 1] to ImageNet's logits, by its authors' code and their own record of the normalisation."""
    import timm
    import transformers

    repository = published(model).repository
    if model == "resnet18":
        network = timm.create_model(f"hf_hub:{repository}", pretrained=True).eval()
        mean, spread = (torch.tensor(network.pretrained_cfg[name]).view(3, 1, 1) for name in ("mean", "std"))
        return lambda images: network((images - mean) / spread)
    transformer = transformers.ViTForImageClassification.from_pretrained(repository).eval()
    prepare = transformers.AutoImageProcessor.from_pretrained(repository)
    return lambda images: transformer(**prepare(images, do_rescale=False, do_resize=False, return_tensors="pt")).logits


@torch.no_grad()
def differences(device: str) -> Iterator[list[str]]:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    torch.backends.cudnn.allow_tf32 = False  # which keeps only three digits
    photos = [np.asarray(ImageOps.fit(Image.fromarray(photo), SHAPE[1:])) for photo in load_sample_images().images]
    noise = torch.rand(2, *SHAPE, generator=torch.Generator().manual_seed(0))
    images = torch.cat([as_floats(torch.tensor(np.stack(photos))), noise])
    for model in ("resnet18", "vitb16"):
        encoder, head = load_pretrained(model)
        assert head
        ours, theirs = head.to(device)(encoder.to(device)(images.to(device))).cpu(), original(model)(images)
        yield [model, published(model).repository, f"{theirs.abs().max():.1f}", f"{(ours - theirs).abs().max():.1e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("accuracy", "pretrained"))
    parser.add_argument("--data", type=Path, help="the folder of Fashion-MNIST's IDX files")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--out", type=Path, help="keep the runs here")
    options = parser.parse_args()
    torch.set_num_threads(options.threads or torch.get_num_threads())
    if options.part == "pretrained":
        device = "cpu" if options.device == "auto" else options.device
        print_table(("model", "weights", "largest logit", "largest difference"), differences(device))
        return
    if not options.data:
        parser.error("accuracy needs --data")
    with tempfile.TemporaryDirectory() as temporary:
        header = "model", "weights", "steps", "wall s", "CPU s", "test accuracy, %"
        print_table(header, accuracies(options, options.out or Path(temporary)))


if __name__ == "__main__":
    main()
