import os
import signal
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents.games.players import Searcher
from agents.search.evaluators import Mixed, Remembering
from agents.search.playouts import Playouts, pattern_count
from agents.search.search import Search
from agents.search.tree import NODE, PUCT, UCT
from envs.games.boards import Boards
from envs.games.catalogue import make_game
from envs.games.game import ONGOING
from envs.games.position import Position
from runkit import signals
from runkit.errors import UserError
from runkit.threads import side_by_side
from tests.agents.search.solving import all_of_tictactoe, exact_values, mistakes


def arbitrary(game):
    """An evaluator whose answers follow from the position alone."""
    weights = np.random.default_rng(0).normal(size=(np.prod(game.shape), 1 + len(game.moves))) / 8

    def of_planes(planes):
        out = (planes.reshape(len(planes), -1, 1) * weights).sum(1).astype(np.float32)
        return out[:, 1:], np.tanh(out[:, 0])

    def evaluate(states):
        return of_planes(Boards(game).planes(states))

    evaluate.of_planes = of_planes
    return evaluate


def searched(name, moves, evaluator=None, simulations=200):
    game = make_game(name)
    searcher = Searcher(game, evaluator and evaluator(game), simulations=simulations)
    return searcher.think(Position.start(game).play(*moves))


@pytest.mark.parametrize("evaluator", [None, arbitrary])
@pytest.mark.parametrize("moves", ["121212", "2131617"])
def test_a_win_in_one_is_worth_one_to_either_colour(evaluator, moves):
    analysis = searched("connect4", moves, evaluator)
    assert (analysis.move, analysis.value, analysis.proven) == (0, 1.0, True)


@pytest.mark.parametrize("evaluator", [None, arbitrary])
def test_a_lost_position_is_worth_minus_one_and_a_drawn_one_nothing(evaluator):
    assert searched("connect4", "33445", evaluator)[1:3] == (-1.0, True)
    assert searched("tictactoe", "12354687", evaluator)[:3] == (8, 0.0, True)


def test_a_pass_that_ends_go_is_found_when_it_wins_and_shunned_when_it_loses():
    for moves in (["C3", "pass"], ["C3", "A1", "pass"]):  # black has the whole board; white has the komi
        assert searched("go5", moves)[:3] == (25, 1.0, True)
    behind = searched("go5", ["pass", "C3", "C2", "pass"])
    assert behind.values[25] == -1 and behind.move != 25


@pytest.mark.parametrize("evaluator", [None, arbitrary])
def test_search_makes_no_mistake_in_tictactoe_and_its_proofs_are_right(evaluator):
    game, (states, values) = make_game("tictactoe"), all_of_tictactoe()
    assert len(states) == 4520
    search = Search(game, evaluator and evaluator(game), trees=len(states), memory=2**31)
    search.plant(states)
    search.run(3000)
    found = search.findings()
    assert mistakes(values, found.move) == 0
    assert found.proven.mean() > 0.95
    np.testing.assert_array_equal(found.value[found.proven], np.nanmax(values, 1)[found.proven])
    legal = ~np.isnan(values)
    assert (found.worst_case[legal] <= values[legal]).all() and (values[legal] <= found.best_case[legal]).all()
    policy = found.policy()
    np.testing.assert_allclose(policy.sum(1), 1, rtol=1e-6)
    assert mistakes(values[found.proven], policy.argmax(1)[found.proven]) == 0


def test_connect_four_endings_are_solved():
    game, rng = make_game("connect4"), np.random.default_rng(0)
    states = Boards(game).openings(np.full(300, 200), rng)
    states = states[(states[:, 2] >= 33) & (states[:, 2] < 41)][:40]
    values = np.array([exact_values(game, state, {}) for state in states])
    search = Search(game, trees=len(states))
    search.plant(states)
    search.run(100_000)
    found = search.findings()
    assert len(states) > 10 and found.proven.all() and mistakes(values, found.move) == 0
    np.testing.assert_array_equal(found.value, np.nanmax(values, 1))


@pytest.mark.parametrize("others", [0.0, -np.inf])
def test_a_network_that_likes_only_an_illegal_move_gives_equal_priors(others):
    game = make_game("connect4")

    def evaluate(states):
        return np.tile([1000.0, *[others] * 6], (len(states), 1)), np.zeros(len(states))

    search = Search(game, evaluate)
    search.plant(Position.start(game).play(*"111111").state[None])
    search.run(1)
    np.testing.assert_allclose(search.findings().priors[0], [0, *[1 / 6] * 6], rtol=1e-6)


def check_tree(search, tree):
    nodes = search.forest.nodes[tree, : search.forest.used[tree]]
    assert not nodes["waiting"].any() and not nodes["needs_priors"].any()
    assert (np.abs(nodes["total"]) <= nodes["visits"] + 1e-6).all()
    assert nodes["children"].sum() == len(nodes) - 1
    for at in np.flatnonzero(nodes["children"]):
        children = nodes[nodes["first"][at] :][: nodes["children"][at]]
        assert (children["parent"] == at).all() and len(set(children["move"])) == len(children)
        assert children["visits"].sum() <= nodes["visits"][at]


@given(
    name=st.sampled_from(["connect4", "go5"]),
    puct=st.booleans(),
    width=st.sampled_from([1, 8]),
    room=st.sampled_from([0, 100, 10_000]),
    seed=st.integers(0, 1000),
)
def test_trees_stay_whole_through_search_and_reuse_in_any_room(name, puct, width, room, seed):
    game, rng = make_game(name), np.random.default_rng(seed)
    rule, memory = PUCT if puct else UCT, 3 * room * NODE.itemsize
    search = Search(game, arbitrary(game), trees=2, selection=rule, width=width, memory=memory, seed=seed)
    search.plant(Boards(game).openings(np.array([2, 6]), rng))
    for _ in range(3):
        before = search.visits.copy()
        search.run(60)
        found = search.findings()
        assert ((search.visits == before + 60) | found.proven).all()
        assert Boards(game).legal(search.forest.states)[[0, 1], found.move].all()
        assert (search.forest.used <= max(room, len(game.moves) + 1)).all()
        search.advance(found.move)
        if room == 10_000 and not found.proven.any():
            np.testing.assert_array_equal(search.visits, found.visits[[0, 1], found.move])
        check_tree(search, 0), check_tree(search, 1)
        if (Boards(game).winners(search.forest.states) != ONGOING).any():
            break


def test_a_tree_grows_the_same_alone_as_among_others():
    game = make_game("connect4")
    states = Boards(game).openings(np.arange(5), np.random.default_rng(1))
    together, alone = Search(game, arbitrary(game), trees=5), Search(game, arbitrary(game))
    together.plant(states), together.run(100)
    for tree, state in enumerate(states):
        alone.plant(state[None]), alone.run(100)
        np.testing.assert_array_equal(alone.findings().visits[0], together.findings().visits[tree])


def test_advancing_leaves_finished_games_alone_and_refuses_an_illegal_move():
    game = make_game("connect4")
    search, states = (
        Search(game, trees=2),
        np.array([Position.start(game).play(*line).state for line in ("1212121", "11111")]),
    )
    search.plant(states)
    search.advance(np.array([0, 0]))
    assert (search.forest.states == states).all(1).tolist() == [True, False]
    for move in (0, 7, -1):
        with pytest.raises(UserError, match="tree 1 is not legal"):
            search.advance(np.array([0, move]))


def test_a_second_ctrl_c_stops_searches_on_other_threads():
    def search(index):
        if index:
            for _ in range(2):
                time.sleep(0.05)
                os.kill(os.getpid(), signal.SIGINT)
        Search(make_game("go9"), memory=2**20).run(simulations=10**9)

    with pytest.raises(KeyboardInterrupt), signals.deferred():
        side_by_side(search, [0, 1])


def test_a_searcher_keeps_its_tree_only_while_positions_follow_on():
    game = make_game("connect4")
    searcher, start = Searcher(game, simulations=2000), Position.start(game)
    searcher.think(start)
    assert searcher.think(start.play("4", "4"), simulations=1).visits.sum() > 10
    assert searcher.think(start.play("4", "3"), simulations=1).visits.sum() == 1


def test_a_budget_in_seconds_ends_and_even_none_gives_a_legal_move():
    game = make_game("go9")
    assert Searcher(game, seconds=0.05).think(Position.start(game)).visits.sum() > 0
    assert Position.start(game).legal[Searcher(game, arbitrary(game), seconds=0).choose(Position.start(game))]


@pytest.mark.parametrize("answer", [(np.zeros((1, 6)), np.zeros(1)), (np.zeros((1, 7)), np.full(1, np.nan))])
def test_a_bad_evaluator_is_named_and_leaves_the_search_usable(answer):
    game = make_game("connect4")
    search = Search(game, lambda states: answer)
    with pytest.raises(UserError, match="evaluator"):
        search.run(5)
    search.evaluator = arbitrary(game)
    search.run(5)
    assert search.visits[0] == 5


def test_random_playouts_of_tictactoe_have_the_known_odds():
    """The first player wins 737 of 1,260 random games, and loses 363."""
    game = make_game("tictactoe")
    for weights in (None, np.zeros(9)):
        values = Playouts(game, weights)(Boards(game).starts(100_000))[1]
        assert [(values == 1).mean(), (values == -1).mean()] == pytest.approx([737 / 1260, 363 / 1260], abs=0.006)


def test_playouts_follow_their_policy():
    game = make_game("connect4")
    weights = np.zeros(pattern_count(game))
    weights[7 + 16 :] = 30  # the patterns of a winning move
    states = np.tile(Position.start(game).play(*"121212").state, (200, 1))
    assert Playouts(game, weights)(states)[1].min() == 1 > Playouts(game)(states)[1].mean()


def test_the_mix():
    def constant(logit, value):
        return lambda states: (np.full((1, 2), logit), np.array([value], np.float32))

    logits, values = Mixed(constant(3, 9), constant(4, 0.2), constant(5, -1), 0.25)(np.zeros((1, 1)))
    assert logits.tolist() == [[3, 3]] and values[0] == pytest.approx(-0.1)


@pytest.mark.parametrize("size", [3, 2**12])
def test_remembering_changes_no_answer(size):
    game, asked = make_game("connect4"), []
    direct = arbitrary(game)
    remembering = Remembering(game, lambda planes: asked.append(len(planes)) or direct.of_planes(planes), size)
    states = Boards(game).openings(np.arange(40) % 8, np.random.default_rng(0))
    for _ in range(2):
        np.testing.assert_equal(remembering(states), direct(states))
    assert sum(asked) < (80 if size == 3 else 42)
