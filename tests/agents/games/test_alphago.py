import shlex
import sys

import numpy as np
import pytest
import torch

from agents.alphago import AlphaGo, reinforce_objective
from agents.games.analysis import analyse
from agents.games.model import PARTS, load_model
from agents.games.playout_policy import PlayoutPolicy
from agents.games.policy_games import policy_games
from agents.games.stages import Stages
from envs.games.boards import Boards
from envs.games.catalogue import make_game
from envs.games.position import Position
from envs.games.sgf import to_sgf
from runkit.errors import UserError
from runkit.storage import read_state
from tests.agents.helpers import interrupt_after

TINY = {"width": 8, "blocks": 1, "batch_size": 16, "parallel_games": 4, "eval_games": 2, "threads": 1}
TINY |= {"teacher_simulations": 10, "reinforce_batch_size": 16}

ENGINE = """
import sys
for line in sys.stdin:
    print("=", sys.argv[1] if line.startswith("genmove") else "", end="\\n\\n", flush=True)
"""


def engine(answer):
    return "gtp:" + shlex.join([sys.executable, "-c", ENGINE, answer])


def test_reinforce_raises_winning_moves_and_leaves_the_baseline_alone():
    logits, baseline = torch.zeros(2, requires_grad=True), torch.tensor([0.5, 0.0], requires_grad=True)
    reinforce_objective(logits.log_softmax(0), torch.tensor([1.0, -1.0]), baseline).backward()
    assert logits.grad.tolist() == [0.375, -0.375] and baseline.grad is None


def test_the_playout_policys_gradient_is_autograds():
    rng, policy = np.random.default_rng(0), PlayoutPolicy(make_game("connect4"))
    policy.weights[:] = rng.normal(size=len(policy.weights))
    batch = {"patterns": rng.integers(39, size=(5, 7, 2)), "legal": np.tile(np.arange(7) != 6, (5, 1))}
    batch["move"], weights = rng.integers(6, size=5), torch.tensor(policy.weights, requires_grad=True)
    logits = weights[torch.tensor(batch["patterns"])].sum(-1)[:, :6]
    torch.nn.functional.cross_entropy(logits, torch.tensor(batch["move"])).backward()
    np.testing.assert_allclose(policy.gradient(batch), weights.grad, atol=1e-6)


def test_results_are_the_movers_own():
    game = make_game("connect4")

    def stacking(states):
        return np.tile([50.0, 0, 0, 0, 0, 0, 0], (len(states), 1)), None

    def spreading(states):
        return np.tile([-50.0, 0, 0, 0, 0, 0, 0], (len(states), 1)), None

    turns, result = policy_games(game, spreading, stacking, spreading, 200, np.random.default_rng(0))
    assert result > 0.5 and turns["value"].mean() > 0.5 and (turns["move"] == 0).mean() > 0.9
    assert policy_games(game, spreading, spreading, stacking, 200, np.random.default_rng(0))[0]["value"].mean() < -0.5


def test_a_stage_that_ends_early_leaves_its_time_to_the_rest():
    stages = Stages({"a": 2, "b": 1, "c": 2})
    assert stages.progress({"s": 20}, 100, "s") == 0.5
    stages.finish("", {"s": 10, "i": 700})
    assert stages.current == "b"
    assert [stages.progress({"s": used}, 100, "s") for used in (25, 50)] == [0.5, 1]
    assert stages.progress({"s": 25, "i": 710}, 1000, "i") == 0.1  # the budget has changed its unit


def test_each_stage_learns(tmp_path, monkeypatch):
    monkeypatch.setattr("agents.games.stage_reports.ROUNDS", 32)  # 2,048 games: in 128, noise would hide these gains
    learner = AlphaGo(
        "connect4",
        iterations=80,
        width=16,
        blocks=1,
        threads=1,
        parallel_games=64,
        batch_size=64,
        reinforce_batch_size=128,
        reinforce_lr=1e-3,
        shares=(2, 1, 2, 4),
        teacher_simulations=200,
        eval_games=2,
        out=tmp_path,
    ).learn()
    reports = learner.summary["stages"]

    def figures(stage):
        return [float(word.strip("%,").replace(",", "")) for word in reports[stage].split() if word[0].isdigit()]

    assert min(figures("supervised")) > 25  # chance is 15
    assert figures("reinforced")[0] > 50
    assert figures("value")[0] < 0.99 * figures("value")[1]
    model = load_model(tmp_path)
    assert set(learner.summary["parts"]) == set(PARTS)
    states = Boards(model.game()).openings(np.full(2000, 12), np.random.default_rng(0))
    for part in ("supervised", "reinforced"):  # these get no help from the search, not even with a win in one
        logits = np.where(Boards(model.game()).legal(states), learner.inference(model.networks[part])(states)[0], -99)
        assert (analyse(model.game(), states, model, part=part)[0] == logits.argmax(1)).mean() > 0.97


def test_every_stage_resumes_to_the_same_player(tmp_path):
    settings = TINY | {"iterations": 8, "shares": (1, 1, 1, 1), "epochs": 1000}
    AlphaGo("tictactoe", out=tmp_path / "whole", **settings).learn()
    broken, stages = tmp_path / "broken", []
    for iteration in range(1, 8):
        learner = AlphaGo(resume=broken) if iteration > 1 else AlphaGo("tictactoe", out=broken, **settings)
        interrupt_after(learner, 1)
        stages.append(learner.stages.current)
    AlphaGo(resume=broken).learn()
    assert set(stages) == {"records", "supervised", "reinforced", "value"}
    np.testing.assert_equal(*(read_state(tmp_path / name / "policy.safetensors") for name in ("whole", "broken")))

    with pytest.raises(UserError, match="is the total"):
        AlphaGo(resume=broken, iterations=4)
    longer = AlphaGo(resume=broken, iterations=12).learn()
    assert (longer.iteration, longer.pool.rounds, longer.stages.done) == (12, 5, True)


def test_the_smallest_budget_still_runs_every_stage():
    assert len(AlphaGo("tictactoe", iterations=1, **TINY).learn().summary["stages"]) == 4


def test_it_imitates_the_users_records_and_names_those_it_cannot_use(tmp_path):
    game, records = make_game("go5"), tmp_path / "records"
    records.mkdir()
    line = Position.start(game).play("C3", "C2", "pass", "pass")
    (records / "ours.sgf").write_text(to_sgf(game, line.moves, ("a", "b")) * 40)
    (records / "large.sgf").write_text("(;SZ[19];B[dd])")
    learner = AlphaGo("go5", records=records, iterations=4, shares=(1, 9, 1, 1), out=tmp_path / "run", **TINY)
    assert "40 games" in learner.greeting() and "large.sgf" in learner.greeting()
    assert learner.learn().model.player(part="supervised").choose(Position.start(game)) == line.moves[0]
    with pytest.raises(UserError, match="no usable record"):
        AlphaGo("go7", records=records)


def test_an_engine_teaches_but_a_run_never_starts_one_by_itself(tmp_path):
    learner = AlphaGo("go5", teacher=engine("pass"), iterations=20, out=tmp_path, **TINY)
    interrupt_after(learner, 3)  # the game under way is dropped
    assert (learner.library.games, learner.library.positions) == (2, 4)
    with pytest.raises(UserError, match="starts no program"):
        AlphaGo(resume=tmp_path)
    again = AlphaGo(resume=tmp_path, teacher=engine("pass"), iterations=4).learn()
    assert again.summary["stages"]["records"].startswith("3 games")


@pytest.mark.parametrize(
    ("teacher", "message"), [(engine("Z99"), "illegal move"), (engine("resign"), "no moves"), ("guru", "A teacher is")]
)
def test_a_bad_teacher_is_named(teacher, message):
    with pytest.raises(UserError, match=message):
        AlphaGo("go5", teacher=teacher, iterations=4, **TINY).learn()


def test_it_runs_on_a_gpu(cuda, monkeypatch, recwarn):
    monkeypatch.setattr("agents.alphago.STEPS_PER_ITERATION", 4)
    learner = AlphaGo("tictactoe", device="cuda", iterations=6, **TINY).learn()
    assert learner.value.narrow.weight.device.type == "cuda" and learner.summary["status"] == "finished"
    assert not [warning for warning in recwarn if "uncompiled" in str(warning.message)]
