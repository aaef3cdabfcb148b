"""Small image sets, and what every model of images must do. `make(**settings)` gives a small learner."""

import warnings

import numpy as np

from runkit.storage import read_state

QUICK = {"steps": 6, "batch_size": 8, "eval_every": 0, "threads": 1, "mixed_precision": False, "compile": False}


def bars(count=48, height=8, width=8, channels=1, classes=2, seed=0):
    """Images and labels. The label says which stripe of rows is bright."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    bright = np.arange(height) * classes // height == labels[:, None]
    noise = rng.integers(40, size=(count, height, width, channels))
    return (noise + 200 * bright[:, :, None, None]).astype(np.uint8), labels


def weights(learner):
    return learner.snapshot()["weights"]


def assert_resumes_and_opens(make, load, folder):
    """A run that is stopped and resumed ends with the weights of one that is not, and `load` gives what was kept."""
    whole, stopped = make().learn(), make(out=folder)
    step = stopped.step

    def interrupting(progress):
        if stopped.steps == 3:
            raise KeyboardInterrupt
        step(progress)
        stopped.trainer.write_checkpoint(folder)

    stopped.step = interrupting
    try:
        stopped.learn()
    except KeyboardInterrupt:
        assert read_state(folder / "checkpoint.safetensors")["learner"]["steps"] == 3
    resumed = make(resume=folder)
    assert resumed.steps == 3
    resumed.learn()
    opened = load(folder).snapshot()["weights"]
    for name, expected in weights(whole).items():
        np.testing.assert_array_equal(weights(resumed)[name], expected, name)
        np.testing.assert_array_equal(opened[name], expected, name)
    assert (folder / "samples.png").exists()


def assert_trains_on_a_gpu(make, cuda):
    """As CUDA graphs, and to the weights that ordinary torch reaches there. `cuda` is the fixture."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*runs uncompiled")
        graphed, plain = (make(device="cuda", compile=on) for on in (True, False))
        before = weights(graphed)
        graphed.learn(), plain.learn()
    assert graphed.model.device.type == "cuda"
    assert not cuda or cuda.replays
    after, expected = weights(graphed), weights(plain)
    moved = np.concatenate([(array - before[name]).ravel() for name, array in after.items()])
    apart = np.concatenate([(array - expected[name]).ravel() for name, array in after.items()])
    assert np.linalg.norm(apart) < 0.05 * np.linalg.norm(moved)  # Adam magnifies rounding where a gradient is near 0
