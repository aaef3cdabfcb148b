"""Runs that users stored must open in every later release. The folders in tests/stored are never remade.

The expected numbers are what the release that wrote each folder answered.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import agents
from agents.alphago import AlphaGo
from agents.alphazero import AlphaZero
from agents.core.catalogue import agent_class
from agents.games.shipped import shipped_run
from agents.ppo import PPO
from envs.games.position import Position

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


@pytest.mark.parametrize(
    ("name", "algo", "answer"),
    [
        ("distill", "distill", [0.11363636, 0.88636364]),
        ("fitted_q", "fitted_q", [3.8221322, 2.6669202]),
        ("kmeans", "q_learning", [2.6494681, 0]),
        ("pca-encoder", "ppo", [0.4983409, 0.50165915]),
    ],
)
def test_format_1_with_classical_models(tmp_path, name, algo, answer):
    folder = shutil.copytree(STORED / f"{name}-format-1", tmp_path / "run")
    decision = agents.load(folder).decide((np.float32([[0, 0, 0.1, 1]]),), None)
    values = decision.action_values if decision.parameters is None else np.exp(decision.parameters[0])
    assert values == pytest.approx(answer, rel=1e-4)
    assert agent_class(algo)(resume=folder, steps=192).learn().steps == 192


@pytest.mark.parametrize(("learner", "value"), [(AlphaZero, -0.011273), (AlphaGo, -0.005958)])
def test_format_1_of_board_games(tmp_path, learner, value):
    folder = shutil.copytree(STORED / f"{learner.name}-format-1", tmp_path / "run")
    model = agents.load(folder)
    network = model.networks.get("both") or model.networks["value"]
    planes = torch.from_numpy(Position.start(model.game()).play("5", "2").planes[None])
    assert network(planes)[1].item() == pytest.approx(value, abs=1e-4)
    assert learner(resume=folder, iterations=16).learn().iteration == 16


@pytest.mark.parametrize(("game", "move"), [("connect4", "4"), ("go7", "D4")])
def test_the_trained_players_are_small_and_know_the_first_move(game, move):
    """The centre is the only winning move in Connect Four, and the accepted best on 7x7."""
    folder = shipped_run(game)
    assert sum(file.stat().st_size for file in folder.iterdir()) < 2_000_000
    model = agents.load(folder)
    assert model.game().moves[model.player().choose(Position.start(model.game()))] == move
