"""Models of unlabelled data. `python -m generative` lists the commands."""

from pathlib import Path
from typing import Any

IMAGE_MODELS = {
    "autoencoder": "generative.autoencoder:AutoencoderModel",
    "vae": "generative.vae:VAEModel",
    "gan": "generative.gan:GANModel",
    "cyclegan": "generative.cyclegan:CycleGANModel",
    "diffusion": "generative.diffusion:DiffusionModel",
    "pretext": "generative.pretext.model:PretextModel",
}


def load(run: str | Path) -> Any:
    """The model of a run folder. Nothing that the run names is imported or executed."""
    from runkit.runs import read_config

    folder = Path(run).expanduser()
    if read_config(folder)["command"] in IMAGE_MODELS:
        from supervised.vision.model import load_image_model

        return load_image_model(folder, IMAGE_MODELS)
    from generative.fitted import load_fitted

    return load_fitted(folder)
