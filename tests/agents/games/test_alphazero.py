import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from agents.alphazero import AlphaZero, alphazero_loss
from agents.games.analysis import analyse
from agents.games.examples import Examples, packed
from agents.games.model import load_model
from agents.games.network import BoardNetwork, Inference
from agents.games.self_play import value_targets
from agents.search.search import PACKED
from envs.games.boards import Boards
from envs.games.catalogue import make_game
from envs.games.position import Position
from runkit import precision
from runkit.errors import UserError
from runkit.storage import read_state, write_state
from tests.agents.helpers import interrupt_after
from tests.agents.search.solving import all_of_tictactoe, mistakes

TINY = {"width": 8, "blocks": 1, "batch_size": 16, "parallel_games": 4, "simulations": 8, "eval_games": 2, "threads": 1}
NAN = np.nan


def test_the_loss_ignores_illegal_moves():
    logits, legal = torch.tensor([[0.0, np.log(3), 50.0]]), torch.tensor([[True, True, False]])
    losses = alphazero_loss(logits, torch.tensor([0.5]), legal, torch.tensor([[0.5, 0.5, 0]]), torch.tensor([-1.0]))
    assert [float(loss) for loss in losses] == pytest.approx([(np.log(4) + np.log(4 / 3)) / 2, 2.25])


def targets_of(game, best, played, result, trace, proven=None):
    targets, proven = np.zeros(len(game), np.float32), np.array(proven or [False] * len(game))
    columns = np.array(game), np.array(best, float), np.array(played, float), proven, np.array(result, float)
    value_targets(*columns, trace, np.full(2, NAN), targets)
    return targets


def test_value_targets():
    best = [0.2, 0.9, 0.4, 0.6, 0.1]  # game 0 is won, and then starts again; game 1 goes on
    facts = [0, 1, 0, 0, 0], best, best, [NAN, NAN, NAN, 1, NAN]
    np.testing.assert_allclose(targets_of(*facts, 1.0), [1, NAN, 1, 1, NAN], rtol=1e-6)
    np.testing.assert_allclose(targets_of(*facts, 0.5), [0.4, NAN, 0.6, 0.8, NAN], rtol=1e-6)


def test_a_draw_is_worth_nothing_and_a_known_blunder_does_not_count_against_its_position():
    assert targets_of([0, 0], [0.3, -0.2], [0.3, -0.2], [NAN, 0], 1.0) == pytest.approx([0, 0])
    assert targets_of([0, 0], [0.5, -1], [-1, -1], [NAN, -1], 1.0, [False, True]) == pytest.approx([0.5, -1])


def test_a_move_turns_with_its_board_and_old_examples_give_way():
    game, rng = make_game("go5"), np.random.default_rng(0)
    position, examples = Position.start(game).play("B1"), Examples(game, 3)
    for value in range(5):
        columns = {"planes": packed(position.planes[None]), "legal": position.legal[None]}
        examples.add(columns | {"move": np.array(position.moves), "value": np.array([value])})
    batch = examples.sample(200, rng)
    stones = batch["planes"][:, 1].reshape(200, 25)
    np.testing.assert_array_equal(stones, batch["policy"][:, :25])
    np.testing.assert_array_equal(stones, ~batch["legal"][:, :25])
    assert len(np.unique(stones, axis=0)) == 8 and set(batch["value"]) == {2, 3, 4}
    assert set(examples.sample(50, rng, latest=2)["value"]) == {3, 4}


@pytest.mark.parametrize("count", [1, 9, 150])
@pytest.mark.parametrize("exact", [True, False])
def test_the_frozen_copy_answers_as_the_network_does(monkeypatch, count, exact):
    if exact:
        monkeypatch.setattr(precision, "pays_on", lambda device: False)
    game = make_game("go5")
    states = Boards(game).openings(np.arange(count) % 20, np.random.default_rng(0))
    planes, network = torch.from_numpy(Boards(game).planes(states)), BoardNetwork.for_game(game, 8, 2)
    frozen = Inference(game, network)
    for _ in range(20):
        network(planes)  # moves the normalisations' statistics
    frozen.update(network)
    for ours, theirs in zip(frozen(states), network.eval()(planes), strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5 if exact else 0.1)


def test_it_learns_tictactoe(tmp_path):
    game, (states, values) = make_game("tictactoe"), all_of_tictactoe()
    learner = AlphaZero("tictactoe", iterations=80, threads=1, out=tmp_path)
    before = mistakes(values, analyse(game, states, learner.model, simulations=2)[0])
    learner.learn()
    model = load_model(tmp_path)
    assert mistakes(values, analyse(game, states, model, simulations=2)[0]) < before / 3
    assert mistakes(values, analyse(game, states, model)[0]) == 0
    assert learner.summary["eval_episodes"] == 32 and (tmp_path / "learning_curve.png").exists()


def test_a_resumed_run_ends_as_an_unbroken_one_and_another_seed_does_not(tmp_path):
    settings = TINY | {"iterations": 6, "reuse": 1}
    AlphaZero("connect4", out=tmp_path / "whole", **settings).learn()
    AlphaZero("connect4", out=tmp_path / "other", seed=1, **settings).learn()
    interrupt_after(AlphaZero("connect4", out=tmp_path / "broken", **settings), 3)
    AlphaZero(resume=tmp_path / "broken").learn()
    whole, broken, other = (read_state(tmp_path / name / "policy.safetensors") for name in ("whole", "broken", "other"))
    np.testing.assert_equal(broken, whole)
    with pytest.raises(AssertionError):
        np.testing.assert_equal(other, whole)

    longer = AlphaZero(resume=tmp_path / "whole", iterations=7, threads=2).learn()
    assert (longer.iteration, len(longer.players)) == (7, 2)
    for change, message in [({"width": 16}, "keeps its settings"), ({"game": "go5"}, "keeps its settings")]:
        with pytest.raises(UserError, match=message):
            AlphaZero(resume=tmp_path / "whole", **change)
    with pytest.raises(UserError, match="already holds a run"):
        AlphaZero("connect4", out=tmp_path / "whole")


def test_a_damaged_tree_and_trees_too_large_are_refused(tmp_path):
    AlphaZero("connect4", iterations=1, out=tmp_path, **TINY).learn()
    state = read_state(tmp_path / "checkpoint.safetensors")
    nodes = state["learner"]["players"]["0"]["search"]["nodes"].view(PACKED)
    nodes["first"], nodes["children"] = 2**30, 7
    write_state(tmp_path / "checkpoint.safetensors", state)
    with pytest.raises(UserError, match="damaged"):
        AlphaZero(resume=tmp_path)
    with pytest.raises(UserError, match="Lower the simulations"):
        AlphaZero("go9", **TINY | {"simulations": 10_000, "parallel_games": 16_384})


def test_a_run_keeps_its_komi_and_another_komi_is_left_to_playouts(tmp_path):
    AlphaZero("go5", komi=0.5, iterations=1, out=tmp_path, **TINY).learn()
    model = load_model(tmp_path)
    assert model.game().komi == model.game("go5").komi == AlphaZero(resume=tmp_path).game.komi == 0.5
    hopeless = model.game(komi=100)
    assert model.player(hopeless, simulations=20).think(Position.start(hopeless)).value == -1
    with pytest.raises(UserError, match="plays go5, not go7"):
        model.player("go7")


def test_on_a_gpu_it_learns_as_on_the_cpu(cuda, monkeypatch, recwarn):
    if cuda:  # the simulated one has no bfloat16
        monkeypatch.setattr(precision, "pays_on", lambda device: False)
    settings = TINY | {"iterations": 1, "parallel_games": 16}
    on_gpu, on_cpu = (AlphaZero("tictactoe", device=device, **settings).learn() for device in ("cuda", "cpu"))
    assert on_gpu.network.narrow.weight.device.type == "cuda"
    assert on_gpu.figures["train/policy_loss"] == pytest.approx(
        on_cpu.figures["train/policy_loss"], rel=0.2 if cuda is None else 0.02
    )
    assert not [warning for warning in recwarn if "uncompiled" in str(warning.message)]


def test_the_command_keeps_to_minutes_and_names_a_mistake(tmp_path):
    command = [sys.executable, "-m", "agents.alphazero", "--eval-games", "2", "--minutes", "0.01", "--game"]
    done = subprocess.run([*command, "tictactoe"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "agents.play --game tictactoe" in done.stdout, done.stderr
    (summary,) = tmp_path.glob("runs/alphazero/tictactoe/*/summary.json")
    assert json.loads(summary.read_text())["status"] == "finished"
    failed = subprocess.run([*command, "chess"], cwd=tmp_path, capture_output=True, text=True)
    assert failed.returncode == 2 and "connect4" in failed.stderr and "Traceback" not in failed.stderr
