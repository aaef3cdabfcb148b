"""The three methods of imitation, on tasks whose right answers are known."""

import json
import math
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import agents
from agents import evaluate, imitate, plot, record, watch
from agents.imitate import METHODS, imitator
from agents.imitation.gail import imitation_reward
from agents.imitation.recorder import Recorder
from generative.vae import VAE
from runkit.errors import UserError
from tests.agents.helpers import Match, interrupt_after, stored, weights
from tests.agents.test_devices import MEMORY, Mixed, assert_alike
from tests.agents.test_pretrained_encoder import Screen
from tests.images import QUICK, bars
from tests.toy_envs import Counter, Echo

pytestmark = pytest.mark.filterwarnings("error:.*runs uncompiled")
each_method = pytest.mark.parametrize("method", METHODS)

SHOWN = spaces.Box(0, 1, (1,)), np.float32([[0], [1]])
ROLLOUTS = {"num_envs": 2, "rollout_steps": 6, "epochs": 1, "discriminator_updates": 2, "discriminator_hidden": (8,)}
SMALL = {"bc": {"steps": 4}, "gail": ROLLOUTS | {"steps": 24}, "diffusion": {"steps": 4, "denoising_steps": 2}}
USUAL = {"hidden": (8,), "batch_size": 6, "eval_every": 0, "eval_episodes": 2, "eval_max_steps": 4, "threads": 1}


def make(demos, method, **settings):
    usual = USUAL | SMALL[method] | {"compile": False, "mixed_precision": False, "device": "cpu"}
    return imitator(demos, method=method, **usual | settings)


def aimless(out, env, **flags):
    return record.record(record.Config(run="random", env=env, out=str(out), steps=40, max_steps=9, **flags)).folder


def taught(out, env, observations, actions):
    """Episodes of one step."""
    with Recorder(out, env) as recorder:
        for observation, action in zip(observations, actions, strict=True):
            recorder.add([observation] * 2, [action], terminated=True)
    return out


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    monkeypatch.setattr("runkit.loop.draw_learning_curve", lambda *_: None)


@pytest.fixture(scope="module")
def pendulum(tmp_path_factory):
    return aimless(tmp_path_factory.mktemp("pendulum"), "Pendulum-v1")


@pytest.fixture(scope="module")
def vae(tmp_path_factory):
    return VAE(bars(), latent=3, **QUICK).save(tmp_path_factory.mktemp("encoders") / "vae")


@each_method
@pytest.mark.parametrize(
    ("space", "best"), [(spaces.Discrete(3, start=-1), (1, -1)), (spaces.Box(2, 6, (1,)), ([3], [5]))]
)
def test_it_learns_what_was_shown_and_not_what_is_paid(tmp_path, method, space, best):
    env = partial(Match, *SHOWN, space, best[::-1])
    played = {"steps": 768, "rollout_steps": 32, "epochs": 2, "discriminator_lr": 0.03, "discriminator_updates": 12}
    settings = {"batch_size": 32} | (played | {"lr": 0.01} if method == "gail" else {"steps": 75, "lr": 0.03})
    agent = make(taught(tmp_path, env, SHOWN[1], best), method, env=env, **settings).learn()
    np.testing.assert_allclose(agent.predict(SHOWN[1], deterministic=True)[0], best, atol=0.7)
    assert agent.summary["eval_mean"] < -1.3


def test_where_the_teacher_does_either_of_two_things_cloning_averages_and_diffusion_chooses(tmp_path):
    env, seen = partial(Echo, SHOWN[0], spaces.Box(-1e3, 1e3, (2,))), np.zeros((400, 1))
    demos = taught(tmp_path, env, seen[:2], [[-1, 7], [1, 7]])
    settings = {"env": env, "lr": 0.02, "batch_size": 64}
    clone = make(demos, "bc", steps=75, **settings).learn()
    assert clone.predict(seen[0], deterministic=True)[0] == pytest.approx([0, 7], abs=0.15)
    policy = make(demos, "diffusion", steps=250, hidden=(32, 32), denoising_steps=10, **settings).learn().best
    policy.rng = np.random.default_rng(0)
    drawn = policy.predict(seen)[0]
    assert 0.35 < (drawn[:, 0] < -0.8).mean() < 0.6 and 0.35 < (drawn[:, 0] > 0.8).mean() < 0.6
    assert np.abs(policy.predict(seen[0], deterministic=True)[0]) == pytest.approx([1, 7], abs=0.2)


def test_a_clone_with_a_memory_recalls_a_cue(tmp_path):
    with Recorder(tmp_path, "TMaze-v0", {"length": 2}) as recorder:
        for cue in 0, 1, 1, 0, 1:
            recorder.add(np.eye(4)[[cue, 2, 3, 3]], [0, 0, cue], terminated=True)
    settings = MEMORY | {"memory": "gru", "sequence_length": 6, "batch_size": 24, "lr": 0.03, "eval_episodes": 30}
    assert make(tmp_path, "bc", steps=40, **settings).learn().summary["eval_mean"] == 1


def test_gails_reward_by_hand():
    logits, ended = np.log([1, 3, 1]), np.array([False, False, True])  # D is 1/2, 3/4 and 1/2
    staying_for_ever = math.log(2) / (1 - 0.9)
    assert imitation_reward(logits, ended, 0.9) == pytest.approx([math.log(2), math.log(4), staying_for_ever])


def test_gail_ends_an_episode_where_its_teacher_does(tmp_path):
    class Exit(Counter):
        def step(self, action):
            return self.observe(), 1.0, bool(action), False, {}

    settings = {"steps": 384, "rollout_steps": 32, "batch_size": 32, "lr": 0.02, "discriminator_lr": 0.02}
    assert (
        make(taught(tmp_path, Exit, [[0]], [1]), "gail", env=Exit, **settings).learn().predict([0], None, None, True)[0]
    )


@each_method
def test_rewards_change_nothing_that_is_learned_or_kept(tmp_path, method, monkeypatch):
    monkeypatch.setattr("agents.imitation.offline.UPDATES", 2)

    class Paid(Echo):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, sign * len(self.received), *rest

    kept, demos = [], aimless(tmp_path, Echo)
    for sign in 1, -100:  # noqa: B007 (`Paid` reads it)
        agent = make(demos, method, env=Paid, eval_every=1).learn()
        kept.append(agent.best.snapshot()["weights"])
    np.testing.assert_equal(*kept)
    chosen = make(demos, method, env=Paid, eval_every=1, keep_best=True).learn()
    assert chosen.summary["policy_steps"] < agent.summary["policy_steps"] == agent.steps


@each_method
@pytest.mark.parametrize("frozen", [False, True], ids=["memory", "frozen encoder"])
def test_resuming_is_exact(tmp_path, method, frozen, pendulum, vae, monkeypatch):
    monkeypatch.setattr("agents.imitation.offline.UPDATES", 2)
    demos, settings = pendulum, MEMORY | {"memory": "gru"}
    if frozen:
        demos = aimless(tmp_path / "demos", "Catch-v0", pixels=True)
        settings = {"encoder": shutil.copytree(vae, tmp_path / "vae"), "freeze_encoder": True}
    make(demos, method, out=tmp_path / "whole", **settings).learn()
    interrupt_after(make(demos, method, out=tmp_path / "stopped", **settings), 1)
    shutil.rmtree(tmp_path / "vae", ignore_errors=True)
    imitator(resume=tmp_path / "stopped").learn()
    np.testing.assert_equal(stored(tmp_path / "stopped"), stored(tmp_path / "whole"))


@each_method
def test_encoding_once_learns_what_encoding_in_every_update_would(tmp_path, method, vae, monkeypatch):
    settings = {"env": Screen, "encoder": vae, "freeze_encoder": True, "normalize_obs": False, "frame_stack": 2}
    once = make(demos := aimless(tmp_path, Screen), method, **settings).learn()
    assert once.demos.observations(np.arange(5))[0].shape == (5, 2 * 3)
    monkeypatch.setattr("agents.core.encoders.Encoder.freeze", lambda self, statistics: self.requires_grad_(False))
    assert_alike(once, make(demos, method, **settings).learn())


@each_method
def test_compiled_training_is_ordinary_torchs(pendulum, method):
    compiled = make(pendulum, method, compile=True).learn()
    assert compiled.hardware.compiled
    assert_alike(compiled, make(pendulum, method).learn())


@pytest.mark.parametrize(
    ("method", "case"), [("bc", "image, dict, mask and memory"), ("gail", "frozen encoder"), ("diffusion", "reals")]
)
def test_it_learns_on_a_gpu_as_on_the_cpu(cuda, tmp_path, method, case, vae):
    env, settings = {
        "reals": ("Pendulum-v1", {}),
        "image, dict, mask and memory": (
            Mixed,
            MEMORY | {"memory": "rnn", "encoder": "mlp", "encoder_kwargs": {"hidden": [8]}},
        ),
        "frozen encoder": (Screen, {"encoder": vae, "freeze_encoder": True}),
    }[case]
    demos = aimless(tmp_path, env)
    ours = make(demos, method, env=env, device="cuda", compile=True, **settings)
    before = weights(ours)
    assert ours.learn().policy.device.type == "cuda" and (not cuda or cuda.replays)
    assert any((array != before[name]).any() for name, array in weights(ours).items() if "weight" in name)
    assert_alike(ours, make(demos, method, env=env, **settings).learn())


def test_the_other_commands_take_the_runs(tmp_path, pendulum, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    seen = np.random.default_rng(0).normal(size=(5, 3))
    for method in METHODS:
        agent = make(pendulum, method, eval_every=100, compile=True).learn()
        run = str(agent.save(tmp_path / "runs" / method))
        np.testing.assert_array_equal(
            *(each.predict(seen, deterministic=True)[0] for each in (agent, agents.load(run)))
        )
        watch.watch(watch.Config(run=run, record=str(picture := tmp_path / f"{method}.png"), max_steps=1))
        assert picture.exists()
        assert evaluate.score(evaluate.Config(run=run, episodes=2, eval_max_steps=3))["lengths"] == [3, 3]
        assert record.record(record.Config(run=run, out=str(tmp_path / method), episodes=2, max_steps=3)).steps == 6
    (axes,) = plot.draw(plot.PlotConfig(runs=(str(tmp_path / "runs"),))).axes
    assert {"Behaviour cloning", "GAIL", "Diffusion policy"} <= set(axes.get_legend_handles_labels()[1])
    assert "updates" in axes.get_xlabel()


def test_the_command_has_its_methods_flags(tmp_path, pendulum, monkeypatch, capsys):
    monkeypatch.setattr("gc.freeze", lambda: None)
    first = f"--demos {pendulum} --method diffusion --denoising-steps 2 --no-compile --eval-max-steps 2 --out"
    for words in f"{first} {tmp_path} --steps 2", f"--resume {tmp_path} --steps 3":
        monkeypatch.setattr(sys, "argv", ["imitate", *words.split()])
        with pytest.raises(SystemExit) as stopped:
            imitate._command()
        assert not stopped.value.code
    assert "Diffusion policy on Pendulum-v1 (compiled twin): 3 updates, resumed at 2" in capsys.readouterr().out
    assert imitator(config=tmp_path / "config.json").best.architecture.denoising_steps == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": Counter}, "do not fit Counter: their observations"),
        ({"env": partial(Echo, spaces.Box(-1, 1, (3,)))}, "their actions are Box"),
        ({"method": "dagger"}, "Choose from bc, gail, diffusion"),
        ({"method": "gail", "clip_reward": True}, "clip_reward"),
        ({"demos": None}, "--demos"),
        ({"demos": Path(__file__).parent}, "not a recording"),
    ],
)
def test_mistakes(pendulum, settings, message):
    with pytest.raises(UserError, match=message):
        imitator(**{"demos": pendulum} | settings)


def test_a_resumed_run_keeps_its_method_and_its_demonstrations(tmp_path, pendulum):
    run = make(shutil.copytree(pendulum, tmp_path / "demos"), "bc").save(tmp_path / "run")
    moved = (tmp_path / "demos").rename(tmp_path / "moved")
    for settings, message in [
        ({}, "has moved"),
        ({"demos": moved, "method": "gail"}, "one method"),
        ({"demos": aimless(tmp_path / "other", "Pendulum-v1", seed=1)}, "began with"),
    ]:
        with pytest.raises(UserError, match=message):
            imitator(resume=run, **settings)
    assert imitator(moved, resume=run).learn().steps == 4


@pytest.mark.parametrize(
    ("entry", "message"), [("demos.theirs:Env", "code inside"), ("os:getcwd", "neither"), (None, "--env")]
)
def test_a_recording_cannot_name_code_to_run(tmp_path, pendulum, monkeypatch, entry, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    demos = shutil.copytree(pendulum, tmp_path / "demos")
    (demos / "theirs.py").write_text("raise AssertionError")
    header = json.loads((demos / "episodes.json").read_text())
    header["task"]["env"] = entry
    (demos / "episodes.json").write_text(json.dumps(header))
    with pytest.raises(UserError, match=message):
        imitator(demos)


@pytest.mark.parametrize(("method", "action"), [("bc", -0.08300087), ("gail", -0.02573636), ("diffusion", 0.02037553)])
def test_format_1_opens_and_resumes(tmp_path, method, action):
    """The folders in tests/stored are never remade."""
    folder = shutil.copytree(Path(__file__).parents[1] / "stored" / "imitate-format-1", tmp_path / "stored")
    assert agents.load(folder / method).predict([1, 0, 2], deterministic=True)[0] == pytest.approx([action], rel=1e-3)
    assert imitator(folder / "demos", resume=folder / method).learn(1).steps > SMALL[method]["steps"]
