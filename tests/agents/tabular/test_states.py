import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import agents
from agents.core.inputs import as_inputs
from agents.q_learning import QLearning
from agents.tabular.policy import TablePolicy
from runkit.errors import UserError
from tests.toy_envs import Echo


def policy_for(space, **settings):
    return QLearning(lambda: Echo(space), **settings).policy


def rows(policy, observations):
    return [policy.states(as_inputs(policy.observations, policy.actions, one, None)[0]).item() for one in observations]


@pytest.mark.parametrize(
    ("space", "size"),
    [
        (Discrete(5, start=-2), 5),
        (MultiDiscrete([[2, 3], [1, 2]], start=[[1, -1], [7, 0]]), 12),
        (MultiBinary(3), 8),
        (Box(-1, 1, (2,), np.int32), 9),
        (Box(0, 1, (2,), bool), 4),
        (Tuple([Discrete(3), Dict(a=MultiBinary(1), b=Box(5, 6, (), np.uint8))]), 12),
    ],
)
def test_each_discrete_observation_has_its_own_row(space, size):
    space.seed(0)
    policy, samples = policy_for(space), [space.sample() for _ in range(200)]
    pairs = set(zip(map(repr, samples), rows(policy, samples), strict=True))
    assert len(policy.q) == len(pairs) == size
    assert {row for _, row in pairs} == set(range(size))


def test_bins_by_hand():
    policy = policy_for(Box(-10, 10, (2,)), bins=[2, 4], ranges=[-1, 1, 0, 8])
    assert rows(policy, [[-0.1, 1.9], [-0.1, 2], [0, 7], [-9, -9], [9, 9], [1e30, 0]]) == [0, 1, 7, 0, 7, 4]
    assert rows(policy_for(Box(0, 99, (1,), np.int64), bins=[4]), [[0], [24], [25], [99]]) == [0, 0, 1, 3]


@pytest.mark.parametrize("bound", [np.inf, 3e38, 1e4])
def test_absurd_bounds_give_way_to_what_is_seen(bound):
    def make():
        env = Echo(Box(np.float32([-bound, -50]), np.float32([bound, 50])))
        env.observe = lambda: env.np_random.uniform(2, 3, 2).astype(np.float32)
        return env

    bins = QLearning(make).policy.partition
    assert (*bins.low, *bins.high) == pytest.approx((2, -50, 3, 50), abs=0.02)


def test_binned_cartpole_is_solved_and_keeps_its_ranges(tmp_path):
    agent = QLearning("CartPole-v1").learn()
    assert agent.summary["eval_mean"] >= 475
    seen = np.random.default_rng(0).normal(0, 0.2, (500, 4))
    actions = [policy.predict(seen, deterministic=True)[0] for policy in (agent, agents.load(agent.save(tmp_path)))]
    assert np.array_equal(*actions)


@pytest.mark.parametrize(
    ("spaces", "settings", "message"),
    [
        ((MultiDiscrete([1000] * 3),), {}, r"2,000,000,000 values.*agents\.dqn"),
        ((Box(-1, 1, (3000,)),), {}, r"about 1e1432 values.*--bins"),
        ((Box(0, 255, (8, 8, 3), np.uint8),), {}, r"images.*agents\.dqn"),
        ((None, Box(-1, 1, (1,))), {}, r"continuous.*agents\.ppo"),
        ((None, MultiBinary(20)), {}, r"1,048,576.*agents\.ppo"),
        ((), {"bins": [2, 2, 2]}, "each of the 2"),
        ((), {"ranges": [0, 1]}, "LOW HIGH"),
        ((), {"ranges": [0, 1, 1, 0]}, "LOW HIGH"),
    ],
)
def test_refusals(spaces, settings, message):
    with pytest.raises(UserError, match=message):
        QLearning(lambda: Echo(*spaces), **settings)


@pytest.mark.parametrize("damage", [{"counts": [6]}, {"counts": [5, 1]}, {"low": [np.nan]}, {"q": [[np.nan] * 2] * 5}])
def test_a_damaged_table_is_not_loaded(damage):
    snapshot = policy_for(Discrete(5)).snapshot()
    snapshot["weights"] |= {name: np.array(values) for name, values in damage.items()}
    with pytest.raises(ValueError, match=r"fit|finite"):
        TablePolicy.from_snapshot(snapshot)
