import importlib.util
import os
import subprocess
import sys
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from envs.adapter import GymBatch
from envs.check import check
from envs.preprocessing import Preprocessing
from envs.task import Task
from runkit.errors import UserError
from tests.toy_envs import Counter, Echo, Faulty, OneLegal, rollout

PONG, CATCH = "ALE/Pong-v5", "Catch-v0"
needs_ale = pytest.mark.skipif(importlib.util.find_spec("ale_py") is None, reason="needs the atari extra")


def task_of(source, kwargs=None, native=True, **preprocessing):
    return Task(source, kwargs, native=native, preprocessing=Preprocessing(**preprocessing))


class Stripes(Counter):
    """Red columns alternate 0 and 200, green fills the top half, and blue is the count."""

    def render(self):
        picture = np.zeros((16, 32, 3), np.uint8)
        picture[:, ::2, 0], picture[:8, :, 1], picture[..., 2] = 200, 50, self.count[0]
        return picture


def test_pixels_are_averages_over_areas_and_the_rendering_stays_whole():
    task = task_of(Stripes, pixels=True, pixel_size=8)
    with task.single("rgb_array") as env:
        env.reset()
        obs = env.step(0)[0]
        assert obs.dtype == np.uint8 and obs.tolist() == [[[100, 50, 1]] * 8] * 4 + [[[100, 0, 1]] * 8] * 4
        assert env.render().shape == (16, 32, 3)


def test_an_episodes_last_picture_is_kept():
    envs = task_of(Stripes, pixels=True, pixel_size=8, frame_stack=2).batch(1)
    envs.reset(0)
    step = [envs.step(np.zeros((1, 1), int)) for _ in range(3)][-1]
    assert (step.final_obs[0][0, :, 0, 0, 2].tolist(), step.obs[0][0, :, 0, 0, 2].tolist()) == ([2, 3], [0, 0])


def test_pixels_replace_a_space_that_we_cannot_take():
    class Wordy(Counter):
        def __init__(self, render_mode=None):
            super().__init__(render_mode=render_mode)
            self.observation_space = spaces.Text(5)

    assert task_of(Wordy, pixels=True).observations.space.shape == (64, 64, 3)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-1, 1, (2,), np.float64),
        spaces.Box(0, 255, (6, 6, 3), np.uint8),
        spaces.Discrete(3, start=2),
        spaces.MultiDiscrete([2, 3]),
        spaces.Dict(a=spaces.MultiBinary(2), b=spaces.Tuple([spaces.Discrete(4), spaces.Box(0, 1, ())])),
    ],
)
def test_stacks_are_those_of_gymnasiums_wrapper(space):
    task = task_of(partial(Echo, space), frame_stack=3)
    oracle = GymBatch([FrameStackObservation(Echo(space), 3) for _ in range(2)])
    assert task.frame_stack == 3 and task.observations.space == oracle.observations.space
    assert rollout(task.batch(2), 11) == rollout(oracle, 11) == rollout(GymBatch([task.single(), task.single()]), 11)


def test_stacks_survive_a_reused_array():
    task = task_of(Counter, {"reuse": True}, frame_stack=3)
    for envs in (task.batch(1), GymBatch([task.single()])):
        envs.reset(0)
        seen = [envs.step(np.zeros((1, 1), int)).obs[0].ravel().tolist() for _ in range(4)]
        assert seen == [[0, 0, 1], [0, 1, 2], [0, 0, 0], [0, 0, 1]]


def test_stacks_keep_masks_and_checks():
    assert len(rollout(task_of(OneLegal, frame_stack=2).batch(2), 12)) == 13  # it insists on legal actions
    with pytest.raises(UserError, match="at step 3, returned observation with shape"):
        rollout(task_of(Faulty, {"fault": "shape", "at": 3}, frame_stack=2).batch(1), 5)


@pytest.mark.parametrize("vector", [SyncVectorEnv, partial(AsyncVectorEnv, shared_memory=False)])
def test_stacks_over_a_vector_environment_with_or_without_fillers(vector):
    with closing(vector([partial(Counter, 2)])) as live:
        envs = task_of(live, frame_stack=2).batch(1)
        before, pairs = envs.reset(0).obs[0].ravel().tolist(), []
        while len(pairs) < 4:
            step = envs.step(np.zeros((1, 1), int))
            if step.filler is None or not step.filler[0]:
                pairs.append((before, (step.final_obs if step.truncated[0] else step.obs)[0].ravel().tolist()))
            before = step.obs[0].ravel().tolist()
    assert pairs == [([0, 0], [0, 1]), ([0, 1], [1, 2])] * 2


def test_a_stacked_twin_is_compiled_and_resumes_exactly():
    task = task_of("CartPole-v1", frame_stack=2)
    envs, plain, again = task.batch(3), Task("CartPole-v1").batch(3), task.batch(3)
    stacks, frames = rollout(envs, 60), rollout(plain, 60)
    assert task.native and any(any(row[2]) for row in frames[1:])
    for stack, frame, before in zip(stacks[1:], frames[1:], frames, strict=False):
        assert stack[0] == [
            [new if over else old, new] for old, new, over in zip(before[0], frame[0], frame[2], strict=True)
        ]
        assert [last for _, last in stack[4]] == frame[4]
    again.load_state_dict(envs.state_dict())
    assert rollout(again, 40, seed=None) == rollout(envs, 40, seed=None)
    assert task_of(Counter, frame_stack=2).batch(1).state_dict() == {}


@pytest.mark.parametrize("asked", [{"pixels": True}, {"frame_stack": 2}])
def test_a_table_does_not_describe_other_observations(asked):
    task = task_of("FrozenLake-v1", **asked)
    assert task.table is None and not task.native


def test_workers_give_the_same_pixels():
    task = task_of("CartPole-v1", pixels=True, pixel_size=16, frame_stack=2)
    with closing(task.batch(2, workers=2)) as shared, closing(task.batch(2)) as own:
        assert not task.native and rollout(shared, 25) == rollout(own, 25)


def test_our_games_draw_their_own_pixels_however_they_are_named():
    task, made = task_of(CATCH, pixels=True), task_of(lambda: gym.make(CATCH), pixels=True)
    assert task.native and task.kwargs == {} and not task_of(CATCH, pixels=True, pixel_size=32).native
    own = gym.make(CATCH, observation="pixels").reset(seed=0)[0]
    assert np.array_equal(task.single().reset(seed=0)[0], own) and np.array_equal(made.single().reset(seed=0)[0], own)
    assert task.batch(2).reset(0).obs[0].shape == (2, *own.shape)


@pytest.mark.parametrize("display", [{}, {"DISPLAY": ":987"}])
def test_pixels_need_no_display(display):
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "XDG_RUNTIME_DIR")
    environment = {name: value for name, value in os.environ.items() if name not in hidden} | display
    code = (
        "from envs.task import Task; from envs.preprocessing import Preprocessing;"
        "print(Task('CartPole-v1', preprocessing=Preprocessing(pixels=True)).batch(1).reset(0).obs[0].std() > 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], env=environment, text=True, capture_output=True)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_mujoco_environments_do_not_draw_in_each_others_contexts():
    pytest.importorskip("mujoco")
    try:
        first, second = (task_of(name, pixels=True).single() for name in ("Hopper-v5", "Reacher-v5"))
    except UserError as error:
        pytest.skip(str(error))
    with first:
        alone = first.reset(seed=0)[0]
        with second:
            second.reset(seed=0)
            assert alone.std() > 0 and np.array_equal(first.reset(seed=0)[0], alone)
        assert np.array_equal(first.reset(seed=0)[0], alone)


class Blank(Counter):
    def render(self):
        return None


@pytest.mark.parametrize(
    ("source", "asked", "message"),
    [
        (Echo, {"pixels": True}, "Echo cannot render"),
        (Blank, {"pixels": True}, "Blank cannot render.*not NoneType"),
        (Counter(), {"pixels": True}, "render_mode='rgb_array'"),
        (SyncVectorEnv([Counter]), {"pixels": True}, "vector environment"),
        (Counter, {"pixel_size": 32}, "Add --pixels"),
        (Counter, {"pixels": True, "atari": True}, "Choose one"),
        (Counter, {"atari": True}, "ALE's games"),
        ("CartPole-v1", {"atari": True}, "ALE's games"),
    ],
)
def test_what_cannot_be_done_is_refused_at_once(source, asked, message):
    with pytest.raises(UserError, match=message):
        task_of(source, **asked)


def test_a_ready_made_environment_is_wrapped_and_left_open():
    env = Stripes(render_mode="rgb_array")
    with closing(task_of(env, pixels=True).batch(1)) as envs:
        assert envs.reset(0).obs[0].shape == (1, 64, 64, 3)
    assert env.closed == 0


def test_the_checker_takes_the_same_preprocessing():
    report = check(Counter, {"reuse": True}, steps=20, preprocessing=Preprocessing(frame_stack=2))
    assert "(2, 1)" in report.facts["observations"] and "reuse observation" in report.warnings
    assert "cannot render" in check(Echo, preprocessing=Preprocessing(pixels=True)).faults["making"]


@needs_ale
def test_atari_is_gymnasiums_standard_preprocessing():
    kwargs = {"max_num_frames_per_episode": 150}  # so that games end
    task = Task("ALE/SpaceInvaders-v5", kwargs)
    made = [gym.make("ALE/SpaceInvaders-v5", frameskip=1, **kwargs) for _ in range(2)]
    expected = rollout(GymBatch([FrameStackObservation(AtariPreprocessing(env), 4) for env in made]), 40)
    assert (task.preprocessing, task.frame_stack) == (Preprocessing(atari=True, frame_stack=4), 4)
    assert any(any(row[3]) for row in expected[1:])
    with closing(task.batch(2, workers=1)) as shared:
        assert rollout(task.batch(2), 40) == expected == rollout(shared, 40)


@needs_ale
def test_an_atari_step_is_four_frames_and_limits_count_steps():
    task = Task(PONG)
    assert (task.entry, task.max_episode_steps) == (f"ale_py:{PONG}", 27_000)
    with Task(PONG, {"max_episode_steps": 3}).single("rgb_array") as env:
        start = env.reset(seed=0)[1]["episode_frame_number"]
        steps = [env.step(0) for _ in range(3)]
        assert [(info["episode_frame_number"] - start, cut) for *_, cut, info in steps] == [(4, 0), (8, 0), (12, 1)]
        assert 1 <= start <= 30 and env.render().shape == (210, 160, 3)


@needs_ale
def test_atari_preprocessing_is_only_assumed_for_a_screen_named_by_id():
    factory = partial(gym.make, f"ale_py:{PONG}")
    tasks = [Task(factory), task_of(PONG, atari=False), Task(PONG, {"obs_type": "ram"}), task_of(factory, atari=True)]
    assert [task.observations.space.shape for task in tasks] == [(210, 160, 3), (210, 160, 3), (128,), (4, 84, 84)]
    with pytest.raises(UserError, match="frameskip=1"):
        task_of(lambda: gym.wrappers.ClipReward(factory(), -1, 1), atari=True)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    with pytest.raises(UserError, match=r"ALE/Pong-v5 needs the atari extra"):
        Task(PONG)
