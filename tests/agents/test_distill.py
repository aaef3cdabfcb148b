import json
import shutil
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

import agents
from agents import evaluate, watch
from agents.classical.features import features_of
from agents.core.acting import BasePolicy
from agents.distill import Distill
from agents.q_learning import QLearning
from agents.value_iteration import ValueIteration
from envs.preprocessing import Preprocessing
from envs.task import Task
from runkit.errors import UserError
from supervised.classical.catalogue import MODELS
from tests.agents.helpers import interrupt_after, small, stored
from tests.toy_envs import Counter, Echo, Faulty, OneLegal

PLANE = spaces.Box(-1, 1, (2,))


class Scripted(BasePolicy):
    """A teacher that follows a rule."""

    kind, decide, restore, blank = "scripted", None, None, None

    def __init__(self, env, rule, state_size=0):
        task = Task(env)
        super().__init__(task.observations, task.actions)
        self.rule, self.state_size = rule, state_size

    def choose(self, inputs, rng):
        return np.column_stack(self.rule(*inputs)).astype(self.actions.dtype)

    def respond(self, inputs, rng):
        return self.rule(*inputs)


def quick(teacher, **settings):
    usual = {"num_envs": 4, "steps": 400, "rollout_steps": 50, "eval_every": 0, "eval_episodes": 4}
    return Distill(teacher, **usual | settings)


def taught(env, rule, **settings):
    return quick(Scripted(env, rule), env=env, **settings).learn()


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(Distill, "illustrate", lambda self, folder: None)


@pytest.mark.parametrize("model", [name for name, recipe in MODELS.items() if recipe.classifier])
def test_every_classifier_learns_and_keeps_to_a_mask(model, tmp_path, undrawn):
    env = partial(Echo, PLANE, spaces.Discrete(3, start=-1))
    policy = agents.load(taught(env, lambda x: [2 * (x[:, 1] > 0)], model=model).save(tmp_path))
    points = [[0.3, -0.8], [-0.3, 0.8]]
    assert policy.predict(points, deterministic=True)[0].tolist() == [-1, 1]
    assert policy.predict(points, action_masks=[[0, 1, 1], [0, 1, 0]], deterministic=True)[0].tolist() == [1, 0]
    assert set(policy.predict(points * 20, action_masks=[[0, 1, 0]] * 40)[0]) == {0}


def test_continuous_actions_get_a_regressor_each_and_are_clipped(tmp_path):
    env = partial(Echo, PLANE, spaces.Box(-5, 5, (2,)))
    agent = taught(env, lambda x: [2 * x[:, 0], 1 - x[:, 1]], model="linear")
    assert agent.summary["action_gap"] == pytest.approx(0, abs=1e-5)
    actions = agents.load(agent.save(tmp_path)).predict([[0.25, 0.5], [4, 0]])[0]
    np.testing.assert_allclose(actions, [[0.5, 0.5], [5, 1]], atol=1e-5)
    assert (tmp_path / "action1" / "weights.png").exists()


def test_several_choices_from_a_dict_get_a_tree_each(tmp_path):
    space = spaces.Dict({"colour": spaces.Discrete(3, start=5), "place": PLANE})
    env = partial(Echo, space, spaces.MultiDiscrete([2, 3], start=[0, 7]))
    agent = taught(env, lambda colour, place: [place[:, 0] > 0, 2 * (colour == 6)], max_depth=1)
    assert agent.predict({"colour": 6, "place": [0.5, 0]}, deterministic=True)[0].tolist() == [1, 9]
    first, second = ((agent.save(tmp_path) / f"action{i}" / "rules.txt").read_text() for i in (0, 1))
    assert first.startswith("if observation['place'][0] <=") and "observation['colour']" in second
    assert "predict 9" in second


def test_the_student_plays_after_the_first_round_and_agreement_is_on_its_own_steps():
    """A stump cannot say "only at 2", and so says "never". It is right at 4 of each episode's 5 steps."""

    class Noting(Counter):
        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, float(action), *rest

    agent = taught(partial(Noting, 5), lambda x: [x[:, 0] == 2], max_depth=1)
    assert agent.batch["advice"].mean() == pytest.approx(0.2)
    assert agent.metrics()["rollout/ep_rew_mean"] == 0
    assert [agent.summary[key] for key in ("eval_mean", "teacher_mean", "agreement")] == [0, 1, 0.8]


def test_a_teachers_memory_follows_the_students_episodes():
    def count(obs, first, state):
        state = np.where(first[:, None], 0, state)
        return state.astype(int), state + 1

    env = partial(Echo, PLANE, spaces.Discrete(3), 3)
    agent = quick(Scripted(env, count, 1), env=env, num_envs=1, steps=27, rollout_steps=3).learn()
    assert agent.batch["advice"].ravel().tolist() == [0, 1, 2] * 9


def test_forced_moves_are_made_and_teach_nothing():
    agent = taught(partial(OneLegal, 50), lambda obs, mask: [mask.argmax(1)], steps=40)
    assert (agent.summary["eval_mean"], agent.summary["agreement"]) == (5, 1) and not agent.batch["free"].any()


def test_rules_say_when_a_mask_overrules_them(tmp_path):
    agent = taught(partial(OneLegal, 3), lambda obs, mask: [mask.argmax(1)], steps=40, max_depth=1)
    assert (agent.save(tmp_path) / "rules.txt").read_text().splitlines()[-1].startswith("# Where the action mask")


def test_a_run_that_goes_on_and_fails_keeps_no_rules_of_an_earlier_student(tmp_path):
    settings = {"num_envs": 1, "steps": 50, "max_depth": 1, "out": tmp_path, "checkpoint_every": 50}
    agent = taught(partial(Faulty, at=125), lambda x: [x[:, 0] > 0], **settings)
    assert "mask" not in (tmp_path / "rules.txt").read_text()
    (tmp_path / "action0").mkdir()
    (notes := tmp_path / "action0" / "notes.txt").touch()
    with pytest.raises(UserError, match="NaN in observation"):
        agent.learn(100)
    assert json.loads((tmp_path / "summary.json").read_text())["policy_steps"] == 100
    assert not (tmp_path / "rules.txt").exists() and not (tmp_path / "tree.png").exists() and notes.exists()


@pytest.mark.parametrize(("algo", "memory"), [("dqn", "none"), ("ppo", "gru")])
def test_a_deep_teacher_is_kept_for_resuming(algo, memory, tmp_path, undrawn):
    teacher = small("CartPole-v1", algo, memory=memory, frame_stack=2, compile=False).save(tmp_path / "teacher")
    quick(teacher, out=tmp_path / "whole", rollout_steps=20).learn()
    agent = quick(teacher, out=tmp_path / "broken", rollout_steps=20)
    shutil.rmtree(teacher)
    interrupt_after(agent, 2)
    assert Distill(resume=tmp_path / "broken").learn().config.frame_stack == 2
    np.testing.assert_equal(stored(tmp_path / "broken"), stored(tmp_path / "whole"))


def test_a_table_becomes_rules_that_are_watched_and_scored_without_it(tmp_path, words):
    teacher = ValueIteration("FrozenLake-v1", env_kwargs={"is_slippery": False}, out=tmp_path / "teacher").learn()
    run = quick(teacher.folder, out=tmp_path / "run", feature_names=("cell",)).learn().folder
    shutil.rmtree(teacher.folder)
    summary, rules = json.loads((run / "summary.json").read_text()), (run / "rules.txt").read_text()
    assert [summary[key] for key in ("eval_mean", "teacher_mean", "agreement")] == [1, 1, 1]
    assert "if cell " in rules and "predict down" in rules and (run / "tree.png").exists()
    assert evaluate.score(evaluate.Config(run=str(run), episodes=2))["eval_mean"] == 1
    watch.watch(watch.Config(run=str(run), record=str(tmp_path / "last.png")))
    assert "this policy makes none" in words and not any("nan" in word for word in words)


def test_names_of_observations():
    def names(env, *asked, **preprocessing):
        return [feature.name for feature in features_of(Task(env, preprocessing=Preprocessing(**preprocessing)), asked)]

    assert names("MountainCar-v0", frame_stack=2) == ["position (t-1)", "velocity (t-1)", "position", "velocity"]
    assert names("MountainCar-v0", "x, v") == names(Echo, "x", "v") == ["x", "v"]
    assert names(Echo) == ["observation[0]", "observation[1]"]
    assert features_of(Task("Blackjack-v1"))[0] == ("player's sum", False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "ridge"}, "discrete, and ridge is no classifier"),
        ({"env": "MountainCar-v0"}, "does not fit MountainCar-v0"),
        ({"frame_stack": 2}, "does not fit CartPole-v1"),
        ({"feature_names": ("a", "b")}, "each of the 4 numbers"),
        ({"feature_names": ("a", "b", "c", "a")}, "a different name"),
        ({"max_depth": 2, "model_kwargs": {"max_depth": 3}}, "depth once"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        quick(QLearning("CartPole-v1", bins=(2,)), **settings)


def test_a_teacher_must_be_named_and_names_no_code(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="Name a trained agent"):
        Distill()
    folder = QLearning("FrozenLake-v1").save(tmp_path)
    (folder / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(folder)
    config = folder / "config.json"
    config.write_text(config.read_text().replace("FrozenLake-v1", "planted:Env"))
    with pytest.raises(UserError, match="inside the run"):
        Distill(folder)
