import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from hypothesis import given
from hypothesis import strategies as st

import agents
from agents.core.evaluation import evaluate
from agents.tabular.exact import exact_return, expectation, optimum
from agents.tabular.planning import Model, has_settled
from agents.value_iteration import ValueIteration, policy_sweep, value_sweep
from envs.tables import read_table
from envs.task import Task
from runkit.errors import UserError
from tests.agents.tabular.small_envs import Tabled, certain

methods = pytest.mark.parametrize("method", ["value", "policy"])


@pytest.fixture(autouse=True)
def short_trials(monkeypatch, request):
    if "fickle" not in request.node.name:
        monkeypatch.setattr("envs.claimed_tables.TRIAL_STEPS", 1000)


def solved(table, settings=None, **more):
    return ValueIteration(lambda: Tabled(table, limit=20, **more), eval_episodes=1, **settings or {}).learn()


@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(1, 3), st.floats(0, 0.95))
def test_both_methods_find_the_best_of_all_policies(seed, states, actions, gamma):
    rng, shape = np.random.default_rng(seed), (states, actions, 3)
    chance, after = rng.dirichlet(np.ones(3), shape[:2]), rng.integers(states, size=shape)  # next states repeat
    reward, ends = rng.normal(size=shape), rng.random(shape) < 0.2
    table = {
        s: {a: list(zip(chance[s, a], after[s, a], reward[s, a], ends[s, a], strict=True)) for a in range(actions)}
        for s in range(states)
    }
    moves = np.einsum("sak,sakt->sat", chance * ~ends, np.eye(states)[after])
    rewards, rows = (chance * reward).sum(2), np.arange(states)
    policies = map(list, itertools.product(range(actions), repeat=states))
    best = np.max([np.linalg.solve(np.eye(states) - gamma * moves[rows, pi], rewards[rows, pi]) for pi in policies], 0)

    model = Model.of(read_table(Tabled(table), "random"))
    for sweep in (value_sweep, policy_sweep):
        values = np.zeros(states)
        while not has_settled(values, values := sweep(model, values, gamma), 1e-12):
            pass
        assert values == pytest.approx(best, abs=1e-8)


@methods
def test_values_by_hand(method):
    """The ending leads back to state 0, as CliffWalking's goal leads on: nothing may follow it."""
    agent = solved(
        certain([(1, 0, False), (0, 1, False)], [(0, 20, True), (1, 0, False)]), {"gamma": 0.9, "method": method}
    )
    assert agent.best.q == pytest.approx(np.array([[18, 17.2], [20, 18]]))
    assert agent.summary["converged"] and agent.steps < 10


@methods
@pytest.mark.parametrize(
    ("env", "best", "planned"),
    [
        ("FrozenLake-v1", 0.744, 0.740),
        ("FrozenLake8x8-v1", 0.913, 0.863),
        ("CliffWalking-v1", -13, -13),
        ("Taxi-v4", 7.93, 7.93),
        ("Blackjack-v1", -0.043, -0.043),
    ],
)
def test_known_answers(env, best, planned, method, tmp_path):
    agent = ValueIteration(env, method=method).learn()
    assert optimum(agent.task) == pytest.approx(best, abs=5e-4)
    assert exact_return(agent.task, agents.load(agent.save(tmp_path))) == pytest.approx(planned, abs=5e-4)
    assert agent.summary["policy_steps"] == agent.steps


@pytest.mark.parametrize("env", ["FrozenLake-v1", "Taxi-v4", "Blackjack-v1"])
def test_exact_evaluation_agrees_with_sampling(env):
    agent = ValueIteration(env).learn()
    sampled = evaluate(agent.best.player(), agent.task.batch(20_000), 20_000, 0, 200)
    exact = expectation(agent.task.table, agent.best, agent.task.max_episode_steps or 200)
    assert sampled.mean == pytest.approx(exact.mean, abs=4 * exact.std / 20_000**0.5)
    assert (sampled.returns.std(), sampled.lengths.mean()) == pytest.approx((exact.std, exact.length), rel=0.02)


def test_no_table_no_exact_answer():
    task = Task("Taxi-v4", {"fickle_passenger": True})
    assert optimum(task) is None and optimum(Task("CartPole-v1")) is None
    with pytest.raises(UserError, match="no transition table"):
        exact_return(task, ValueIteration("Taxi-v4").best)


@methods
@pytest.mark.parametrize("gamma", [1, 0.1])
def test_the_policy_arrives_whatever_the_discount(method, gamma):
    """At 1, walking into a wall ties with walking on. At 0.1, the goal is worth less than the tolerance."""
    kwargs = {"desc": ["S" + "F" * 30 + "G"], "is_slippery": False}
    assert (
        ValueIteration("FrozenLake-v1", env_kwargs=kwargs, gamma=gamma, method=method).learn().summary["eval_mean"] == 1
    )


@methods
@pytest.mark.parametrize("reward", [1, -1])
def test_endless_sums_are_refused(method, reward):
    with pytest.raises(UserError, match="do not converge"):
        solved(certain([(0, reward, False)]), {"gamma": 1, "method": method})


def test_an_unfinished_plan_says_so_and_goes_on(tmp_path):
    assert ValueIteration("FrozenLake-v1", steps=5, out=tmp_path).learn().summary["converged"] is False
    resumed, whole = ValueIteration(resume=tmp_path, steps=5000).learn(), ValueIteration("FrozenLake-v1").learn()
    assert resumed.steps == whole.steps and np.array_equal(resumed.best.q, whole.best.q)
    assert ValueIteration(resume=tmp_path).learn().steps == whole.steps


def test_stopping_at_a_score():
    summary = ValueIteration("FrozenLake-v1", stop_at=0.7).learn().summary
    assert summary["eval_exact"] >= 0.7 and not summary["converged"]


def test_illegal_actions_are_not_planned_on():
    table = certain([(1, 0, False), (0, 1, True)], [(1, 9, True), (1, -1, True)])
    assert solved(table).summary["eval_mean"] == 9
    assert solved(table, masks=[[1, 1], [0, 1]]).summary["eval_mean"] == 1
    del table[1][0]
    agent = solved(table)
    assert agent.predict([0, 1], deterministic=True)[0].tolist() == [1, 1] and np.isfinite(agent.best.q).all()


def test_spaces_that_start_elsewhere():
    table = {
        2: {-1: [(1.0, 3, 0, False)], 0: [(1.0, 2, 0, True)]},
        3: {-1: [(1.0, 3, 0, True)], 0: [(1.0, 3, 1, True)]},
    }
    assert solved(table, first=2, first_action=-1).predict([2, 3], deterministic=True)[0].tolist() == [-1, 0]


COIN = [(0.5, 0, 0, False), (0.5, 1, 1, True)]


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ([(0.5, 0, 0, False)], "sum to 1"),
        ([(1.5, 0, 0, False), (-0.5, 1, 1, True)], "negative"),
        ([(1.0, 0, float("nan"), False)], "NaN"),
        ([(1.0, 2, 0, False)], r"malformed at P\[0\]\[0\]"),
        ([(1.0, 0, 0)], r"malformed at P\[0\]\[0\]"),
        ([(1.0, 1, 0, False)], "no actions"),
        ([(0.5, 0, 0, False), (0.5, 1, 2, True)], "contradicted.*reward 1"),
        ([(0.8, 0, 0, False), (0.2, 1, 1, True)], "contradicted.*chance of 0.2"),
    ],
)
def test_bad_tables(outcomes, message):
    with pytest.raises(UserError, match=message + ".*q_learning"):
        solved({0: {0: outcomes}}, truth={0: {0: COIN}, 1: {}})


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("CartPole-v1", "no transition table.*q_learning"),
        ("Pendulum-v1", "no transition table.*ppo"),
        (lambda: gym.wrappers.TransformReward(gym.make("CliffWalking-v1"), abs), "contradicted"),
        (lambda: gym.wrappers.FlattenObservation(gym.make("FrozenLake-v1")), "changes the spaces"),
        pytest.param(lambda: gym.make("Taxi-v4", fickle_passenger=True), "contradicted", id="fickle"),
    ],
)
def test_tasks_that_cannot_be_planned(env, message):
    with pytest.raises(UserError, match=message):
        ValueIteration(env)


def test_a_goal_thousands_of_steps_away_is_reached():
    agent = ValueIteration("GridWorld-v0", env_kwargs={"map": ["S" + "." * 3999 + "G"]}, eval_episodes=1).learn()
    assert (agent.summary["eval_mean"], agent.summary["converged"]) == (-4000, True)


def test_a_users_table_is_scored_on_enough_episodes_and_has_a_curve():
    class Lake(FrozenLakeEnv):
        pass

    agent = ValueIteration(Lake, env_kwargs={"max_episode_steps": 100}).learn()
    assert agent.summary["eval_episodes"] == 100 and "eval/mean_reward" in agent.trainer.history[-1]
