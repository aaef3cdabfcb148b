import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests already run in as many processes as there are cores
os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])  # for the commands that tests run elsewhere
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C, and its children would too

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.gpu)])
def cuda(request, monkeypatch):
    """A test that takes this runs on the simulated device, which it is given, and again on a real one."""
    if request.param == "real":
        monkeypatch.setattr("torch.backends.cudnn.allow_tf32", False)  # which rounds to three digits
        yield None
    else:
        yield request.getfixturevalue("simulated")


@pytest.fixture
def simulated():
    from tests.simulated_device import simulated_device

    with simulated_device() as device:
        yield device


@pytest.fixture
def words(monkeypatch):
    """All the text that is drawn."""
    from runkit import canvas

    seen, stencil = [], canvas._stencil
    monkeypatch.setattr(canvas, "_stencil", lambda text, *style: seen.append(text) or stencil(text, *style))
    return seen
