"""A run's preprocessing follows it through every command."""

import json
from contextlib import closing

import imageio.v3 as iio
import numpy as np
import pytest
from sb3_contrib import RecurrentPPO

from agents import evaluate, watch
from agents.compare import CompareConfig, compare
from agents.core import resolving
from agents.core.loading import load_task
from agents.ppo import PPO
from agents.study import folder as study_folder
from agents.study.baselines import Baseline, build_model
from agents.study.matchup import prepare
from agents.study.translation import Translation
from agents.study.trial import run_trial
from agents.viewer.episodes import Player
from envs.preprocessing import Preprocessing
from envs.task import Task
from runkit.errors import UserError
from tests.agents.helpers import SMALL, interrupt_after, python, small, stored
from tests.toy_envs import Counter, Echo

COUNTER = "tests.toy_envs:Counter"
PIXELS = {"pixels": True, "pixel_size": 8, "frame_stack": 2}
TINY = SMALL["ppo"] | {"steps": 32, "eval_episodes": 1, "compile": False}


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_run_on_stacked_pixels_resumes_and_is_scored_and_watched(algo, tmp_path):
    run = tmp_path / "run"
    small(COUNTER, algo, **PIXELS, compile=False, steps=64, out=run).learn()
    resumed = type(small(COUNTER, algo, compile=False))(resume=run, steps=96).learn()
    assert resumed.steps == 96 and resumed.task.observations.space.shape == (2, 8, 8, 3)
    assert evaluate.score(evaluate.Config(run=str(run), episodes=2))["returns"] == [3, 3]
    other = evaluate.Config(run=str(run), episodes=1, env="tests.envs.test_preprocessing:Stripes")
    assert evaluate.score(other)["returns"] == [3]
    watch.watch(watch.Config(run=str(run), record=str(tmp_path / "clip.gif"), episodes=1))
    assert len(iio.imread(tmp_path / "clip.gif")) > 1
    with closing(Player(load_task(run), resumed.best)) as player:
        assert next(player.episode(0, 5)).picture.shape == (32, 48, 3)
    with pytest.raises(UserError, match="its frame_stack is 2"):
        type(resumed)(resume=run, frame_stack=3)


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_stacked_twin_resumes_exactly(algo, tmp_path):
    settings = {"frame_stack": 3, "steps": 160, "compile": False}
    whole = small("CartPole-v1", algo, out=tmp_path / "whole", **settings).learn()
    interrupt_after(small("CartPole-v1", algo, out=tmp_path / "parts", **settings), 2)
    type(whole)(resume=tmp_path / "parts").learn()
    assert whole.task.native
    np.testing.assert_equal(stored(tmp_path / "parts"), stored(tmp_path / "whole"))


def test_eval_env_and_render_see_the_same_observations(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    live, exam = Counter(render_mode="rgb_array"), lambda: Counter(7)
    assert small(live, num_envs=1, eval_env=exam, **PIXELS, compile=False).learn(32).summary["eval_mean"] == 7
    small(COUNTER, **PIXELS, compile=False, render=True, eval_every=32, steps=32, out=tmp_path / "run").learn()
    assert "Not showing" not in capsys.readouterr().out and (tmp_path / "run/training.mp4").exists()


def test_pixels_have_presets_of_their_own(monkeypatch):
    monkeypatch.setattr(resolving, "presets_of", lambda _: {"CartPole-v1": {"lr": 1}, "CartPole-v1 pixels": {"lr": 2}})
    assert [resolving.for_new_run(PPO, "CartPole-v1", {"pixels": on})[1].lr for on in (False, True)] == [1, 2]


def test_a_stored_atari_run_that_names_no_preprocessing_keeps_raw_frames(tmp_path):
    pytest.importorskip("ale_py")
    assert resolving.for_new_run(PPO, "ALE/Pong-v5", {})[1].frame_stack == 4
    run = small("ale_py:ALE/Pong-v5", atari=False, eval_max_steps=2, compile=False).save(tmp_path / "run")
    document = json.loads((run / "config.json").read_text())
    for name in ("pixels", "pixel_size", "frame_stack", "atari"):
        del document["settings"][name]
    (run / "config.json").write_text(json.dumps(document))
    for task in (load_task(run), load_task(run, "ALE/Pong-v5"), PPO(resume=run).task):
        assert task.observations.space.shape == (210, 160, 3)


def test_the_emulator_prints_nothing_of_its_own(tmp_path):
    pytest.importorskip("ale_py")
    run = small("ALE/Pong-v5", compile=False).save(tmp_path / "run")
    done = python("-m", "agents.watch", run, "--record", "pong.gif", "--max-steps", 2, "--episodes", 1, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


def test_sb3_gets_stacked_pictures_as_channels():
    task = Task(
        lambda: Echo(Task(Counter, preprocessing=Preprocessing(pixels=True)).observations.space),
        preprocessing=Preprocessing(frame_stack=2),
    )
    translation, frames = Translation(task), task.single().reset(seed=0)[0]
    channels = [frames[frame, :, :, colour] for frame in range(2) for colour in range(3)]
    assert np.array_equal(translation.make_env().reset(seed=0)[0], channels)
    assert np.array_equal(translation.observation([frames[None]], 1)[0], channels)


def test_a_comparison_preprocesses_both_sides_and_stores_it(tmp_path):
    (tmp_path / "tiny.json").write_text(json.dumps(TINY))
    flags = {"env": COUNTER, "settings": "matched", "config": str(tmp_path / "tiny.json"), "seeds": 1, "jobs": 1}
    flags |= {"pixels": True, "pixel_size": 36, "out": str(tmp_path / "out")}
    results = compare(CompareConfig(**flags, frame_stack=2))
    assert results.matchup.preprocessing == Preprocessing(pixels=True, pixel_size=36, frame_stack=2, atari=False)
    assert study_folder.read_terms(tmp_path / "out") == results.matchup
    assert "36x36 pixels, stacks of 2" in (tmp_path / "out/report.html").read_text()
    assert "(6, 36, 36)" in " ".join(results.matchup.notes)
    for change in ({"frame_stack": 3}, {"algo": "trpo"}):
        with pytest.raises(UserError, match="other settings"):
            compare(CompareConfig(**flags, **change))


def test_on_atari_sb3_has_the_zoos_settings_and_clips_rewards_too():
    pytest.importorskip("ale_py")
    matchup = prepare("ALE/Pong-v5", **TINY)
    assert [matchup.sb3[name] for name in ("n_steps", "clip_range", "clip_reward")] == [128, 0.1, True]


def test_clipped_rewards_are_learned_from_but_not_logged():
    matchup = prepare("CliffWalking-v1", settings="matched", clip_reward=True, normalize_reward=False, **TINY)
    env = build_model(Task("CliffWalking-v1", {"max_episode_steps": 1}, native=False), matchup.sb3, 0).env
    env.reset()
    _, rewards, _, infos = env.step(np.array([1, 1]))  # over the edge
    assert (rewards.tolist(), infos[0]["episode"]["r"]) == ([-1, -1], -100)


def test_ppo_with_a_memory_meets_recurrent_ppo():
    matchup = prepare(COUNTER, settings="matched", memory="lstm", memory_size=16, **TINY)
    task = Task(COUNTER)
    model = build_model(task, matchup.sb3, 0)
    assert matchup.baseline == "SB3's RecurrentPPO" and isinstance(model, RecurrentPPO)
    assert (model.policy.lstm_actor.hidden_size, model.policy.shared_lstm, model.policy.lstm_critic) == (16, True, None)
    assert run_trial(matchup, "sb3", 0).summary["eval_mean"] == 3

    learner, states = Baseline(model, task, 32, None), []
    for fresh in (True, False, True):
        learner._act((np.ones((1, 1), np.float32),), fresh)
        states.append(learner._memory[0])
    assert np.array_equal(states[0], states[2]) and not np.array_equal(states[0], states[1])


@pytest.mark.parametrize(
    ("algo", "ours", "note"),
    [
        ("ppo", {"memory": "gru"}, "RecurrentPPO's is an LSTM"),
        ("actor_critic", {"memory": "lstm"}, "A2C can have none"),
        ("ppo", {"encoder": "mlp"}, "encoder is mlp"),
    ],
)
def test_what_sb3_cannot_be_given_is_said(algo, ours, note):
    assert note in " ".join(prepare(COUNTER, algo, compile=False, **ours).notes)
