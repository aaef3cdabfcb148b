import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.optimize import minimize
from scipy.special import log_softmax

import supervised
from runkit.errors import UserError
from supervised.nets.encoder import load_encoder
from supervised.vision import classify
from supervised.vision.classify import Classify, typed_labels
from supervised.vision.data import ImageSet
from supervised.vision.probe import evenly
from supervised.vision.verdicts import commonest_mistakes
from tests.images import QUICK, assert_resumes_and_opens, assert_trains_on_a_gpu, bars, weights

SMALL = {"model_kwargs": {"width": 4, "stages": [1]}}
AUGMENTED = {"shift": 0.2, "crop": 0.8, "flip": True, "jitter": 0.2, "erase": 0.5}


def make(data=None, **settings):
    return Classify(data or bars(), **QUICK | ({} if {"model", "encoder"} & settings.keys() else SMALL) | settings)


@pytest.fixture(autouse=True)
def confusions(monkeypatch):
    """What would have been drawn, since drawing is slow. test_labelling.py draws it."""
    drawn = []
    monkeypatch.setattr(classify, "draw_confusion", lambda *arguments: drawn.append(arguments))
    monkeypatch.setattr("runkit.loop.draw_learning_curve", lambda *arguments: None)
    return drawn


@pytest.fixture
def earlier(tmp_path):
    return make(out=tmp_path / "earlier", latent=5).learn().folder


@pytest.mark.parametrize("model", ["MLP", "cnn", "lenet", "alexnet", "vgg", "resnet", "vit"])
def test_every_backbone_learns_on_odd_colour_images(model):
    options = {"hidden": [16, 16]} if model == "MLP" else {"width": 8}
    learner = make(bars(40, 9, 7, 3), model=model, model_kwargs=options, steps=20).learn()
    images, labels = bars(20, 9, 7, 3, seed=1)
    np.testing.assert_array_equal(learner.best.predict(images), labels)


def test_by_default_no_image_is_mirrored():
    ramp = torch.linspace(0, 1, 28).expand(64, 1, 28, 28)
    assert (make().augmented(ramp).diff(dim=3) >= 0).all()
    assert (make(flip=True).augmented(ramp).diff(dim=3) < 0).any()


def test_the_score_and_the_confusion_are_those_of_the_saved_model_on_the_test_images(tmp_path, confusions):
    images, labels = bars(20, seed=1)
    labels[:3] = 1 - labels[:3]
    learner = make(test_data=(images, labels), model="mlp", steps=20, out=tmp_path).learn()
    chances = supervised.load(tmp_path).predict_proba(images)
    loss = -np.log(chances[np.arange(20), labels].astype(float)).mean()
    assert learner.summary["test"] == pytest.approx({"accuracy": 0.85, "loss": loss}, rel=1e-3)
    _, truths, guesses, names, title = confusions[-1]
    assert (truths.tolist(), guesses.tolist(), names) == (labels.tolist(), [0, 1] * 10, ["0", "1"])
    assert title == "Confusion on 20 test images"
    assert learner.remarks("run")[0] == "Commonest mistakes: 1 taken for 0 (2), 0 taken for 1 (1)."
    assert commonest_mistakes(labels, labels, names) == ""


def test_it_stops_when_the_held_out_score_stalls_and_keeps_the_best():
    learner, scores = make(steps=100, eval_every=2, patience=3), iter([0.5, 0.9, 0.6, 0.8, 0.7, 0.9])
    seen = []
    learner.evaluate = lambda model, *_: seen.append(model.head.weight.detach().clone()) or {"accuracy": next(scores)}
    learner.learn()
    assert (learner.steps, learner.summary["model_steps"]) == (10, 4)
    assert torch.equal(learner.best.head.weight, seen[1]) and not torch.equal(seen[1], seen[4])


def test_with_few_labels_no_other_label_matters():
    images, labels = bars(5000)
    assert make((images, labels)).patience and not make().patience
    honest, lied_to = (make((images, labels), labels=10, eval_every=1) for _ in range(2))
    lied_to.data.validation.labels[:] = 1 - lied_to.data.validation.labels
    assert np.bincount(honest.data.train.labels).tolist() == [5, 5]
    for learner in (honest, lied_to):
        assert learner.learn().summary["model_steps"] == 6
    assert torch.equal(honest.best.head.weight, lied_to.best.head.weight)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=4), st.data())
def test_labels_are_dealt_evenly_and_more_include_fewer(sizes, data):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    images = ImageSet("", np.zeros((len(labels), 1, 1, 1)), np.arange(len(labels)), labels, tuple("abcd"[: len(sizes)]))
    count = data.draw(st.integers(len(sizes), len(labels)))
    chosen = evenly(images, count, 0)
    dealt = np.bincount(chosen.labels, minlength=len(sizes))
    assert len(set(chosen.rows)) == count
    assert ((dealt >= dealt.max() - 1) | (dealt == sizes)).all()
    assert set(evenly(images, len(sizes), 0).rows) <= set(chosen.rows)


def test_a_probe_reaches_the_optimum_of_logistic_regression_and_leaves_the_encoder_alone(earlier):
    learner = Classify(bars(60, classes=3), encoder=earlier, freeze_encoder=True, steps=500, threads=1, compile=False)
    learner.learn()
    encoder, train = load_encoder(earlier), learner.data.train
    for name, tensor in encoder.state_dict().items():
        assert torch.equal(learner.best.encoder.state_dict()[name], tensor), name
    features = learner.best.over(encoder, train).astype(float)
    features = (features - features.mean(0)) / features.std(0)

    def log_chances(theta):
        return log_softmax(features @ theta[3:].reshape(-1, 3) + theta[:3], 1)

    def objective(theta):
        return 5 * np.square(theta[3:]).sum() - log_chances(theta)[np.arange(len(train)), train.labels].sum()

    optimum = np.exp(log_chances(minimize(objective, np.zeros(18)).x))
    np.testing.assert_allclose(learner.best.predict_proba(train.images()), optimum, atol=1e-3)


def test_a_probe_computes_features_once_and_they_may_lie_on_the_disk(earlier, monkeypatch):
    usual, streamed = (make(encoder=earlier, freeze_encoder=True) for _ in range(2))
    encoded = []
    usual.model.encoder.register_forward_hook(lambda layer, inputs, features: encoded.append(len(features)))
    usual.learn()
    monkeypatch.setattr("runkit.memory.SURELY_FREE", 0)
    monkeypatch.setattr("runkit.memory.available_bytes", lambda: 0)
    assert sum(encoded) == len(usual.data.train)
    assert isinstance(streamed.learn().features.table, np.memmap)
    assert torch.equal(streamed.best.head.weight, usual.best.head.weight)


def test_a_run_starts_from_an_encoder_at_its_size_and_then_needs_it_no_more(earlier, tmp_path):
    data, start = bars(30, 12, 12, 3, classes=3), load_encoder(earlier).code.weight.detach().numpy()
    learner = make(data, encoder=earlier, model="ResNet", size=8, grey=True, out=tmp_path / "later")
    np.testing.assert_array_equal(weights(learner)["encoder.code.weight"], start)
    assert not np.array_equal(weights(learner.learn())["encoder.code.weight"], start)
    shutil.rmtree(earlier)
    assert Classify(data, resume=tmp_path / "later", steps=8).learn().steps == 8
    assert supervised.load(tmp_path / "later").predict_proba(Image.new("RGB", (30, 20))).shape == (1, 3)


def test_a_new_head_learns_at_its_usual_rate_however_gently_the_encoder_is_tuned(earlier):
    usual, gentle = (make(encoder=earlier, steps=1, **rate).learn().best for rate in ({}, {"lr": 1e-5}))
    torch.testing.assert_close(gentle.head.weight / gentle.spread, usual.head.weight / usual.spread)


def test_what_contradicts_the_encoder_is_refused(earlier):
    for name, value in {
        "model": "vit",
        "model_kwargs": {"width": 8},
        "latent": 6,
        "size": 16,
        "shape": (1, 9, 9),
    }.items():
        with pytest.raises(UserError, match=f"encoder decides {name}"):
            make(encoder=earlier, **{name: value})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data": (bars()[0], np.zeros(48, int))}, "no classes to tell apart"),
        ({"test_data": bars()[0]}, "has no labels"),
        ({"labels": 1}, "from 2, one for each class, to 43"),
        ({"labels": 44}, "from 2, one for each class, to 43"),
        ({"labels": 10, "patience": 2}, "held-out labels"),
        ({"encoder": "run", "pretrained": True}, "not both"),
        ({"model": "lenet", "pretrained": True}, "none for lenet"),
        ({"model": "resnet34", "pretrained": True}, "none for resnet34"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        make(**settings)


def test_predictions_compare_equal_to_the_labels_that_were_given():
    assert typed_labels(("-1", "2", "10")).tolist() == [-1, 2, 10]
    assert typed_labels(("007", "8")).tolist() == ["007", "8"]


@pytest.mark.parametrize("settings", [AUGMENTED, {"freeze_encoder": True}])
def test_it_resumes_and_opens(tmp_path, settings):
    assert_resumes_and_opens(lambda **more: make(**settings | more), supervised.load, tmp_path)


@pytest.mark.parametrize("settings", [AUGMENTED, {"freeze_encoder": True}])
def test_it_trains_on_a_gpu(cuda, settings):
    assert_trains_on_a_gpu(lambda **more: make(**settings | more), cuda)
