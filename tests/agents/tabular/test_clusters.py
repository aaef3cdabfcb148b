from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import agents
from agents.q_learning import QLearning
from agents.tabular.clusters import Clusters, fit_clusters
from agents.tabular.states import states_of
from runkit.errors import UserError
from runkit.storage import read_state, write_state
from tests.agents.helpers import Match, interrupt_after, small, stored
from tests.toy_envs import Counter


@given(st.integers(1, 40), st.integers(1, 5), st.integers(0, 1000), st.booleans())
def test_the_lookup_finds_the_nearest_centre_after_scaling(count, width, seed, whole):
    rng = np.random.default_rng(seed)
    spread = 10.0 ** rng.integers(-3, 4, width)
    centres, points = rng.normal(0, 2, (count, width)), rng.normal(0, 4, (50, width))
    centres = (centres.round() if whole else centres) * spread  # whole ones tie and repeat
    clusters = Clusters(centres[np.argsort(centres[:, 0])], spread)
    distances = cdist(points, clusters.centres / spread)
    found = states_of((points * spread,), clusters.axes, clusters.lookup)
    assert distances[np.arange(50), found] == pytest.approx(distances.min(1))


def test_a_number_counts_whatever_its_units():
    rng = np.random.default_rng(0)
    corners = np.array([[0, 0], [0, 1e-3], [1e3, 0], [1e3, 1e-3]])
    sample = np.repeat(corners, 50, 0) + rng.normal(0, 0.01, (200, 2)) * corners[-1]
    clusters = fit_clusters(sample, 4, 0)
    assert sorted(states_of((corners,), clusters.axes, clusters.lookup)) == [0, 1, 2, 3]


def test_moved_centres_take_the_values_of_where_they_lie():
    policy = small(partial(Counter, 2), "q_learning", clusters=2).policy
    assert policy.partition.centres.tolist() == [[0], [1]]
    policy.q[:] = [[1, 2], [3, 4]]
    policy.move_to(Clusters(np.array([[0.6], [5.0]]), np.ones(1)))
    assert policy.q.tolist() == [[3, 4], [3, 4]] and policy.states((np.array([[2.0], [4.0]]),)).tolist() == [0, 1]


def test_centres_follow_the_agent_where_random_play_never_went():
    fixed, moving = (
        QLearning("MountainCar-v0", states="kmeans", clusters=256, refits=refits, steps=1_000_000, eval_every=0).learn()
        for refits in (0, 10)
    )
    assert fixed.policy.partition.centres[:, 0].max() < 0.1 < moving.policy.partition.centres[:, 0].max()
    assert moving.steps == 1_000_000


@pytest.mark.parametrize("algo", ["q_learning", "sarsa", "monte_carlo"])
def test_fewer_distinct_observations_than_clusters_are_learned_and_saved(algo, tmp_path):
    shown = np.array([[1000.0, 7], [1000.5, 7]])
    agent = small(partial(Match, spaces.Box(-np.inf, np.inf, (2,), np.float64), shown), algo, states="kmeans")
    assert agents.load(agent.learn(600).save(tmp_path)).predict(shown, deterministic=True)[0].tolist() == [0, 1]


def test_interruptions_change_nothing(tmp_path):
    settings = {"clusters": 16, "steps": 1600, "eval_every": 400}
    small("CartPole-v1", "q_learning", out=tmp_path / "whole", **settings).learn()
    agent = small("CartPole-v1", "q_learning", out=tmp_path / "broken", **settings)
    for _ in range(3):
        interrupt_after(agent, 13)
        agent = QLearning(resume=tmp_path / "broken")
    agent.learn()
    np.testing.assert_equal(stored(tmp_path / "broken"), stored(tmp_path / "whole"))


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("FrozenLake-v1", {"states": "kmeans"}, "already discrete"),
        ("CartPole-v1", {"states": "kmeans", "bins": (4,)}, "k-means has none"),
        ("CartPole-v1", {"states": "bins", "clusters": 9}, "go with --states kmeans"),
        ("CartPole-v1", {"clusters": 10**6}, "8192"),
    ],
)
def test_what_cannot_work_is_refused(env, settings, message):
    with pytest.raises(UserError, match=message):
        QLearning(env, **settings)


def test_damaged_centres_never_reach_the_kernel(tmp_path):
    path = small("CartPole-v1", "q_learning", clusters=4).save(tmp_path) / "policy.safetensors"
    state = read_state(path)
    state["weights"]["centres"] = state["weights"]["centres"][:, :2]
    write_state(path, state)
    with pytest.raises(UserError, match="clusters do not fit"):
        agents.load(tmp_path)
