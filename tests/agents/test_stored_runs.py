"""Runs that users stored must open in every later release. The folders in tests/stored are never remade."""

import shutil
from pathlib import Path

import pytest

import agents
from agents.ppo import PPO

STORED = Path(__file__).parents[1] / "stored"


def test_format_1(tmp_path):
    folder = shutil.copytree(STORED / "ppo-format-1", tmp_path / "run")
    action, _ = agents.load(folder).predict([1, 0, 2], deterministic=True)
    assert action == pytest.approx([-0.004471316933631897], rel=1e-4)  # as the release that wrote it answered
    assert [row["steps"] for row in PPO(resume=folder, steps=192).learn().trainer.history] == [64, 128, 192]
