"""An image model's run as `--encoder`. The oracle is that model's own encoder, or the same agent fed raw images."""

import shutil
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.nn import functional as F

import agents
import generative
from agents.core.catalogue import agent_class
from agents.core.encoders import Encoder
from agents.core.pictures import LUMINANCE
from generative.vae import VAE
from runkit.errors import UserError
from tests.agents.helpers import DEEP, small, weights
from tests.images import QUICK, bars

pytestmark = pytest.mark.filterwarnings("error:.*runs uncompiled")


class Screen(gym.Env):
    """Noise, with both kinds of ending."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape=(8, 8, 1)):
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show(), {}

    def step(self, action):
        self.time += 1
        return self.show(), float(action), self.np_random.random() < 0.1, self.time == 5, {}

    def show(self):
        return self.np_random.integers(256, size=self.observation_space.shape, dtype=np.uint8)


@pytest.fixture(scope="module")
def vae(tmp_path_factory):
    return VAE(bars(), latent=3, **QUICK).learn().save(tmp_path_factory.mktemp("encoders") / "vae")


def make(vae, algo="ppo", env=Screen, **settings):
    usual = {"encoder": vae, "hidden": (8,), "steps": 64, "compile": False, "mixed_precision": False, "threads": 1}
    return small(env, algo, **usual | settings)


@pytest.mark.parametrize("shape", [(8, 8, 1), (8, 8), (8, 8, 3), (2, 8, 8), (2, 8, 8, 3), (24, 12, 1)])
def test_the_features_are_the_means_of_each_frame(vae, shape):
    policy = make(vae, env=partial(Screen, shape), normalize_obs=False).policy
    obs = np.random.default_rng(0).integers(256, size=(5, *shape), dtype=np.uint8)
    frames = torch.tensor(obs @ LUMINANCE if shape[-1] == 3 else obs).float() / 255
    frames = frames.reshape(-1, 1, *((24, 12) if 24 in shape else (8, 8)))
    expected = generative.load(vae).encode(F.interpolate(frames, (8, 8), mode="bilinear", antialias=True))
    torch.testing.assert_close(policy.encoder(policy.tensors(obs)), expected.reshape(5, -1), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("algo", DEEP)
def test_encoding_once_learns_what_encoding_in_every_update_would(vae, algo, monkeypatch):
    settings = {"freeze_encoder": True, "normalize_obs": False}
    once = make(vae, algo, **settings).learn()
    monkeypatch.setattr(Encoder, "freeze", lambda self, statistics: self.requires_grad_(False))
    always = make(vae, algo, **settings).learn()
    assert once.policy.encoder.perceives and not always.policy.encoder.perceives
    for name, expected in weights(always).items():
        np.testing.assert_allclose(weights(once)[name], expected, rtol=2e-3, atol=2e-4, err_msg=name)


def test_replay_keeps_the_features_of_a_whole_stack(vae):
    agent = make(vae, "dqn", freeze_encoder=True, frame_stack=2).learn()
    agent.replay.sample(1, 0.9)
    batch = agent.replay.batch()
    going_on = batch.discount > 0
    assert going_on.any()
    torch.testing.assert_close(batch.later[0][going_on, :3], batch.inputs[0][going_on, 3:])


@pytest.mark.parametrize("frozen", [True, False])
def test_the_run_keeps_its_own_copy(vae, frozen, tmp_path):
    source = shutil.copytree(vae, tmp_path / "source")
    agent = make(source, freeze_encoder=frozen, compile=frozen).learn()
    folder = agent.save(tmp_path / "run")
    shutil.rmtree(source)
    stages, original = agents.load(folder).encoder.parts[0], generative.load(vae).encoder
    assert torch.equal(stages.pretrained.network.code.weight, original.code.weight) == frozen
    assert stages.normaliser.seen == (64 if frozen else 0)
    obs = bars(20)[0]
    np.testing.assert_array_equal(*(side.predict(obs, deterministic=True)[0] for side in (agents.load(folder), agent)))
    assert agent_class("ppo")(Screen, resume=folder).learn(32).steps == 96


def test_an_agent_hands_on_the_statistics_too(vae, tmp_path):
    first = make(vae, freeze_encoder=True).learn().save(tmp_path / "first")
    second = small(Screen, encoder=first, freeze_encoder=True, steps=32, compile=False).learn()
    resumed = agent_class("ppo")(Screen, resume=second.save(tmp_path / "second")).learn(32)
    assert resumed.policy.encoder.parts[0].normaliser.seen == 64 and resumed.config.hidden == (64, 64)


def test_the_usual_replay_buffer_is_sized_by_the_features(vae, monkeypatch):
    monkeypatch.setattr("agents.dqn.USUAL_BUFFER_BYTES", 24_000)
    assert make(vae, "dqn", freeze_encoder=True, frame_stack=2).config.buffer_size == 24_000 // (2 * 3 * 4)


def test_its_settings_repeat_the_run(vae, tmp_path):
    first = make(vae, env="Catch-v0", pixels=True, freeze_encoder=True).learn()
    assert first.config.pixel_size == 8
    second = agent_class("ppo")(config=first.save(tmp_path / "run") / "config.json").learn()
    np.testing.assert_equal(weights(second), weights(first))


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_it_learns_on_a_gpu_as_on_the_cpu(cuda, vae, algo):
    ours = make(vae, algo, freeze_encoder=True, device="cuda", compile=True).learn()
    for name, expected in weights(make(vae, algo, freeze_encoder=True, device="cpu").learn()).items():
        np.testing.assert_allclose(weights(ours)[name], expected, rtol=1e-2, atol=1e-3, err_msg=name)


@pytest.mark.parametrize(
    ("env", "message"), [("CartPole-v1", "reads images.*--pixels"), ("Catch-v0", "8x8x1 images.*is 10x10x2")]
)
def test_observations_that_it_cannot_read_are_named(vae, env, message):
    with pytest.raises(UserError, match=message):
        make(vae, env=env)
