import shutil
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import agents
from agents.core.catalogue import agent_class
from agents.export import export_onnx
from agents.games.roster import find_run
from agents.study.records import find
from generative.pca.reducing import train
from runkit.errors import UserError
from tests.agents.helpers import DEEP, python, small
from tests.toy_envs import Echo

pytestmark = pytest.mark.filterwarnings("error:.*runs uncompiled")

RNG = np.random.default_rng(0)
ROWS = (RNG.normal(size=(200, 4)) @ RNG.normal(size=(4, 4)) * [1, 3, 0.01, 0.5] + [0, 1, 0, -1]).astype(np.float32)
COLOUR = RNG.integers(0, 256, (30, 8, 8, 3), np.uint8)
GREY = COLOUR[..., 0]


@pytest.fixture(scope="module")
def pcas(tmp_path_factory):
    """Runs of each kind of data. Drawing them would take most of the time."""
    root = tmp_path_factory.mktemp("pca")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("generative.pca.reducing._draw", lambda *args: None)
        for name, data in {"rows": ROWS, "colour": COLOUR, "grey": GREY}.items():
            train(data, out=root / name, components=3)
    return root


def features(agent, obs):
    return agent.policy.encoder(agent.policy.tensors(np.ascontiguousarray(obs))).numpy(force=True)


def whitened(data, rows):
    return (
        PCA(3, whiten=True, svd_solver="full").fit(data.reshape(len(data), -1)).transform(rows.reshape(len(rows), -1))
    )


def seeing(*shape):
    return partial(Echo, spaces.Box(0, 255, shape, np.uint8))


def test_vectors_become_whitened_components_frame_by_frame(pcas):
    scaled = StandardScaler().fit_transform(ROWS.astype(float))
    expected = np.abs(whitened(scaled, scaled))
    one, stack = (small("CartPole-v1", encoder=pcas / "rows", frame_stack=n, compile=False) for n in (1, 2))
    np.testing.assert_allclose(np.abs(features(one, ROWS)), expected, atol=1e-3)
    np.testing.assert_allclose(np.abs(features(stack, ROWS.reshape(100, 2, 4))), expected.reshape(100, 6), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "obs", "as_the_pca_sees_it"),
    [
        ("colour", COLOUR, COLOUR),
        ("colour", COLOUR.transpose(0, 3, 1, 2), COLOUR),
        ("colour", COLOUR.reshape(15, 2, 8, 8, 3), COLOUR),
        ("colour", GREY, GREY[..., None].repeat(3, -1)),
        ("grey", GREY.reshape(6, 5, 8, 8), GREY),
        ("grey", COLOUR, COLOUR @ [0.299, 0.587, 0.114]),
    ],
)
def test_each_frame_of_an_image_is_projected(pcas, name, obs, as_the_pca_sees_it):
    agent = small(seeing(*obs.shape[1:]), encoder=pcas / name, compile=False)
    expected = whitened({"colour": COLOUR, "grey": GREY}[name] / 255, as_the_pca_sees_it / 255)
    np.testing.assert_allclose(np.abs(features(agent, obs)), np.abs(expected).reshape(len(obs), -1), atol=1e-3)


@pytest.mark.parametrize("own_values", [True, False])
@pytest.mark.parametrize(("low", "high", "dtype"), [(0, 1, np.uint8), (0, 5, np.float32), (-1, 1, np.float32)])
def test_pixels_with_other_bounds_give_the_pcas_own_components(low, high, dtype, own_values, tmp_path, monkeypatch):
    monkeypatch.setattr("generative.pca.reducing._draw", lambda *args: None)
    obs, pictures = np.where(COLOUR > 128, high, low).astype(dtype), np.uint8(255) * (COLOUR > 128)
    train(obs if own_values else pictures, out=tmp_path, components=3)
    agent = small(partial(Echo, spaces.Box(low, high, (8, 8, 3), dtype)), encoder=tmp_path, compile=False)
    np.testing.assert_allclose(np.abs(features(agent, obs)), np.abs(whitened(pictures, pictures)), atol=1e-3)


def test_a_constant_column_keeps_its_place(tmp_path, monkeypatch):
    monkeypatch.setattr("generative.pca.reducing._draw", lambda *args: None)
    rows = np.where(np.arange(4) == 1, np.float32(0.1), ROWS)
    train(dict(zip("abcd", rows.T, strict=True)), out=tmp_path, components=3)
    scaled = StandardScaler().fit_transform(rows[:, [0, 2, 3]].astype(float))
    found = features(small("CartPole-v1", encoder=tmp_path, compile=False), rows)
    np.testing.assert_allclose(np.abs(found), np.abs(whitened(scaled, scaled)), atol=1e-3)


@pytest.mark.parametrize("algo", DEEP)
def test_it_is_fine_tuned_unless_frozen(pcas, algo):
    for frozen in (True, False):
        agent = small("CartPole-v1", algo, encoder=pcas / "rows", freeze_encoder=frozen, compile=False)
        before = features(agent, ROWS)
        assert np.array_equal(features(agent.learn(64), ROWS), before) == frozen


def test_it_is_compiled_and_outlives_the_pca(pcas, tmp_path):
    source = shutil.copytree(pcas / "grey", tmp_path / "pca")
    make = partial(small, seeing(8, 8, 3), encoder=source, hidden=())
    agent, eager = make().learn(32), make(compile=False).learn(32)
    assert agent.hardware.compiled
    np.testing.assert_allclose(features(agent, COLOUR), features(eager, COLOUR), atol=1e-3)
    folder = agent.save(tmp_path / "run")
    shutil.rmtree(source)
    assert torch.equal(agents.load(folder).encoder.parts[0].pca.weight, agent.best.encoder.parts[0].pca.weight)
    resumed = agent_class("ppo")(seeing(8, 8, 3), resume=folder, compile=False)
    second = small(seeing(8, 8, 3), "dqn", encoder=folder, compile=False)
    for other in (resumed, second):
        np.testing.assert_array_equal(features(other, COLOUR), features(agent, COLOUR))
    assert export_onnx(folder, tmp_path / "policy.onnx").checked


def test_the_pixel_size_is_taken_on(pcas):
    assert small("Catch-v0", encoder=pcas / "colour", pixels=True, compile=False).config.pixel_size == 8


@pytest.mark.parametrize(
    ("name", "env", "settings", "message"),
    [
        ("rows", "MountainCar-v0", {}, "rows of 4 numbers, and the observation has 2"),
        ("rows", "FrozenLake-v1", {}, "rows of 4 numbers, and the observations are Discrete"),
        ("rows", seeing(8, 8), {}, "Those are images, so fit a PCA to a folder"),
        ("colour", "CartPole-v1", {}, "8x8x3 images.*Add --pixels"),
        ("colour", seeing(9, 9, 3), {}, "9x9x3.*--pixel-size 8"),
        ("colour", seeing(8, 8, 2), {}, "8x8x2"),
        ("rows", "CartPole-v1", {"encoder_kwargs": {"components": 2}}, "its own encoder_kwargs"),
    ],
)
def test_a_mismatch_is_named(pcas, name, env, settings, message):
    with pytest.raises(UserError, match=message):
        small(env, encoder=pcas / name, **settings)


@pytest.mark.parametrize("opening", [agents.load, lambda run: find([run]), lambda run: find_run(run, None)])
def test_a_pca_is_no_agent_to_load_plot_or_play_against(pcas, opening):
    with pytest.raises(UserError, match="model of data"):
        opening(str(pcas / "rows"))


def test_a_users_own_generative_package_is_named_only_where_ours_is_needed(tmp_path):
    (tmp_path / "generative.py").touch()
    script = (
        "import sys; from agents.q_learning import QLearning\n"
        "QLearning('CartPole-v1'); print('sklearn' in sys.modules); QLearning('CartPole-v1', states='kmeans')"
    )
    done = python("-c", script, cwd=tmp_path)
    assert done.stdout == "False\n" and "hides Palaestra's own `generative` package" in done.stderr
