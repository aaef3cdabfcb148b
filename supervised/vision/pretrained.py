"""Public weights, learned on ImageNet, for our own ResNet-18 and ViT-B/16. Only the layers' names differ."""

import re
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from runkit.errors import UserError
from runkit.hardware import seeded
from supervised.nets.backbones import resolve
from supervised.nets.encoder import EncoderPlan, ImageEncoder

SHAPE, FILE = (3, 224, 224), "model.safetensors"
VIT_EPS = 1e-12  # in its layer norms. Our usual one would move its logits by 1e-4


@dataclass(frozen=True)
class Published:
    plan: EncoderPlan
    repository: str  # on the Hugging Face hub
    mean: tuple[float, float, float]  # what its authors took off red, green and blue
    spread: tuple[float, float, float]  # and then divided by
    head: str  # their name for the layer that gives ImageNet's classes
    renaming: dict[str, str]  # patterns in their names and what each becomes, in order


PUBLISHED = {
    "resnet": Published(
        EncoderPlan(SHAPE, "resnet18"),
        "timm/resnet18.a1_in1k",
        (0.485, 0.456, 0.406),
        (0.229, 0.224, 0.225),
        "fc",
        {r"^conv1": "0", r"^bn1": "1"}
        | {rf"^layer{1 + block // 2}\.{block % 2}": str(4 + block) for block in range(8)}
        | {"conv1": "branch.0", "bn1": "branch.1", "conv2": "branch.3", "bn2": "branch.4", "downsample": "shortcut"},
    ),
    "vit": Published(
        EncoderPlan(SHAPE, "vitb16", {"eps": VIT_EPS}),
        "google/vit-base-patch16-224",
        (0.5, 0.5, 0.5),
        (0.5, 0.5, 0.5),
        "classifier",
        {
            r"^vit\.": "",
            r"embeddings\.cls_token": "class_token",
            r"embeddings\.position_embeddings": "positions.table",
            r"embeddings\.patch_embeddings\.projection": "stem.0",
            r"encoder\.layer": "blocks",
            r"attention\.attention": "attention",
            r"attention\.output\.dense": "attention.output",
            r"intermediate\.dense": "mlp.0",
            r"output\.dense": "mlp.2",
            "layernorm_before": "attention_norm",
            "layernorm_after": "mlp_norm",
            "layernorm": "norm",
        },
    ),
}


def load_pretrained(model: str, weights: Path | None = None) -> tuple[ImageEncoder, nn.Linear | None]:
    """The encoder in eval mode, and the layer after it where the file has one. Without `weights`, it is downloaded."""
    public = published(model)
    path = weights or download(public.repository)
    path = path / FILE if path.is_dir() else path
    try:
        theirs = safetensors.torch.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(f"Cannot read {path} as a safetensors file of weights: {error}") from None
    with seeded(0):  # the weights drawn here are replaced
        encoder = ImageEncoder(public.plan)
        try:
            return encoder.eval(), fill(encoder, theirs, public)
        except RuntimeError as error:
            problem = " ".join(str(error).split())[:200]
            raise UserError(
                f"{path} does not hold weights like those of {public.repository}. Is --model right? {problem}..."
            ) from None


def published(model: str) -> Published:
    backbone, implied = resolve(model)
    if backbone not in PUBLISHED or implied not in ({}, resolve(PUBLISHED[backbone].plan.backbone)[1]):
        raise UserError(f"There are public weights for --model resnet18 and vitb16, and none for {model}.")
    return PUBLISHED[backbone]


def fill(encoder: ImageEncoder, theirs: dict[str, Tensor], public: Published) -> nn.Linear | None:
    """Give the encoder every one of its weights, and return their head."""
    ours, last = {}, {}
    for name, tensor in theirs.items():
        layer, _, kind = name.rpartition(".")
        if layer == public.head:
            last[kind] = tensor
        elif "pooler" not in layer:  # a layer that some files have, and that classification does not use
            for pattern, replacement in public.renaming.items():
                name = re.sub(pattern, replacement, name)
            ours[name] = tensor.squeeze(0) if name == "positions.table" else tensor
    encoder.backbone.load_state_dict(ours)
    encoder.mean.copy_(torch.tensor(public.mean).view(3, 1, 1))
    encoder.spread.copy_(torch.tensor(public.spread).view(3, 1, 1))
    if "weight" not in last:
        return None
    head = nn.Linear(encoder.size, len(last["weight"]))
    head.load_state_dict(last)
    return head


def download(repository: str) -> Path:
    """The weights' place in the hub's cache. Once they are there, nothing is contacted."""
    try:
        from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
    except ImportError:
        extra = """the hub extra: pip install ".[hub]" in Palaestra's folder"""
        raise UserError(f"--pretrained needs {extra}. Or give --weights FILE.") from None
    constants.HF_HUB_DISABLE_TELEMETRY = True  # its environment variable would come too late after another import
    if isinstance(cached := try_to_load_from_cache(repository, FILE), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, FILE, token=False))
    except Exception as error:  # those of the hub, its HTTP client and its file transfers share no other class
        raise UserError(f"Cannot download {repository}. Give a copy of its {FILE} as --weights. {error}") from None
