"""Choosing an encoder: by name, from a run, or as a module."""

import json
import shutil
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import agents
from agents.core.catalogue import agent_class
from agents.ppo import PPO
from runkit import precision
from runkit.errors import UserError
from supervised.nets.backbones import BACKBONES, make_backbone
from tests.agents.helpers import DEEP, Match, images, small, weights
from tests.toy_envs import Counter

every_deep = pytest.mark.parametrize("algo", DEEP)
ENCODERS, MEMORIES = ["mlp", *BACKBONES], ["none", "rnn", "gru", "lstm", "transformer"]
PICTURES = partial(Match, *images(7, 7, 3))


class Mixed(gym.Env):
    """An image, a vector and a category, and an action mask that it insists on."""

    observation_space = spaces.Dict(board=images(7, 7, 3)[0], clock=spaces.Box(0, 9, (2,)), turn=spaces.Discrete(3))
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.show()

    def show(self):
        self.legal = np.arange(4) % 2 == self.np_random.integers(2)
        board = self.np_random.integers(256, size=(7, 7, 3), dtype=np.uint8)
        return {"board": board, "clock": np.float32([self.t, 1]), "turn": self.t % 3}, {"action_mask": self.legal}

    def step(self, action):
        assert self.legal[action]
        self.t += 1
        obs, info = self.show()
        return obs, float(action), self.t == 3 and action > 1, self.t == 5, info


def encoder_weights(agent):
    return {name: array for name, array in weights(agent).items() if name.startswith("encoder.")}


# Every agent meets every encoder and every memory, and every encoder meets every memory.
@pytest.mark.parametrize(
    ("algo", "encoder", "memory"),
    [(algo, name, MEMORIES[(i + j) % 5]) for i, algo in enumerate(DEEP) for j, name in enumerate(ENCODERS)],
)
def test_any_encoder_and_memory_with_masks_and_a_dict(algo, encoder, memory, tmp_path):
    options = {"memory_size": 16, "memory_window": 4, "sequence_length": 4, "hidden": (8,), "compile": False}
    agent = small(Mixed, algo, encoder=encoder, memory=memory, **options)
    before = weights(agent)
    after = weights(agent.learn(64))
    moved = {name.split(".")[0] for name in before if "weight" in name and (before[name] != after[name]).any()}
    assert "encoder" in moved and ("memory" in moved) == (memory != "none")
    assert all(np.isfinite(array).all() for array in after.values())

    loaded, (obs, info) = agents.load(agent.save(tmp_path)), Mixed().reset(seed=0)
    answers = [policy.predict(obs, deterministic=True, action_masks=info["action_mask"]) for policy in (loaded, agent)]
    np.testing.assert_equal(*answers)
    assert info["action_mask"][answers[0][0]]


@every_deep
@pytest.mark.parametrize("frozen", [True, False])
def test_an_earlier_runs_encoder_is_copied_with_its_statistics(algo, frozen, tmp_path):
    source = small(Mixed, "dqn" if algo == "ppo" else "ppo", encoder="lenet", encoder_kwargs={"width": 3})
    folder = source.learn(64).save(tmp_path / "old")
    agent = small(Mixed, algo, encoder=folder, freeze_encoder=frozen, seed=1, out=tmp_path / "new")
    theirs = encoder_weights(source)
    np.testing.assert_equal(encoder_weights(agent), theirs)
    assert theirs["encoder.1.normaliser.seen"] > 0 and agent.config.encoder_run == str(folder)

    agent.learn(64)
    shutil.rmtree(folder)
    ours = encoder_weights(agent_class(algo)(Mixed, resume=tmp_path / "new").learn(64))
    assert [np.array_equal(ours[name], theirs[name]) for name in theirs] == [frozen] * len(theirs)
    assert agents.load(tmp_path / "new").architecture.encoder == "lenet"


def test_an_encoder_brings_its_preprocessing(tmp_path):
    small(Counter, pixels=True, pixel_size=12, frame_stack=2).save(tmp_path)
    assert small(Counter, "dqn", encoder=str(tmp_path)).task.observations.space.shape == (2, 12, 12, 3)


def test_an_encoder_that_does_not_suit_is_refused(tmp_path):
    vectors = small("CartPole-v1", normalize_obs=True).save(tmp_path / "vectors")
    table = small("FrozenLake-v1", "q_learning").save(tmp_path / "table")
    for env, options, message in [
        ("Acrobot-v1", {"encoder": vectors}, r"reads Box.*\(4,\).*\(6,\)"),
        ("CartPole-v1", {"encoder": vectors, "normalize_obs": False}, "its own normalize_obs"),
        ("FrozenLake-v1", {"encoder": table}, "no encoder"),
        ("CartPole-v1", {"encoder": tmp_path}, "config.json"),
        ("CartPole-v1", {"encoder": "resnett"}, "Did you mean resnet"),
        ("CartPole-v1", {"encoder": "vit"}, "Add --pixels"),
        ("CartPole-v1", {"encoder_kwargs": {"hidden": [8]}}, "Name one"),
        ("CartPole-v1", {"encoder": nn.Linear}, "instance of torch.nn.Module"),
        ("CartPole-v1", {"encoder": nn.Flatten(0)}, "a row of features"),
        ("CartPole-v1", {"encoder": nn.LSTM(4, 2)}, r"Given \[2, 4\], yours gave a tuple"),
        ("CartPole-v1", {"memory": "lstn"}, "Choose from none, rnn"),
        (PICTURES, {"encoder": "vit", "encoder_kwargs": {"pach": 2}}, "no option named .pach"),
    ]:
        with pytest.raises(UserError, match=message):
            small(env, **options)


def test_names_are_taken_as_people_type_them():
    assert small(PICTURES, encoder="ResNet").config.encoder_kwargs == {"pool": "flatten"}
    assert small(PICTURES, encoder="Atari").config.encoder == "cnn"


class Own(nn.Module):
    def __init__(self, size=6):
        super().__init__()
        self.board = nn.Sequential(nn.Conv2d(3, 2, 7), nn.BatchNorm2d(2), nn.Dropout(0.5), nn.Flatten())
        self.joined = nn.Linear(2 + 2 + 3, size)

    def forward(self, obs):
        assert obs["board"].view(-1).max() <= 1 and not torch.is_autocast_enabled("cpu")
        return self.joined(torch.cat([self.board(obs["board"]), obs["clock"], obs["turn"]], 1))


@every_deep
def test_a_module_of_ones_own_is_trained_and_passed_again(algo, tmp_path):
    module = Own().to(memory_format=torch.channels_last)
    original = module.joined.weight.clone()
    agent = small(Mixed, algo, encoder=module, out=tmp_path).learn(64)
    assert torch.equal(module.joined.weight, original) and module.training
    learned = agents.load(tmp_path, encoder=Own()).encoder.own.joined.weight
    assert torch.equal(learned, agent.policy.encoder.own.joined.weight) and not torch.equal(learned, original)
    assert agent_class(algo)(Mixed, resume=tmp_path, encoder=Own()).learn(32).steps > agent.steps
    for opening in (agents.load, lambda run: agent_class(algo)(Mixed, resume=run)):
        with pytest.raises(UserError, match="pass it again"):
            opening(tmp_path)
    with pytest.raises(UserError, match=r"(?s)with this encoder.*joined\.weight"):
        agents.load(tmp_path, encoder=Own(7))


def test_mixed_precision_trains_in_bfloat16_and_plays_in_float32(monkeypatch):
    monkeypatch.setattr(precision, "pays_on", lambda device: True)
    agent, seen = small(PICTURES, lr=3e-3), []
    for policy in (agent.policy, agent.best):
        policy.encoder.parts[0].cnn.register_forward_hook(lambda *all: seen.append(all[2].dtype))
    agent.step(0)
    assert set(seen) == {torch.bfloat16}
    assert agent.learn(1000).summary["eval_mean"] == 0 and seen[-1] == torch.float32
    assert {weights.dtype for weights in agent.policy.parameters()} == {torch.float32}
    assert not PPO(PICTURES, mixed_precision=False).hardware.mixed


def test_raw_floats_keep_all_their_digits(monkeypatch):
    monkeypatch.setattr(precision, "pays_on", lambda device: True)
    shown = [np.full((2, 7, 7), level, np.float32) for level in (1000, 1001)]
    agent = small(partial(Match, spaces.Box(0, 2000, (2, 7, 7)), shown), normalize_obs=False)
    features = torch.no_grad()(lambda x: (agent.policy.encoder([x]),))
    (found,) = agent.hardware.capture(features, np.stack(shown))(np.stack(shown))
    assert agent.hardware.mixed and (found == features(torch.tensor(np.stack(shown)))[0].numpy()).all()


def test_a_runs_settings_take_another_encoder(tmp_path):
    first = small(PICTURES, encoder="resnet").save(tmp_path / "first")
    second = small(PICTURES, encoder=first).save(tmp_path / "second")
    config = PPO(PICTURES, config=second / "config.json", encoder="lenet").config
    assert (config.encoder, config.encoder_kwargs, config.encoder_run) == ("lenet", {}, None)
    assert PPO(PICTURES, resume=first, encoder="resnet").config.encoder_kwargs == {"pool": "flatten"}
    shutil.rmtree(first)
    with pytest.raises(UserError, match="which is gone"):
        PPO(PICTURES, config=second / "config.json")


def test_an_update_that_cannot_fit_is_refused(monkeypatch):
    # The small CNN keeps its input, two maps and its dense layer, as floats; and a flattened copy of the last map.
    assert small(PICTURES).policy.row_bytes == 4 * (49 * (3 + 16 + 32 + 32) + 128)
    monkeypatch.setattr("runkit.hardware.available_bytes", lambda: 2**20)
    with pytest.raises(UserError, match=r"update on 256 steps.*Lower --batch-size"):
        PPO(PICTURES)
    assert small(PICTURES, "trpo", rollout_steps=128).rollout.size == 256


@pytest.mark.parametrize("memory", ["none", "gru"])
def test_trpo_takes_the_same_step_in_parts(memory, monkeypatch):
    options = {"memory": memory, "sequence_length": 4, "cg_iterations": 3}
    whole = small(Mixed, "trpo", **options).learn(32)
    monkeypatch.setattr("agents.core.rollout.ACTIVATION_BYTES", 10 * whole.policy.row_bytes)
    parted, sizes = small(Mixed, "trpo", **options), set()
    parted.policy.actor.register_forward_hook(lambda *all: sizes.add(len(all[2]) * all[2].requires_grad))
    torch.testing.assert_close(weights(parted.learn(32)), weights(whole), atol=1e-4, rtol=1e-3)
    assert whole.accepted and max(sizes) == 8


def test_backbones_keep_the_build_that_stored_runs_rely_on():
    """A run stores only the options that were given. The file lists every weight's shape, and is only ever added to."""
    for key, expected in json.loads((Path(__file__).parents[1] / "stored" / "backbones.json").read_text()).items():
        name, *shape = key.split()
        with torch.device("meta"):
            network = make_backbone(name, *map(int, shape), {})
        assert " ".join(f"{n}:{'x'.join(map(str, p.shape))}" for n, p in network.named_parameters()) == expected, key
