"""An export takes seconds, so each test's run covers several things at once."""

import json
import os
import shutil
import sys
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from torch import nn

import agents
from agents import export
from agents.core import onnx_model
from agents.core.loading import load_task
from agents.export import export_onnx
from runkit.errors import UserError
from runkit.storage import read_state, write_state
from tests.agents.helpers import python, small
from tests.toy_envs import Echo

STORED = Path(__file__).parents[1] / "stored"


class Masked(Echo):
    def action_masks(self):
        sizes = np.ravel(self.action_space.nvec)
        return np.concatenate([self.np_random.permutation(size) < 2 for size in sizes])


def trained(env, algo, **settings):
    """Briefly, and then shaken, so that actions depend on what is seen."""
    agent = small(env, algo, compile=False, eval_max_steps=5, **settings).learn(32)
    generator = torch.Generator().manual_seed(0)
    for weights in agent.best.parameters():
        weights.data += 0.3 * torch.randn(weights.shape, generator=generator)
    return agent


def leaves(obs, name="observation"):
    if not isinstance(obs, dict | tuple):
        return {name: obs}
    items = obs.items() if isinstance(obs, dict) else enumerate(obs)
    return {key: leaf for step, inner in items for key, leaf in leaves(inner, f"{name}.{step}").items()}


def play(file, policy, make, masks=None, steps=14):
    """The model plays what the environments give, as they give it, beside `predict`. Returns its actions."""
    session, played = onnxruntime.InferenceSession(file), []
    for count in (1, 3):
        envs = SyncVectorEnv([make] * count, autoreset_mode=AutoresetMode.SAME_STEP)
        obs, info = envs.reset(seed=count)
        first, state, ours = np.ones(count, bool), None, [np.zeros((count, policy.state_size), np.float32)]
        for _ in range(steps):
            mask = np.array(masks(envs, info), bool) if masks else None
            feed = leaves(obs) | ({"action_mask": mask} if masks else {})
            feed |= {"episode_start": first, "state": ours[0]} if policy.state_size else {}
            actions, *ours = session.run(None, feed)
            wanted, state = policy.predict(obs, state, first, deterministic=True, action_masks=mask)
            np.testing.assert_allclose(actions, wanted, atol=1e-4, strict=True)
            if policy.state_size:
                np.testing.assert_allclose(ours[0], state, rtol=1e-5, atol=1e-4, strict=True)
            obs, _, terminated, truncated, info = envs.step(actions)
            first = terminated | truncated
            played += list(actions)
    return np.array(played)


def metadata(file):
    return onnxruntime.InferenceSession(file).get_modelmeta().custom_metadata_map


def test_nested_observations_masked_choices_and_a_transformer(tmp_path):
    observations = spaces.Dict(
        image=spaces.Box(0, 255, (7, 7, 3), np.uint8),
        far=spaces.Box(1000, 1001, (2, 2), np.float64),
        rest=spaces.Tuple([
            spaces.Discrete(3, start=2),
            spaces.MultiDiscrete([2, 3], dtype=np.int32),
            spaces.MultiBinary(3),
            spaces.Box(0, 9, (), np.int16),
        ]),
    )  # fmt: skip
    actions = spaces.MultiDiscrete([[3, 4], [2, 5]], start=[[-1, 0], [7, 1]], dtype=np.int32)
    make = partial(Masked, observations, actions, length=6)
    agent = trained(make, "ppo", memory="transformer", memory_size=16, memory_window=3)
    exported = export_onnx(agent, tmp_path / "m.onnx")
    played = play(exported.file, agent.best, make, lambda envs, info: envs.call("action_masks"))
    assert len(np.unique(played, axis=0)) > 5
    assert exported.inputs["action_mask"] == (bool, ("batch", 14))
    assert exported.outputs == {"action": (np.int32, ("batch", 2, 2)), "next_state": (np.float32, ("batch", 49))}

    obs, mask = make().reset(seed=0)[0], np.isin(np.arange(14), [2, 3, 8, 13])
    scope = {"obs": obs, "mask": mask, "episode_start": True}
    exec(exported.usage(), scope)
    assert scope["action"].tolist() == [[1, 0], [8, 5]]

    content = exported.file.read_bytes()
    onnx.checker.check_model(content, full_check=True)
    assert not [word for word in (b".py", sys.prefix.encode(), str(tmp_path).encode(), b"critic") if word in content]


def test_clipped_actions_a_vit_and_a_gru(tmp_path):
    actions = spaces.Box(np.array([[0.1, -np.inf]]), np.array([[0.3, 5]]), dtype=np.float64)
    make = partial(Echo, spaces.Box(-1, 1, (2, 6, 6)), actions)
    options = {"depth": 1, "width": 16, "dropout": 0.5}
    agent = trained(make, "actor_critic", encoder="vit", encoder_kwargs=options, memory="gru", memory_size=16)
    agent.best.actor[-1].bias.data[0] = 100
    played = play(export_onnx(agent, tmp_path / "m.onnx").file, agent.best, make)
    assert set(played[:, 0, 0]) == {0.3} and played[:, 0, 1].std() > 0


def test_taxi_keeps_its_masks_with_an_lstm(tmp_path):
    agent = trained("Taxi-v4", "dqn", env_kwargs={"max_episode_steps": 5}, memory="lstm", memory_size=16, dueling=True)
    folder = agent.save(tmp_path / "run")
    make = partial(gym.make, "Taxi-v4", max_episode_steps=5)
    exported = export_onnx(folder, tmp_path / "m.onnx")
    play(exported.file, agents.load(folder), make, lambda envs, info: info["action_mask"])
    assert list(exported.inputs) == ["observation", "action_mask", "episode_start", "state"]


@pytest.mark.parametrize("algo", ["dqn", "reinforce"])
def test_a_tie_goes_to_the_first_legal_action(tmp_path, algo):
    agent = small(partial(Echo, None, spaces.Discrete(4, start=-2)), algo, compile=False)
    for weights in agent.best.parameters():
        weights.data.zero_()
    session = onnxruntime.InferenceSession(export_onnx(agent, tmp_path / "m.onnx", action_mask=True).file)
    obs, mask = np.ones((3, 2), np.float32), np.array([[1, 1, 1, 1], [0, 1, 0, 1], [0, 0, 1, 1]], bool)
    assert session.run(None, {"observation": obs, "action_mask": mask})[0].tolist() == [-2, -1, 0]
    assert agent.predict(obs, deterministic=True, action_masks=mask)[0].tolist() == [-2, -1, 0]


class Own(nn.Module):
    def __init__(self, rows=lambda x: x.shape[0]):
        super().__init__()
        self.rows, self.layers = rows, nn.Sequential(nn.Linear(9000, 8), nn.BatchNorm1d(8), nn.Dropout())

    def forward(self, x):
        return self.layers(x.reshape(self.rows(x), -1))


def test_an_own_encoder_binary_actions_and_numbers_that_never_vary(tmp_path):
    make = partial(Echo, spaces.Box(0, np.float32(np.arange(9000) < 5)), spaces.MultiBinary([2, 2]))
    folder = trained(make, "trpo", encoder=Own(), memory="rnn", memory_size=16).save(tmp_path / "run")
    policy = agents.load(folder, encoder=Own())
    assert policy.encoder.normalisers[0].variance[-1] == 0
    play(export_onnx(policy, tmp_path / "m.onnx").file, policy, make)
    assert metadata(tmp_path / "m.onnx")["preprocessing"] == "unknown"

    with pytest.raises(UserError, match="module of your own"):
        export_onnx(folder, tmp_path / "other.onnx")
    with pytest.raises(UserError, match=r"not len\(x\)"):
        export_onnx(folder, tmp_path / "other.onnx", encoder=Own(len))
    assert not (tmp_path / "other.onnx").exists()


def test_the_command_states_preprocessing_and_nothing_else_speaks(tmp_path):
    folder = trained("CartPole-v1", "ppo", frame_stack=3).save(tmp_path / "runs" / "mine")
    (tmp_path / "m.onnx").write_text("old")
    done = python("-m", "agents.export", "--onnx", "m.onnx", "--overwrite", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, f"Using the latest run, {Path('runs/mine')}\n")
    assert done.stdout.startswith("Wrote m.onnx") and "stacks of 3" in done.stdout and "[batch, 3, 4]" in done.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "runs"]
    stated = metadata(tmp_path / "m.onnx")
    assert stated["preprocessing"] == "stacks of 3" and json.loads(stated["action_space"])["n"] == 2
    play(tmp_path / "m.onnx", agents.load(folder), load_task(folder).single)


@pytest.mark.parametrize(("algo", "env"), [("ppo", "Pendulum-v1"), ("dqn", "CartPole-v1")])
def test_format_1_and_that_the_check_tells_policies_apart(tmp_path, algo, env):
    folder = STORED / f"{algo}-format-1"
    file, policy = export_onnx(folder, tmp_path / "m.onnx").file, agents.load(folder)
    play(file, policy, partial(gym.make, env))
    (policy.actor if algo == "ppo" else policy.network)[-1].weight.data.neg_()
    with pytest.raises(UserError, match="actions and the policy's differ"):
        onnx_model.check(file.read_bytes(), policy, masked=False)


def test_a_run_with_no_record_of_masks_asks_its_environment_or_the_user(tmp_path):
    folder = small("Taxi-v4", compile=False).save(tmp_path / "run")
    snapshot = read_state(folder / "policy.safetensors")
    assert snapshot.pop("masked") is True
    write_state(folder / "policy.safetensors", snapshot)
    assert "action_mask" in export_onnx(folder, tmp_path / "m.onnx").inputs

    config = folder / "config.json"
    config.write_text(config.read_text().replace("Taxi-v4", "no_such_module:Taxi"))
    for source in (folder, agents.load(folder)):
        with pytest.raises(UserError, match="--no-action-mask"):
            export_onnx(source, tmp_path / "plain.onnx")
    assert list(export_onnx(folder, tmp_path / "plain.onnx", action_mask=False).inputs) == ["observation"]


@pytest.mark.parametrize(
    ("run", "file", "options", "message"),
    [
        ("ppo", "run/config.json", {}, "already exists"),
        ("ppo", "run", {"overwrite": True}, "is a folder"),
        ("ppo", "absent/m.onnx", {}, "there is no folder"),
        ("ppo", "m.onnx", {"action_mask": True}, "continuous"),
        ("q_learning", "m.onnx", {}, "is a table"),
    ],
)
def test_refusals_change_nothing(tmp_path, run, file, options, message):
    folder = shutil.copytree(STORED / f"{run}-format-1", tmp_path / "run")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    with pytest.raises(UserError, match=message):
        export_onnx(folder, tmp_path / file, **options)
    assert before == {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}


def test_a_missing_extra_is_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "find_spec", lambda name: name != "onnxscript")
    with pytest.raises(UserError, match=r'^.*pip install ".\[onnx\]".*$'):
        export_onnx(STORED / "ppo-format-1", tmp_path / "m.onnx")
