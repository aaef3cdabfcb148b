"""Runs that users stored must open in every later release. The folders in tests/stored are never remade.

The expected numbers are what the release that wrote each folder answered.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import agents
from agents.core.catalogue import agent_class
from agents.ppo import PPO

STORED = Path(__file__).parents[1] / "stored"


def test_format_1(tmp_path):
    folder = shutil.copytree(STORED / "ppo-format-1", tmp_path / "run")
    action, _ = agents.load(folder).predict([1, 0, 2], deterministic=True)
    assert action == pytest.approx([-0.004471316933631897], rel=1e-4)
    assert [row["steps"] for row in PPO(resume=folder, steps=192).learn().trainer.history] == [64, 128, 192]


@pytest.mark.parametrize(
    ("algo", "obs", "values"),
    [
        ("dqn", np.float32([[0, 0, 0.1, 1]]), [-0.028533071, 0.05436537]),
        ("q_learning", np.int64([0]), [0.995, 0.995, 0.990625, 0.9888890625]),
    ],
)
def test_format_1_of_action_values(tmp_path, algo, obs, values):
    folder = shutil.copytree(STORED / f"{algo}-format-1", tmp_path / "run")
    assert agents.load(folder).decide((obs,), None).action_values == pytest.approx(values, rel=1e-4)
    assert agent_class(algo)(resume=folder, steps=192).learn().steps == 192
