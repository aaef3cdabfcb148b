import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from envs.adapter import GymBatch
from envs.fields import BadField, read_mask
from envs.spaces import ActionLayout
from envs.task import Task
from runkit.errors import UserError
from tests.toy_envs import Counter, Echo, Faulty, OneLegal, rollout


@pytest.mark.parametrize("reuse", [False, True])
def test_the_last_pair_is_two_to_three(reuse):
    rows = rollout(Task(Counter, {"reuse": reuse}).batch(1), 4)
    assert [row[0] for row in rows] == [[[0]], [[1]], [[2]], [[0]], [[1]]]
    assert rows[3] == [[[0]], [1], [False], [True], [[3]]]
    assert rows[4] == [[[1]], [1], [False], [False], []]


def test_both_flags_are_kept():
    assert rollout(Task(Counter, {"ending": "both"}).batch(1), 3)[3][2:4] == [[True], [True]]


def test_on_step_sees_the_last_frame():
    frames = []
    rollout(GymBatch([Task(Counter).single("rgb_array")], on_step=lambda env: frames.append(env.render()[0, 0, 0])), 4)
    assert frames == [1, 2, 3, 1]


def test_seeds_suit_apis_of_32_bits():
    class Legacy(Counter):
        def reset(self, *, seed=None, options=None):
            return np.random.RandomState(seed).rand(1), {}

    assert len(np.unique(Task(Legacy).batch(8).reset(2**40).obs[0])) == 8


@pytest.mark.parametrize("length", [10, 1234])  # in the middle of an episode, and at its end
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan", "NaN in observation"),
        ("inf", "an infinite value in observation"),
        ("shape", r"observation with shape \(1,\), where its space has shape \(2,\)"),
        ("none", "observation = None"),
        ("reward", "a reward of NaN"),
        ("rewards", r"reward with shape \(2,\)"),
        ("flag", "terminated = None"),
        ("old", "4 values. Is it written for the old Gym API"),
    ],
)
def test_a_bad_answer_names_env_step_and_field(fault, message, length):
    batch = GymBatch([Faulty(at=-1), Faulty(fault, length=length)], "Faulty")
    with pytest.raises(UserError, match=rf"Faulty \(environment 1\), at step 1,234, returned {message}"):
        rollout(batch, 1234)


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (Discrete(3, start=2), 1, "observation = 1, which is outside"),
        (Discrete(3), 1.5, "outside"),
        (MultiDiscrete([2, 2]), np.array([0, 2]), "outside"),
        (Box(0, 255, (5, 5), np.uint8), np.full((5, 5), 0.5), "not bytes"),
        (Box(0, 1, (3,)), 0.5, r"shape \(\)"),
        (Dict({"goal": Discrete(2)}), {}, r"no observation\['goal'\]"),
    ],
)
def test_observations_that_numpy_would_silently_bend(space, value, message):
    env = Echo(space)
    env.observe = lambda: value
    with pytest.raises(UserError, match=f"first reset.*{message}"):
        GymBatch([env]).reset(0)


def test_loosely_typed_answers_are_taken():
    class Loose(Counter):
        def step(self, action):
            return [2], np.array([0.5]), np.False_, 1, {"other": 1}

    assert rollout(Task(Loose).batch(1), 1)[1] == [[[0]], [0.5], [False], [True], [[2]]]


class NoSeed(Counter):
    def reset(self):
        return np.zeros(1)


class NoInfo(Counter):
    def reset(self, seed=None):
        return np.zeros(2)


@pytest.mark.parametrize("old", [NoSeed, NoInfo])
def test_old_reset(old):
    with pytest.raises(UserError, match="old Gym API"):
        Task(old).batch(1).reset(0)


def test_the_users_own_exception_is_untouched():
    with pytest.raises(ZeroDivisionError):
        rollout(Task(Faulty, {"fault": "raise", "at": 2}).batch(1), 2)


@pytest.mark.parametrize("via", ["info", "method"])
def test_masks_belong_to_the_observation_even_after_a_reset(via):
    batch = Task(lambda: gym.Wrapper(OneLegal(via=via))).batch(3)
    step = batch.reset(0)
    for _ in range(12):
        assert np.argwhere(step.mask).tolist() == [[row, legal] for row, legal in enumerate(step.obs[0])]
        step = batch.step(step.obs[0][:, None])


@pytest.mark.parametrize("via", ["info", "method"])
def test_an_empty_mask(via):
    with pytest.raises(UserError, match="step 2, returned an empty action mask"):
        rollout(Task(OneLegal, {"via": via, "empty_at": 2}).batch(1), 3)


def test_forms_of_mask():
    two = ActionLayout(MultiDiscrete([2, 3]))
    assert read_mask((np.array([0, 1]), np.array([1, 0, 1])), two).tolist() == [0, 1, 1, 0, 1]
    assert read_mask([False, True, True, False, True], two).tolist() == [0, 1, 1, 0, 1]
    assert read_mask(np.array([0, 1, 2]), ActionLayout(MultiBinary(3))).tolist() == [1, 0, 0, 1, 1, 1]
    for mask, message in [([1, 1, 0, 0, 0], "choice 1"), ([1], "needs 5"), ([0, -np.inf, 0, 0, 0], "0 and 1")]:
        with pytest.raises(BadField, match=message):
            read_mask(mask, two)


def test_close_once():
    batch = Task(Counter).batch(2)
    batch.close(), batch.close()
    assert [env.closed for env in batch.envs] == [1, 1]
    assert batch.state_dict() == {}
