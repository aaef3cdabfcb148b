from functools import partial

import numpy as np
import pytest
import torch

import generative
from generative.pretext import Pretext, puzzles, views
from generative.pretext.catalogue import TASKS, task_named
from generative.pretext.config import PretextConfig
from generative.pretext.task import Outcome, Task, dense_head, guessed
from runkit.errors import UserError
from supervised.nets.encoder import load_encoder
from tests.images import QUICK, assert_resumes_and_opens, assert_trains_on_a_gpu, bars, weights

SMALL = QUICK | {"model_kwargs": {"width": 8, "stages": [1, 1]}}


def make(task="simclr", data=None, **settings):
    return Pretext(bars(20, 9, 13, 3) if data is None else data, task=task, **SMALL | settings)


def numbered_cells(count):
    """Each ninth of these 18x24 images has its own number as its shade."""
    return torch.arange(9.0).view(3, 3).repeat_interleave(6, 0).repeat_interleave(8, 1).expand(count, 1, -1, -1)


@pytest.mark.parametrize("task", ["clustering", "inpainting"])
def test_it_resumes_and_opens(task, tmp_path):
    assert_resumes_and_opens(partial(make, task), generative.load, tmp_path)
    assert load_encoder(tmp_path)(torch.rand(2, 3, 9, 13)).shape == (2, 16)


@pytest.mark.parametrize("task", TASKS)
def test_it_trains_on_a_gpu(task, cuda):
    assert_trains_on_a_gpu(partial(make, task, steps=4, model_kwargs={"width": 8, "stages": [1]}), cuda)


@pytest.mark.parametrize("task", TASKS)
def test_a_task_trains_the_whole_encoder_and_draws(task):
    learner = make(task, steps=3)
    before = weights(learner)
    after = weights(learner.learn())
    for name, _ in learner.model.encoder.named_parameters("encoder"):
        assert not np.array_equal(before[name], after[name]), name
    assert learner.picture(learner.best).std() > 0


@pytest.mark.parametrize("model", ["mlp", "lenet", "vit"])
def test_other_backbones_serve_where_no_pixels_are_drawn(model):
    assert make("context", model=model, model_kwargs={}, steps=1).learn().best.encoder.plan.backbone == model
    with pytest.raises(UserError, match=f"ResNet.*cannot be {model}"):
        make("inpainting", model=model, model_kwargs={})


def test_rotation_is_learned_where_images_have_a_top():
    images, labels = bars(200)
    assert make("rotation", images[labels == 0], steps=40, batch_size=16).learn().summary["validation"]["accuracy"] == 1


def test_a_new_task_is_one_function(monkeypatch):
    def inversion(model, images):
        answers = torch.randint(2, (len(images),))
        changed = torch.where(answers.view(-1, 1, 1, 1) == 1, 1 - images, images)
        return Outcome(guessed(model.head(model.encoder(changed)), answers), [images, changed])

    monkeypatch.setitem(TASKS, "inversion", Task(inversion, lambda encoder, _: dense_head(encoder.size, 2)))
    assert make("inversion", bars(60, classes=4), steps=30).learn().summary["validation"]["accuracy"] == 1


def test_turns_are_anticlockwise():
    image = torch.arange(16.0).view(1, 1, 4, 4)
    turned = puzzles.rotated(image.expand(4, -1, -1, -1), torch.arange(4))
    np.testing.assert_array_equal(turned[:, 0], [np.rot90(image[0, 0], turns) for turns in range(4)])


def test_an_oblong_turns_only_its_middle_square():
    image = torch.ones(4, 1, 4, 8)
    image[..., 2:6] = 0
    assert not puzzles.rotated(image, torch.arange(4)).any()


def test_a_jigsaws_answers_say_where_its_pieces_came_from():
    homes = torch.tensor([[4, 0, 8, 2, 6, 1, 7, 3, 5], list(range(9))])
    assert torch.equal(puzzles.laid_out(numbered_cells(2), homes)[:, 0, 3::6, 4::8].flatten(1).round().long(), homes)


def test_contexts_answers_say_which_neighbour_was_cut():
    class Oracle:
        def encoder(self, pieces):
            return pieces[:, :, 9, 12].round()

        def head(self, shades):
            assert (shades[:, 0] == 4).all()
            return (shades[:, 1:] == torch.tensor([0, 1, 2, 3, 5, 6, 7, 8])).float()

    assert puzzles.context(Oracle(), numbered_cells(64)).figures["accuracy"] == 1


def test_balancing_keeps_one_cluster_from_taking_every_image():
    logits = torch.tensor([[6.0, 0], [5, 0], [3, 0], [2, 0]])
    shares = views.balanced(logits)
    assert shares.argmax(1).tolist() == [0, 0, 1, 1]
    np.testing.assert_allclose(shares.sum(1), 1, rtol=1e-5)
    np.testing.assert_allclose(shares.sum(0), 2, rtol=0.05)


@pytest.mark.parametrize("change", [{}, {"crop": 0.5}, {"shift": 0.3}, {"flip": True}, {"jitter": 0.5}])
def test_views_change_only_as_the_flags_say(change):
    images = torch.rand(16, 3, 8, 8)
    config = PretextConfig(**{"crop": 1, "shift": 0, "flip": False, "jitter": 0} | change)
    assert torch.equal(views.two_views(images, config), images.repeat(2, 1, 1, 1)) == (not change)


def test_a_games_frames_are_neither_flipped_nor_cropped_unless_asked(tmp_path):
    from agents import record

    record.record(record.Config(run="random", env="Catch-v0", pixels=True, steps=20, out=str(tmp_path / "frames")))
    config = make(data=tmp_path / "frames").config
    assert (config.flip, config.crop) == (False, 1)
    assert make(data=tmp_path / "frames", flip=True).config.flip


def test_names_are_read_as_people_type_them():
    typed = "SimCLR", "colorization", "Colourization", "super_resolution", "context prediction"
    assert [*map(task_named, typed)] == ["simclr", "colourisation", "colourisation", "super-resolution", "context"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "sudoku"}, "no task named 'sudoku'.*jigsaw"),
        ({"task": "colourisation", "data": bars()}, "are grey"),
        ({"task": "colourisation", "data": bars()[0].repeat(3, 3)}, "are grey"),
        ({"batch_size": 1}, "at least 2"),
        ({"window": 32}, "whole images"),
        ({"task": "inpainting", "window": 32}, "files of photos"),
        ({"task": "inpainting", "window": 32, "size": 32}, "only one"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        make(**settings)
