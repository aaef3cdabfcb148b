import generative
from generative.vae import VAE
from tests.images import QUICK, assert_resumes_and_opens, assert_trains_on_a_gpu, bars


def make(**settings):
    return VAE(bars(), **QUICK | settings)


def test_it_resumes_and_opens(tmp_path):
    assert_resumes_and_opens(make, generative.load, tmp_path)


def test_it_trains_on_a_gpu(cuda):
    assert_trains_on_a_gpu(make, cuda)
