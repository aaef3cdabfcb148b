"""What every model of images gets from its learner, shown on one that is simple enough to work out by hand."""

import csv
import json
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from runkit.errors import UserError
from runkit.storage import read_state
from supervised.vision.config import ImageConfig
from supervised.vision.grids import GAP_SHADE, as_bytes, as_floats, grid, in_rows
from supervised.vision.learner import ImageLearner
from supervised.vision.model import ImageModel
from tests.images import QUICK, assert_resumes_and_opens, bars


@dataclass(frozen=True, kw_only=True)
class LevelConfig(ImageConfig):
    patience: int = 0


class LevelModel(ImageModel):
    config_class = LevelConfig

    def __init__(self, config, shape, classes):
        super().__init__(config, shape, classes)
        self.level = nn.Parameter(torch.zeros(()))


class Level(ImageLearner):
    """Learns the mean brightness."""

    package, name, title, model_class = "tests", "level", "Level", LevelModel
    patience = property(lambda self: self.config.patience)

    def usual_steps(self):
        return 7

    def loss(self, model, images, labels):
        return {"loss": (images - model.level).square().mean(), "noise": torch.rand(())}

    def picture(self, model):
        return in_rows(self.shown()[0])


def make(data=None, **settings):
    return Level(bars(50) if data is None else data, **QUICK | settings)


def flat(count, shade):
    return np.full((count, 8, 8), shade, np.uint8)


@pytest.mark.parametrize(("settings", "steps"), [({"steps": None}, 7), ({"epochs": 2}, 12), ({"epochs": 0.01}, 1)])
def test_the_budget_is_stored_in_steps(settings, steps):
    learner = make(**settings)  # 45 images to learn from, in batches of 8
    assert (learner.learn().steps, learner.config.steps, learner.config.epochs) == (steps, steps, None)


def test_an_epoch_shows_every_training_image_and_no_other(monkeypatch):
    learner, seen = make(np.arange(50, dtype=np.uint8)[:, None, None] + flat(50, 0), steps=12), []
    monkeypatch.setattr(learner, "_update", lambda lr, images, labels: seen.extend(images[:, 0, 0, 0]))
    for _ in range(12):
        learner.step(0)
    held_out = set(learner.data.validation.images()[:, 0, 0, 0])
    assert set(seen[:48]) == set(seen[48:]) == set(range(50)) - held_out and len(held_out) == 5
    assert seen[:48] != seen[48:]


def test_the_test_images_are_scored_and_choose_nothing():
    settings = {"steps": 60, "lr": 0.05, "eval_every": 10}
    black, white = (make(flat(20, 51), test_data=flat(3, shade), **settings).learn() for shade in (0, 255))
    assert black.best.level.item() == white.best.level.item() == pytest.approx(0.2, abs=0.01)
    assert white.summary["test"]["loss"] == pytest.approx((1 - white.best.level.item()) ** 2)


def test_it_keeps_the_best_snapshot_and_stops_when_patience_ends(monkeypatch, tmp_path):
    learner, losses = make(steps=100, eval_every=2, patience=3, out=tmp_path), iter([3, 1, 2, 2, 2, 0])
    monkeypatch.setattr(learner, "evaluate", lambda *_: {"loss": next(losses)})
    assert (learner.learn().steps, learner.summary["model_steps"]) == (10, 4)
    assert read_state(tmp_path / "model.safetensors")["weights"]["level"] < learner.model.level.item()


def test_neither_evaluation_nor_the_users_generator_changes_the_draws():
    torch.manual_seed(1)
    state = torch.get_rng_state()
    first = make().learn().metrics()
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(2)
    assert make(eval_every=1).learn().metrics() == first != make(seed=1).learn().metrics()


def test_it_resumes(tmp_path):
    def load(folder):
        model = LevelModel(LevelConfig(), (1, 8, 8), ())
        model.restore(read_state(folder / "model.safetensors"))
        return model

    assert_resumes_and_opens(make, load, tmp_path)


def test_tensorboard_has_each_picture_once_after_resuming(tmp_path):
    make(steps=4, eval_every=2, out=tmp_path).learn()
    (tmp_path / "samples/step-000000005.png").write_bytes(b"from after the last checkpoint")
    Level(bars(50), resume=tmp_path, steps=6).learn()
    events = EventAccumulator(str(tmp_path)).Reload()
    assert [image.step for image in events.Images("samples")] == [2, 4, 6]
    assert events.Images("samples")[-1].encoded_image_string == (tmp_path / "samples/step-000000006.png").read_bytes()
    with (tmp_path / "metrics.csv").open() as file:
        assert [row["steps"] for row in csv.DictReader(file) if row["eval/loss"]] == ["2", "4", "6"]
    assert json.loads((tmp_path / "summary.json").read_text())["status"] == "finished"


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (bars(50, seed=1), {}, "not the data that this run was trained on"),
        (bars(50), {"lr": 1}, "keeps its settings"),
        (bars(50), {"steps": 2}, "already taken 6 steps"),
    ],
)
def test_resuming_refuses_what_would_be_another_run(data, settings, message, tmp_path):
    make().learn().save(tmp_path)
    with pytest.raises(UserError, match=message):
        Level(data, resume=tmp_path, **settings)


def test_divergence_leaves_the_last_good_checkpoint(tmp_path):
    with pytest.raises(UserError, match=r"diverged.*Lower --lr"):
        make(lr=1e30, checkpoint_every=1, out=tmp_path).learn()
    assert np.isfinite(read_state(tmp_path / "checkpoint.safetensors")["learner"]["model"]["weights"]["level"])


def test_bytes_survive_the_trip_and_lie_in_rows():
    images = np.arange(256, dtype=np.uint8).reshape(4, 4, 4, 4)[..., :3]
    np.testing.assert_array_equal(as_bytes(as_floats(torch.tensor(images))), images)
    picture = grid(np.arange(3, dtype=np.uint8).reshape(3, 1, 1, 1), 2)
    assert picture.shape == (114, 114, 1) and picture[::58, ::58, 0].tolist() == [[0, 1], [2, GAP_SHADE]]
