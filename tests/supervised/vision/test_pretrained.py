"""Tiny random weights under the originals' names, against the originals' equations written out."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import save_file
from torch.nn import functional as F

import supervised
from runkit.errors import UserError
from runkit.hardware import seeded
from supervised.nets.encoder import EncoderPlan
from supervised.vision.classify import Classify
from supervised.vision.pretrained import FILE, PUBLISHED, load_pretrained
from tests.images import QUICK, bars

PLANS = {
    "resnet": EncoderPlan((3, 192, 192), "resnet18", {"width": 2}),
    "vit": EncoderPlan((3, 32, 32), "vitb16", {"width": 8, "depth": 2, "heads": 2, "positions": "1d", "eps": 1e-12}),
}


class Drawn(dict):
    """Weights, each drawn when it is first asked for."""

    def __call__(self, name, *shape, scale=0.3, offset=0.0):
        return self.setdefault(name, offset + scale * torch.empty(shape).uniform_(-1, 1))

    def affine(self, name, *shape, scale=0.3, offset=0.0):
        return self(f"{name}.weight", *shape, scale=scale, offset=offset), self(f"{name}.bias", shape[0], scale=scale)


def timm_resnet(images, w):
    def normalised_conv(x, conv, norm, outputs, kernel, stride=1):
        x = F.conv2d(x, w(f"{conv}.weight", outputs, x.shape[1], kernel, kernel), None, stride, kernel // 2)
        w[f"{norm}.num_batches_tracked"] = torch.tensor(1)
        moments = w(f"{norm}.running_mean", outputs), w(f"{norm}.running_var", outputs, offset=1)
        return F.batch_norm(x, *moments, *w.affine(norm, outputs, offset=1))

    mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    x = F.max_pool2d(normalised_conv((images - mean) / spread, "conv1", "bn1", 2, 7, 2).relu(), 3, 2, 1)
    for stage in range(1, 5):
        for block in range(2):
            name, stride, width = f"layer{stage}.{block}", 2 if stage > 1 and not block else 1, 2**stage
            branch = normalised_conv(x, f"{name}.conv1", f"{name}.bn1", width, 3, stride).relu()
            if stride == 2:
                x = normalised_conv(x, f"{name}.downsample.0", f"{name}.downsample.1", width, 1, 2)
            x = (x + normalised_conv(branch, f"{name}.conv2", f"{name}.bn2", width, 3)).relu()
    return F.linear(x.mean((2, 3)), *w.affine("fc", 5, 16))


def transformers_vit(images, w):
    def dense(x, name, outputs):
        return F.linear(x, *w.affine(name, outputs, x.shape[-1]))

    def norm(x, name):
        return F.layer_norm(x, [8], *w.affine(name, 8, offset=1), eps=1e-12)

    small = {"scale": 1e-3}  # so that the norms' epsilon matters
    x = F.conv2d(2 * images - 1, *w.affine("vit.embeddings.patch_embeddings.projection", 8, 3, 16, 16, **small), 16)
    x = torch.cat([w("vit.embeddings.cls_token", 1, 1, 8, **small).expand(len(x), 1, 8), x.flatten(2).mT], 1)
    x = x + w("vit.embeddings.position_embeddings", 1, 5, 8, **small)
    for name in ("vit.encoder.layer.0", "vit.encoder.layer.1"):
        h = norm(x, f"{name}.layernorm_before")
        q, k, v = (dense(h, f"{name}.attention.attention.{part}", 8).chunk(2, 2) for part in ("query", "key", "value"))
        heads = torch.cat([(q[i] @ k[i].mT / 2).softmax(2) @ v[i] for i in range(2)], 2)
        x = x + dense(heads, f"{name}.attention.output.dense", 8)
        h = F.gelu(dense(norm(x, f"{name}.layernorm_after"), f"{name}.intermediate.dense", 32))
        x = x + dense(h, f"{name}.output.dense", 8)
    return dense(norm(x, "vit.layernorm")[:, 0], "classifier", 5)


@pytest.fixture(autouse=True)
def tiny_and_offline(monkeypatch):
    for name, plan in PLANS.items():
        monkeypatch.setitem(PUBLISHED, name, replace(PUBLISHED[name], plan=plan))
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)


def publish(model, folder):
    """Write a file of weights, and return some images with the original's logits for them."""
    with seeded(0):
        images, weights = torch.rand(2, *PLANS[model].shape), Drawn()
        logits = {"resnet": timm_resnet, "vit": transformers_vit}[model](images, weights)
    save_file(weights, folder / FILE)
    return images, logits


@pytest.mark.parametrize("model", PLANS)
def test_our_networks_give_the_originals_logits(tmp_path, model):
    images, logits = publish(model, tmp_path)
    encoder, head = load_pretrained(model, tmp_path)
    assert (logits[0] - logits[1]).abs().max() > 1e-3
    torch.testing.assert_close(head(encoder(images)), logits, rtol=1e-5, atol=1e-5)


def test_a_run_opens_and_resumes_without_the_weights_that_it_started_from(tmp_path):
    images, logits = publish("vit", tmp_path)
    _, head = load_pretrained("ViT-B/16", tmp_path / FILE)
    settings = {"model": "vit", "weights": tmp_path, "freeze_encoder": True, "out": tmp_path / "run"}
    Classify(bars(12), **QUICK | settings).learn()
    (tmp_path / FILE).unlink()
    assert Classify(bars(12), resume=tmp_path / "run").steps == 6
    torch.testing.assert_close(head(supervised.load(tmp_path / "run").encoder(images)), logits, rtol=1e-5, atol=1e-5)


def test_other_files_are_refused(tmp_path):
    publish("vit", tmp_path)
    with pytest.raises(UserError, match="does not hold weights like those of timm/resnet18"):
        load_pretrained("resnet18", tmp_path)
    (tmp_path / "weights.pt").write_bytes(b"a pickle")
    for name in ("weights.pt", "missing"):
        with pytest.raises(UserError, match="as a safetensors file"):
            load_pretrained("resnet18", tmp_path / name)


def test_the_hub_is_optional_and_is_asked_anonymously_and_only_once(tmp_path, monkeypatch):
    with pytest.raises(UserError, match=r"\[hub\]"):
        load_pretrained("vit")
    asked, constants = [], SimpleNamespace(HF_HUB_DISABLE_TELEMETRY=False)

    def download(repository, file, token):
        asked.append((repository, token, constants.HF_HUB_DISABLE_TELEMETRY))
        if len(asked) == 1:
            raise RuntimeError("cut off")
        publish("vit", tmp_path)
        return str(tmp_path / file)

    def cached(repository, file):
        return str(tmp_path / file) if (tmp_path / file).exists() else None

    hub = SimpleNamespace(constants=constants, hf_hub_download=download, try_to_load_from_cache=cached)
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    with pytest.raises(UserError, match=r"Cannot download .* --weights. cut off"):
        load_pretrained("vit")
    load_pretrained("vit"), load_pretrained("vit")
    assert asked == [("google/vit-base-patch16-224", False, True)] * 2
