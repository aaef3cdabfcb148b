"""On models whose answers are known."""

import numpy as np
import pytest
import torch
from scipy.spatial import cKDTree, geometric_slerp

from generative.codes import nearest, path_through, slerp
from generative.sampler import Sampler
from runkit.errors import UserError
from supervised.vision.config import ImageConfig
from supervised.vision.model import ImageModel


class Known(ImageModel):
    latent_shape, conditional, at_once = (1, 4, 4), False, 3

    def __init__(self):
        super().__init__(ImageConfig(), (1, 4, 4), ("cat", "Dog"))
        self.zero = torch.nn.Parameter(torch.zeros(()))


class Copier(Known):
    """An image is its own code."""

    abilities = frozenset({"encode"})

    def encode(self, images):
        return images

    encoder = encode

    def generate(self, z, labels=None):
        return z


class Painter(Known):
    """It shows z, but for the first pixel, which shows the label."""

    abilities, conditional = frozenset({"generate"}), True

    def generate(self, z, labels=None, guidance=1):
        images = 0.5 + z / 10
        images[:, 0, 0, 0] = labels * guidance / 255
        return images


class Inverter(Known):
    abilities = frozenset({"translate"})

    def translate(self, images, reverse=False):
        return images / 2 if reverse else 1 - images


def flat(*shades):
    return np.array(shades, np.uint8)[:, None, None, None] * np.ones((4, 4, 1), np.uint8)


def noise_in(images):
    return (images.reshape(*images.shape[:-3], 16)[..., 1:] / 255 - 0.5) * 10


def test_slerp_matches_scipy_and_joins_a_code_to_itself():
    shares = np.linspace(0, 1, 7)
    for ends in np.random.default_rng(0).normal(size=(10, 2, 5)):
        start, end = ends / np.linalg.norm(ends, axis=1, keepdims=True)
        ours = slerp(torch.tensor(start), torch.tensor(end), torch.tensor(shares)[:, None])
        np.testing.assert_allclose(ours, geometric_slerp(start, end, shares), atol=1e-9)
    torch.testing.assert_close(path_through(torch.ones(1, 2, 4), 5, spherical=True), torch.ones(1, 5, 4))


def test_the_search_in_batches_matches_a_kd_tree():
    rng = np.random.default_rng(0)
    for batch, count in rng.integers(1, 40, (10, 2)).tolist():
        queries, candidates = rng.normal(size=(7, 3)), rng.normal(size=(50, 3))
        distances, places = nearest(torch.tensor(queries), torch.tensor(candidates).split(batch), count)
        expected = cKDTree(candidates).query(queries, range(1, count + 1))
        np.testing.assert_allclose(distances, expected[0])
        np.testing.assert_array_equal(places, expected[1])


def test_a_sample_follows_from_its_seed_and_number():
    sampler = Sampler(Painter(), seed=1)
    state, many = torch.get_rng_state(), sampler.samples(200)
    np.testing.assert_array_equal(sampler.samples(4, start=5), many[5:9])
    assert (Sampler(Painter(), seed=2).samples(4) != many[:4]).any()
    assert noise_in(many).std() == pytest.approx(1, abs=0.05)
    assert torch.equal(state, torch.get_rng_state())


def test_samples_take_the_classes_in_turn():
    sampler = Sampler(Painter())
    assert sampler.samples(5)[:, 0, 0, 0].tolist() == [0, 1, 0, 1, 0]
    assert sampler.samples(4, "dog", guidance=7)[:, 0, 0, 0].tolist() == [7] * 4
    assert sampler.interpolations(count=2, frames=3, classes=["Dog", "cat"])[..., 0, 0, 0].tolist() == [
        [1] * 3,
        [0] * 3,
    ]


def test_paths_pass_through_their_stops():
    path = Sampler(Copier()).interpolations(between=[flat(0), flat(80, 120), flat(20)], frames=3)
    np.testing.assert_array_equal(path[0], flat(0, 50, 100, 60, 20))
    rows = Sampler(Copier()).interpolations(flat(0, 10, 20, 40, 99), frames=3)
    np.testing.assert_array_equal(rows, [flat(0, 5, 10), flat(20, 30, 40)])


def test_noise_keeps_its_length_along_a_path_and_in_a_sum():
    sampler = Sampler(Painter())
    samples = sampler.samples(4, "cat")
    path = sampler.interpolations(between=["sample:3", "sample:1"], frames=5)[0]
    np.testing.assert_array_equal(path[[0, -1]], samples[[3, 1]])
    for rows in sampler.interpolations(count=40, frames=3), sampler.arithmetic(add="sample:99", count=40, frames=2):
        assert noise_in(rows[:, 1]).std() == pytest.approx(1, abs=0.1)


def test_arithmetic_adds_the_difference_of_the_means():
    sampler, labelled = Sampler(Copier()), (flat(10, 30, 50, 70), np.array(["cat", "cat", "Dog", "Dog"]))
    rows = sampler.arithmetic(labelled, add="dog", subtract="cat", classes="cat", frames=3)
    np.testing.assert_array_equal(rows, [flat(10, 30, 50), flat(30, 50, 70)])
    rows = sampler.arithmetic(flat(100), add=flat(30), subtract=[flat(0), flat(20)], strength=-2, frames=2)
    np.testing.assert_array_equal(rows, [flat(100, 60)])


def test_similar_images_come_nearest_first():
    found = Sampler(Copier()).similar(flat(100), flat(0, 110, 255, 95, 100), count=9)
    assert found.places.tolist() == [[4, 3, 1, 0, 2]]
    np.testing.assert_allclose(found.distances * 255 / 4, [[0, 5, 10, 100, 155]], atol=1e-3)


def test_translations_go_both_ways():
    sampler, images = Sampler(Inverter()), flat(0, 10, 20, 30)
    np.testing.assert_array_equal([*sampler.translations(images)], 255 - images)
    np.testing.assert_array_equal([*sampler.translations(images, reverse=True)], images // 2)


@pytest.mark.parametrize(
    ("model", "ask", "message"),
    [
        (Copier, lambda s: s.samples(), "cannot make samples.*reconstructions, interpolations, arithmetic, similar"),
        (Copier, lambda s: s.reconstructions(), "does not hold its images"),
        (Copier, lambda s: s.interpolations(flat(0)), "needs two images"),
        (Copier, lambda s: s.interpolations(between=[flat(0), "cow"]), "no file, folder or class cow.*cat, Dog"),
        (Copier, lambda s: s.interpolations(flat(0, 1), steps=3), "cannot take --steps"),
        (Painter, lambda s: s.reconstructions(flat(0)), "cannot make reconstructions.*offers: samples"),
        (Painter, lambda s: s.samples(1, "cow"), "no class cow. The classes are cat, Dog"),
        (Painter, lambda s: s.samples(0), "at least one"),
        (Painter, lambda s: s.samples(10**12), "GB of memory"),
        (Painter, lambda s: s.arithmetic(add="cat"), "sample:3"),
        (Inverter, lambda s: s.translations(flat(0), mask=np.ones((4, 4))), "inpainting"),
    ],
)
def test_a_refusal_says_what_would_work(model, ask, message):
    with pytest.raises(UserError, match=message):
        ask(Sampler(model()))
