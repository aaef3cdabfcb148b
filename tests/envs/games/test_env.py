"""Games against an opponent, as Gymnasium environments and as compiled batches."""

import re
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

from agents.core.pictures import Picture
from agents.games.players import Searcher
from envs.__main__ import listing
from envs.check import check
from envs.compiled import CompiledBatch
from envs.games.catalogue import make_game
from envs.games.env import GameEnv, TicTacToe
from envs.games.game import FIRST, SECOND, score
from envs.games.position import Position
from envs.keyboard import controls_for
from envs.own import BOARD
from envs.task import Task
from runkit.errors import UserError
from tests.agents.helpers import agent_class, python
from tests.envs.games.reversi import Reversi

REVERSI = "tests.envs.games.reversi:Reversi"


@pytest.fixture(autouse=True)
def no_window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setitem(GameEnv.metadata, "render_fps", 1000)


def episodes(env, count):
    """Of random legal actions: the last reward of each, and the position before each action."""
    env.reset(seed=0), env.action_space.seed(0)
    for _ in range(count):
        (_, info), over, seen = env.reset(), False, []
        while not over:
            seen.append(env.position)
            _, reward, over, _, info = env.step(env.action_space.sample(info["action_mask"]))
            assert over or reward == 0
        yield reward, seen


def random_actions(step, rng):
    return (step.mask * (1 + rng.random(step.mask.shape))).argmax(1, keepdims=True)


@pytest.mark.parametrize("id", BOARD)
def test_the_checkers(id):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(id).unwrapped)
    report = check(id, steps=300)
    assert not report.faults and not report.warnings and "masks" in report.facts and id in listing()


@pytest.mark.parametrize(
    ("entry", "kwargs"),
    [
        ("TicTacToe-v0", {"opponent": "playouts"}),
        ("ConnectFour-v0", {}),
        ("Go5-v0", {"max_episode_steps": 12, "komi": 0}),
        (REVERSI, {}),
    ],
)
def test_the_batch_and_the_class_agree(entry, kwargs):
    task, rng = Task(entry, kwargs), np.random.default_rng(0)
    envs, env = task.batch(3), task.single()
    assert isinstance(envs, CompiledBatch)
    step = envs.reset(0)
    for _ in range(20):
        env.reset()
        env.unwrapped.state[:], env.unwrapped.rng[:], ending = envs.state[1], envs.rng[1], (False, False)
        while not any(ending):
            assert np.array_equal(step.mask[1], env.unwrapped.action_masks())
            actions = random_actions(step, rng)
            step, (obs, reward, *ending, info) = envs.step(actions), env.step(actions[1, 0])
            assert (reward, *ending) == (step.reward[1], step.terminated[1], step.truncated[1])
            assert np.array_equal((step.final_obs if any(ending) else step.obs)[0][1], obs)
            assert np.array_equal((step.final_mask if any(ending) else step.mask)[1], info["action_mask"])


def test_resume_is_exact():
    first, second = Task("Go5-v0").batch(3), Task("Go5-v0").batch(3)
    step, rng = first.reset(0), np.random.default_rng(0)
    for _ in range(10):
        step = first.step(random_actions(step, rng))
    again = second.load_state_dict(first.state_dict())
    for _ in range(50):
        assert np.array_equal(step.mask, again.mask) and np.array_equal(step.obs, again.obs)
        actions = random_actions(step, rng)
        step, again = first.step(actions), second.step(actions)


@pytest.mark.parametrize("id", ["ConnectFour-v0", "Go5-v0", "Go7-v0", "Go9-v0"])
def test_the_default_encoder_sees_the_planes_as_they_are(id):
    env = gym.make(id, side="second").unwrapped
    obs, (_, rows, columns) = env.reset(seed=0)[0], env.game.shape
    seen = Picture(Task(id).observations.parts[0])(torch.from_numpy(obs[None]))[0].numpy()
    assert np.array_equal(seen[:, :rows, :columns], env.position.planes) and seen.sum() == env.position.planes.sum()


@pytest.mark.parametrize(("side", "sides"), [("first", {FIRST}), ("second", {SECOND}), ("random", {FIRST, SECOND})])
def test_sides_and_rewards_where_players_move_twice(side, sides):
    env, played, gaps, rewards = Reversi(side=side), set(), set(), set()
    for reward, seen in episodes(env, 100):
        assert all(position.mover == env.side for position in seen)
        assert reward == score(env.position.winner, env.side)
        assert np.array_equal(Position.start(env.game).play(*env.position.moves).state, env.position.state)
        played.add(env.side), rewards.add(reward), gaps.update(np.diff([len(position.moves) for position in seen]))
    assert played == sides and {1, 2, 3} <= gaps and rewards == {-1, 0, 1}


def test_an_illegal_action_loses():
    env = TicTacToe(side="second")
    taken = env.reset(seed=0)[1]["action_mask"].argmin()
    _, reward, terminated, _, info = env.step(taken)
    assert (reward, terminated, info["illegal_move"], len(env.position.moves)) == (-1, True, True, 1)
    assert not env.reset()[1]["illegal_move"]


@pytest.mark.parametrize("opponent", ["tactical", "playouts"])
def test_careful_opponents_take_wins_and_block_losses(opponent):
    def wins(position):
        return [move for move in np.flatnonzero(position.legal) if position.play(move).winner == position.mover]

    env, taken, blocked = TicTacToe(opponent), 0, 0
    for _ in episodes(env, 100):
        position = Position.start(env.game)
        for move in env.position.moves:
            if position.mover != env.side and wins(position):
                taken += 1
                assert move in wins(position)
            elif position.mover != env.side and wins(position.play(move)):
                assert all(wins(position.play(other)) for other in np.flatnonzero(position.legal))
            elif position.mover != env.side:
                blocked += any(wins(position.play(other)) for other in np.flatnonzero(position.legal))
            position = position.play(move)
    assert min(taken, blocked) > 10


def test_each_opponent_is_stronger_than_the_last():
    means = [np.mean([r for r, _ in episodes(TicTacToe(name), 400)]) for name in ("random", "tactical", "playouts")]
    assert means == sorted(means, reverse=True) and abs(means[0]) < 0.15 and means[-1] < -0.8


def test_any_player_can_be_the_opponent():
    searcher = Searcher(make_game("tictactoe"), simulations=20_000)
    task = Task("TicTacToe-v0", {"opponent": searcher})
    assert not task.native and task.batch(2).reset(0).mask.any(1).all()
    assert {reward for reward, _ in episodes(task.single().unwrapped, 40)} == {-1, 0}


def test_a_subclass_with_code_of_its_own_is_not_replaced_by_a_twin(tmp_path, monkeypatch):
    code = "from envs.games.env import GameEnv\nclass Shaped(GameEnv):\n    game = 'tictactoe'\n"
    (tmp_path / "shaped.py").write_text(code + "    def step(self, action): return super().step(action)")
    monkeypatch.syspath_prepend(tmp_path)
    assert not Task("shaped:Shaped").native


def test_mistakes():
    class Stubborn:
        def choose(self, position):
            return 4

    for kwargs in ({"opponent": "best"}, {"opponent": 3}, {"side": "black"}, {"side": []}, {"komi": "7"}, {"komi": 7}):
        with pytest.raises(UserError, match=next(iter(kwargs))):
            Task("TicTacToe-v0", kwargs)
    env = TicTacToe(Stubborn(), "first")
    env.reset()
    with pytest.raises(UserError, match=r"The opponent chose.*5 is not legal"):
        env.step(4)


def test_rendering_and_keys():
    for mode in ("rgb_array", "ansi"):
        env = gym.make("ConnectFour-v0", render_mode=mode)
        env.reset(seed=0)
        first = env.render()
        env.step(3)
        assert isinstance(first, str if mode == "ansi" else np.ndarray) and not np.array_equal(first, env.render())
    assert controls_for(env, "").actions[frozenset([ord("1")])] == 0


@pytest.mark.parametrize(("algo", "steps"), [("ppo", 30_000), ("dqn", 10_000), ("q_learning", 200_000)])
def test_agents_learn_tictactoe(algo, steps):
    """Random play scores 0."""
    agent = agent_class(algo)("TicTacToe-v0", steps=steps, eval_every=0, eval_episodes=300, seed=0).learn()
    assert agent.summary["eval_mean"] > 0.6


def test_the_manuals_examples_run(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "board-games.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "obstruction.py").write_text(next(block for block in blocks if "GAME = Game(" in block))
    done = python("-c", "\n".join(block for block in blocks if "GAME = Game(" not in block), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == re.findall(r"^print\(.*  # (.*)", page, re.MULTILINE)
    assert "Ready for training" in python("-m", "envs.check", "obstruction:Obstruction", cwd=tmp_path).stdout
