import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Text, Tuple

from envs.spaces import ActionLayout, ObservationLayout, space_from_json, space_to_json
from envs.task import Task
from runkit.errors import UserError
from tests.toy_envs import Echo, rollout

IMAGE = Box(0, 255, (8, 8, 3), np.uint8)
ACTIONS = [
    Discrete(3, start=-1),
    MultiDiscrete([[2, 3], [4, 5]], start=[[0, 1], [-2, 3]]),
    MultiBinary(3),
    MultiBinary([2, 2]),
    Box(-0.1, 0.1, (2,)),
    Box(2, 5, (2, 2), np.float64),
    Box(np.array([-np.inf, 0], np.float32), np.array([1, np.inf], np.float32)),
]
OBSERVATIONS = [
    *ACTIONS,
    Discrete(4, start=2),
    Box(-3, 3, (2,), np.int32),
    Box(0, 1, ()),
    IMAGE,
    Tuple([Discrete(32), Discrete(11), Discrete(2)]),
    Dict([("z", IMAGE), ("a", Tuple([Box(-1, 1, (3,)), Discrete(2)]))]),
]


@pytest.mark.parametrize("space", OBSERVATIONS, ids=str)
def test_json_round_trip(space):
    back = space_from_json(json.loads(json.dumps(space_to_json(space), allow_nan=False)))
    assert back == space
    assert ObservationLayout(back).parts == ObservationLayout(space).parts


@pytest.mark.parametrize("space", OBSERVATIONS, ids=str)
def test_observations_arrive_unchanged(space):
    batch = Task(Echo, {"observation_space": space}).batch(2)
    batch.reset(0)
    step = batch.step(np.zeros((2, 1), np.int64))
    for part, array in zip(batch.observations.parts, step.obs, strict=True):
        assert array.dtype == part.dtype
        np.testing.assert_allclose(array, [part.pick(env.shown) for env in batch.envs], rtol=1e-6)


@pytest.mark.parametrize("space", ACTIONS, ids=str)
def test_only_members_of_the_action_space_are_sent(space):
    batch = Task(Echo, {"action_space": space}).batch(2)
    rollout(batch, 20)
    assert [action in space for action in batch.envs[0].received] == [True] * 20


def test_choices_are_offset_and_reals_clipped():
    assert ActionLayout(Discrete(3, start=-1)).to_env(np.array([[0], [2]])).tolist() == [-1, 1]
    assert ActionLayout(Box(2, 5, (3,))).to_env(np.array([[0.0, 3, 9]])).tolist() == [[2, 3, 5]]


@pytest.mark.parametrize("shape", [(3, 64, 64), (64, 64, 3), (40, 40), (7, 7, 3)])
def test_images_stay_bytes(shape):
    (part,) = ObservationLayout(Box(0, 255, shape, np.uint8)).parts
    assert (part.kind, part.dtype) == ("image", np.uint8)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"observation_space": Dict({"mission": Text(5)})}, r"\['mission'\] is Text"),
        ({"observation_space": Sequence(Discrete(2))}, "Sequence"),
        ({"action_space": Tuple([Discrete(2)])}, "action space Tuple"),
    ],
)
def test_unsupported_spaces_are_named_at_once(kwargs, message):
    with pytest.raises(UserError, match=message):
        Task(Echo, kwargs)
