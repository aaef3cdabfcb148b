import itertools

import gymnasium as gym
import numpy as np
import pytest

from envs.task import Task
from runkit.errors import UserError

CUES, CORRIDOR, JUNCTION = [[1, 0, 0, 0], [0, 1, 0, 0]], [0, 0, 1, 0], [0, 0, 0, 1]


@pytest.mark.parametrize("length", [1, 2, 3])
def test_only_the_last_action_counts_and_none_changes_what_is_seen(length):
    """So a policy without memory does the same at the junction for either cue, and is right for one."""
    env, cues = Task("TMaze-v0", {"length": length}).single(), set()
    for seed, actions in itertools.product(range(8), itertools.product((0, 1), repeat=length + 1)):
        cue = CUES.index(env.reset(seed=seed)[0].tolist())
        seen, rewards, ended, _, _ = zip(*map(env.step, actions), strict=True)
        assert [obs.tolist() for obs in seen[:-1]] == [CORRIDOR] * (length - 1) + [JUNCTION]
        assert rewards == (0,) * length + (actions[-1] == cue,)
        assert ended == (False,) * length + (True,)
        cues.add(cue)
    assert cues == {0, 1}


def test_the_return_is_the_rate_of_success():
    envs = Task("TMaze-v0", {"length": 20}).batch(4000)
    cues = envs.reset(0).obs[0][:, :2].argmax(1)[:, None]
    assert sum(envs.step(cues).reward.mean() for _ in range(21)) == 1
    assert sum(envs.step(cues).reward.mean() for _ in range(21)) == pytest.approx(0.5, abs=0.03)  # an old cue


def test_the_picture_shows_the_cue_only_at_the_start():
    env, films = Task("TMaze-v0", {"length": 3}).single("rgb_array"), {}
    for seed in range(8):
        cue = CUES.index(env.reset(seed=seed)[0].tolist())
        films[cue] = [env.render(), *(env.step(cue) and env.render() for _ in range(3))]
    assert [np.array_equal(*pair) for pair in zip(films[0], films[1], strict=True)] == [False, True, True, True]


@pytest.mark.parametrize("length", [0, -1, 5001, 2.5, "10", True, None])
def test_bad_lengths(length):
    with pytest.raises(UserError, match="whole number from 1 to 5000"):
        Task("TMaze-v0", {"length": length})


@pytest.mark.parametrize(("balancing", "ending"), [(False, (True, False)), (True, (False, True))])
def test_cartpole_is_gymnasiums_less_the_velocities(balancing, ending):
    ours, theirs = Task("CartPoleNoVelocity-v0").single(), gym.make("CartPole-v1")
    ours.reset(seed=0), theirs.reset(seed=0)
    flags = (False, False)
    while not any(flags):
        theirs.unwrapped.state = _, velocity, angle, spin = ours.unwrapped.state.copy()
        action = int(angle + spin + 0.1 * velocity > 0) if balancing else 1
        (obs, reward, *flags, _), (full, *expected, _) = ours.step(action), theirs.step(action)
        np.testing.assert_allclose(obs, full[[0, 2]], atol=1e-6)
        assert [reward, *flags] == expected
    assert tuple(flags) == ending
