"""`agents.record` and `Recorder`. The oracles are counters, and policies asked again about what was recorded."""

import os
import signal
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import agents
from agents import record as command
from agents.imitation.demonstrations import Demonstrations
from agents.imitation.recorder import Recorder
from envs.preprocessing import Preprocessing
from envs.task import Task
from runkit.episodes import Recording, frames
from runkit.errors import UserError
from tests.agents.helpers import small
from tests.toy_envs import Counter, Echo, OneLegal

COUNTER = "tests.toy_envs:Counter"


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    monkeypatch.setattr("runkit.loop.draw_learning_curve", lambda *_: None)


def record(out, run="random", **flags):
    return command.record(command.Config(run=str(run), out=str(out), **flags))


@pytest.mark.parametrize("ending", ["terminated", "truncated", "both", "never"])
def test_episodes_end_with_their_own_last_observation(tmp_path, ending):
    recording = record(tmp_path, env=COUNTER, env_kwargs={"ending": ending, "reuse": True}, episodes=2, max_steps=3)
    assert recording["observation0"].ravel().tolist() == [0, 1, 2] * 2
    assert recording["final0"].ravel().tolist() == recording.returns().tolist() == [3, 3]
    assert recording.terminated.tolist() == [ending in ("terminated", "both")] * 2


@pytest.mark.parametrize("piece", [2, 1000])
@pytest.mark.parametrize(("steps", "lengths"), [(2, [2]), (7, [5, 2]), (8, [5, 3]), (10, [5, 5])])
def test_steps_are_exact_however_an_episode_is_buffered(tmp_path, monkeypatch, piece, steps, lengths):
    monkeypatch.setattr(command, "LONGEST_PIECE", piece)
    recording = record(tmp_path, env=COUNTER, env_kwargs={"length": 5, "ending": "terminated"}, steps=steps)
    assert recording.lengths.tolist() == recording["final0"].ravel().tolist() == lengths
    assert recording["observation0"].ravel().tolist() == [step % 5 for step in range(steps)]
    assert recording.terminated.tolist() == [length == 5 for length in lengths]


def test_an_endless_episode_is_capped(tmp_path, monkeypatch):
    monkeypatch.setattr("agents.core.evaluation.DEFAULT_CAP", 9)
    assert record(tmp_path, env=COUNTER, env_kwargs={"ending": "never"}, episodes=1).steps == 9


def test_episodes_played_side_by_side_stay_apart(tmp_path):
    recording = record(tmp_path / "a", env="CartPole-v1", episodes=30)
    episodes = np.split(recording["observation0"], recording.starts[1:])
    for states, last in zip(episodes, recording["final0"], strict=True):
        states = np.vstack([states, last])
        np.testing.assert_allclose(np.diff(states[:, 2]), 0.02 * states[:-1, 3], atol=1e-6)
        assert (np.abs(states[:, 2]) > np.radians(12)).nonzero()[0].tolist() == [len(states) - 1]
    assert len(np.unique(recording["final0"], axis=0)) == 30
    assert record(tmp_path / "b", env="CartPole-v1", episodes=30).lengths.tolist() == recording.lengths.tolist()


def test_ctrl_c_keeps_the_whole_episodes(tmp_path):
    class Interrupted(Counter):
        taken = 0

        def step(self, action):
            self.taken += 1
            if self.taken == 8:
                os.kill(os.getpid(), signal.SIGINT)
            return super().step(action)

    with pytest.raises(KeyboardInterrupt):
        record(tmp_path, env=Interrupted)
    assert Recording(tmp_path).lengths.tolist() == [3, 3]


@pytest.mark.parametrize(
    "action_space",
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 2]]),
        spaces.MultiBinary(3),
        spaces.Box(np.array([2, -np.inf, 5]), np.array([3, np.inf, np.inf]), dtype=np.float64),
    ],
)
def test_any_space_is_recorded_as_the_environment_knew_it(tmp_path, action_space):
    seen = spaces.Dict(a=spaces.Tuple([spaces.Discrete(3, start=2), spaces.MultiBinary(2)]), b=spaces.Box(0, 1, (2, 2)))
    made = []
    recording = record(tmp_path, env=lambda: made.append(Echo(seen, action_space)) or made[-1], episodes=2)
    np.testing.assert_allclose(recording["action"], made[-1].received, rtol=1e-6)
    last = made[-1].shown  # the first observation of an episode that is not recorded
    assert [recording[f"observation{i}"].shape[1:] for i in range(3)] == [np.shape(x) for x in (*last["a"], last["b"])]
    assert set(recording["observation0"]) <= {2, 3, 4}


def test_masks_are_obeyed_and_kept(tmp_path):
    recording = record(tmp_path, env=partial(OneLegal, 50), episodes=2)
    assert recording["mask"].nonzero()[1].tolist() == recording["action"].tolist() == recording["observation0"].tolist()


@pytest.mark.parametrize("remembers", [False, True], ids=["a table", "a memory and a stack"])
def test_a_runs_actions_are_those_of_predict(tmp_path, remembers):
    run = Path(__file__).parents[1] / "stored" / "q_learning-format-1"
    if remembers:
        settings = {"memory": "rnn", "memory_size": 16, "frame_stack": 2, "hidden": (), "compile": False}
        run = small("FrozenLake-v1", native=False, **settings).save(tmp_path / "run")
    recording, policy = record(tmp_path / "data", run, episodes=3, max_steps=9, native=False), agents.load(run)
    task = Task("FrozenLake-v1", preprocessing=Preprocessing.stored_in(recording.header.task))
    (seen,), state = Demonstrations(recording, task).observations(np.arange(recording.steps)), None
    for step, observation in enumerate(seen):
        action, state = policy.predict(observation, state, [step in recording.starts], deterministic=True)
        assert action == recording["action"][step]


def test_a_run_that_sees_numbers_can_be_filmed(tmp_path):
    run = small(COUNTER, frame_stack=2, compile=False).save(tmp_path / "run")
    recording = record(tmp_path / "data", run, episodes=2, pixels=True, pixel_size=8)
    assert frames(tmp_path / "data").shape == (6, 8, 8, 3)
    assert frames(tmp_path / "data")[:, 0, 0, 0].tolist() == [0, 1, 2] * 2 and (recording["final0"] == 3).all()


def test_stacks_are_stored_as_frames_and_made_again(tmp_path):
    recording = record(tmp_path, env=COUNTER, episodes=2, frame_stack=3)
    assert recording["observation0"].shape == (6, 1)
    task = Task(COUNTER, {"length": 3}, preprocessing=Preprocessing(frame_stack=3))
    env = task.single()
    expected = [env.reset()[0], env.step(0)[0], env.step(0)[0]] * 2
    np.testing.assert_array_equal(Demonstrations(recording, task).observations(np.arange(6))[0], expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "Name an environment"),
        ({"env": COUNTER, "episodes": 1, "steps": 1}, "not both"),
        ({"env": COUNTER, "pixel_size": 8}, "Add --pixels"),
        ({"env": "tests.toy_envs:Faulty", "env_kwargs": {"at": 2}}, "NaN"),
    ],
)
def test_mistakes_leave_nothing_behind(tmp_path, flags, message):
    with pytest.raises(UserError, match=message):
        record(tmp_path / "data", **flags)
    assert not list(tmp_path.iterdir())


EPISODE = {"observations": [[0], [1], [2]], "actions": [0, 1], "masks": [[1, 1], [0, 1]], "terminated": True}


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"observations": [[0], [1]]}, "2 actions and 2 observations"),
        ({"observations": [[0], [np.nan], [2]]}, "NaN"),
        ({"observations": [[0, 0]] * 3}, "shape"),
        ({"actions": [0, 2]}, "step 1 lies outside"),
        ({"actions": [0.5, 1]}, "step 0 lies outside"),
        ({"actions": ["left", "right"]}, "not members"),
        ({"actions": [0, 0]}, "mask forbids"),
        ({"masks": [[1, 1], [1]]}, "masks must be"),
        ({"masks": None}, "takes.*mask"),
    ],
)
def test_a_wrong_episode_of_your_own_is_refused_and_spoils_no_other(tmp_path, wrong, message):
    with Recorder(tmp_path, Counter) as recorder:
        recorder.add(**EPISODE)
        with pytest.raises(UserError, match=message):
            recorder.add(**EPISODE | wrong)
        recorder.add(**EPISODE)
    assert Recording(tmp_path)["action"].tolist() == [0, 1, 0, 1]
    assert Recording(tmp_path)["final0"].tolist() == [[2], [2]]
