"""Runs of image models that users stored must open and resume. The folders in tests/stored are never remade."""

import json
import pkgutil
import shutil
from pathlib import Path

import pytest
import torch

import agents
import generative
import supervised
from agents.ppo import PPO

STORED = Path(__file__).parents[1] / "stored/images-format-1"
LEARNERS = {
    "classify": "supervised.vision.classify:Classify",
    "autoencoder": "generative.autoencoder:Autoencoder",
    "vae": "generative.vae:VAE",
    "gan": "generative.gan:GAN",
    "cyclegan": "generative.cyclegan:CycleGAN",
    "diffusion": "generative.diffusion:Diffusion",
    "pretext": "generative.pretext:Pretext",
}


def pattern(*shape):
    return torch.arange(torch.Size(shape).numel()).sin().abs().reshape(shape)


@torch.no_grad()
def answer(folder):
    model = (supervised if folder.name == "classify" else generative).load(folder)
    images, abilities = pattern(1, *model.shape), getattr(model, "abilities", ())
    if "translate" in abilities:
        result = model.translate(images)
    elif hasattr(model, "latent_shape"):
        result = model.generate(pattern(1, *model.latent_shape), torch.tensor([1]) if model.conditional else None)
    else:
        result = model(images) if folder.name == "classify" else model.encoder(images)
    return [float(result.mean()), float(result.std()), float(result.flatten()[result.numel() * 4 // 7])]


@pytest.mark.parametrize("name", [*LEARNERS, "gan-image", "pretext-inpainting"])
def test_a_stored_model_gives_the_same_answers_and_resumes(name, tmp_path):
    expected = json.loads((STORED / "expected.json").read_text())[name]
    assert answer(STORED / name) == pytest.approx(expected, rel=1e-3, abs=1e-4)
    learner = pkgutil.resolve_name(LEARNERS[name.partition("-")[0]])
    resumed = learner(resume=shutil.copytree(STORED / name, tmp_path / "run"), steps=21)
    assert resumed.steps == 20
    resumed.step(0.5)
    assert resumed.metrics()["train/loss"] < 1e3


def test_a_stored_agent_keeps_its_pretrained_encoder(tmp_path):
    folder = shutil.copytree(STORED / "ppo", tmp_path / "run")
    decision = agents.load(folder).decide(((255 * pattern(1, 8, 8, 3)).byte().numpy(),), None)
    assert decision.value == pytest.approx(json.loads((STORED / "expected.json").read_text())["ppo"], rel=1e-3)
    assert PPO(resume=folder, steps=64).learn().steps == 64
