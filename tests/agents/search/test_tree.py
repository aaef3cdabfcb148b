import math

import numpy as np
import pytest

from agents.search import tree
from agents.search.tree import NODE, Selection
from envs.games.game import DRAW, FIRST, ONGOING, SECOND

NO_NOISE = np.zeros(3, np.float32)


def family(mover=FIRST, **children):
    """A root with three children."""
    nodes = np.zeros(4, NODE)
    nodes["winner"], nodes["parent"], nodes["move"] = ONGOING, [-1, 0, 0, 0], [0, 0, 1, 2]
    for field, values in children.items():
        nodes[field][1:] = values
    nodes["first"][0], nodes["children"][0], nodes["mover"][0] = 1, 3, mover
    nodes["visits"][0], nodes["total"][0] = nodes["visits"].sum(), nodes["total"].sum()
    return nodes


def test_the_two_formulas():
    assert tree.uct(0.5, 4, math.log(100), 2.0) == pytest.approx(2.64597, abs=1e-5)
    assert tree.puct(0.5, 4, 10.0, 0.25, 2.0) == pytest.approx(1.5)


@pytest.mark.parametrize(("mover", "c", "child"), [(FIRST, 0.1, 1), (SECOND, 0.1, 2), (FIRST, 1.0, 3)])
def test_uct_weighs_the_movers_value_against_few_visits(mover, c, child):
    nodes = family(mover, visits=[50, 49, 1], total=[25, -20, 0])
    assert tree.select(nodes, 0, Selection(False, c), NO_NOISE) == child


def test_uct_tries_every_move_once_but_puct_follows_its_priors():
    nodes = family(visits=[5, 0, 0], total=[4, 0, 0], prior=[0.9, 0.01, 0.09])
    assert [tree.select(nodes, 0, rule, NO_NOISE) for rule in (tree.UCT, tree.PUCT)] == [2, 1]


def test_a_waiting_simulation_counts_as_a_loss_for_either_mover():
    for mover in (FIRST, SECOND):
        nodes = family(mover, visits=[2, 2, 2], waiting=[1, 0, 1], prior=1 / 3)
        assert tree.select(nodes, 0, tree.PUCT, NO_NOISE) == 2


def test_noise_is_only_at_the_root():
    nodes, noise = family(prior=[0.6, 0.2, 0.2]), np.array([0, 0, 1], np.float32)
    assert tree.select(nodes, 0, Selection(True, 2.0, noise=0.5), noise) == 3
    assert tree.select(nodes, 0, tree.PUCT, noise) == 1
    lower = np.concatenate([nodes, nodes[:1]])
    assert tree.select(lower, 4, Selection(True, 2.0, noise=0.5), noise) == 1


@pytest.mark.parametrize(
    ("winners", "depths", "expected"),
    [
        ([ONGOING, FIRST, FIRST], [0, 6, 2], (FIRST, 3)),
        ([SECOND, SECOND, SECOND], [1, 5, 3], (SECOND, 6)),
        ([SECOND, DRAW, SECOND], [1, 2, 1], (DRAW, 3)),
        ([SECOND, DRAW, ONGOING], [1, 2, 0], (ONGOING, 0)),
    ],
)
def test_proofs(winners, depths, expected):
    nodes = family(winner=winners, depth=depths)
    tree.prove(nodes, 0)
    assert (nodes["winner"][0], nodes["depth"][0]) == expected


def test_priors_are_a_softmax_over_the_moves_that_are_not_lost():
    nodes = family(winner=[ONGOING, SECOND, ONGOING])
    tree.set_priors(nodes, 0, np.log(np.array([1, 100, 3], np.float32)))
    np.testing.assert_allclose(nodes["prior"][1:], [0.25, 0, 0.75], rtol=1e-6)
