"""`capture` on a GPU. The oracle is the same function in ordinary torch on the CPU."""

import numpy as np
import pytest
import torch
from torch import nn

from runkit.capture import capture, in_chunks, summed_in_chunks
from runkit.errors import UserError
from runkit.hardware import Hardware
from runkit.mirror import Mirror
from tests.simulated_device import CPU, CUDA, DeviceFault

pytestmark = pytest.mark.filterwarnings("error:.*runs uncompiled")


def graphed(function, *examples):
    return capture(function, *examples, device=CUDA, compiled=True)


def test_each_call_takes_effect_once_and_python_stops_running(cuda):
    total, calls = torch.zeros(3, device=CUDA), []

    def add(x, times, flags):
        calls.append(None)
        x = x.requires_grad_()
        (slope,) = torch.autograd.grad((x.square() * times).sum(), x)
        total.copy_(total + slope)
        return total * flags, flags.sum()

    run = graphed(add, np.zeros(3, np.float32), 0.0, np.zeros(3, bool))
    assert total.tolist() == [0, 0, 0]
    for k in range(1, 8):
        shown, count = run([1, 2, 3], k, [True, False, True])
        assert (shown.tolist(), count) == ([k * (k + 1), 0, 3 * k * (k + 1)], 2)
    assert len(calls) == 3


def test_a_function_without_results_gets_every_argument(cuda):
    digits = torch.zeros((), dtype=torch.int64, device=CUDA)
    run = graphed(lambda digit: (digits.copy_(10 * digits + digit), None)[1], 0)
    assert all(run(digit) == () for digit in range(1, 10))
    assert digits.item() == 123456789


def test_the_host_waits_once_for_results_and_never_without(simulated):
    state = torch.zeros((), device=CUDA)
    silent, answering = graphed(lambda x: (state.copy_(x), None)[1], 0.0), graphed(lambda x: (x + 1, x + 2), 0.0)
    for run, waits in ((silent, 0), (answering, 5)):
        run(0.0), run(0.0), run(0.0)
        before = simulated.waits, simulated.replays
        for x in range(5):
            run(x)
        assert (simulated.waits - before[0], simulated.replays - before[1]) == (waits, 5)


def test_graphs_that_share_memory_run_in_any_order(cuda):
    hardware, x = Hardware(CUDA, 1, True, False), np.arange(1000, dtype=np.float32)
    runs = [hardware.capture(lambda x, k=k: ((x + 1) * k - k,), x) for k in range(3)]
    for k in np.random.default_rng(0).integers(3, size=30):
        np.testing.assert_array_equal(runs[k](x)[0], k * x)


def test_short_chunks_are_padded(cuda):
    x, four = np.arange(1, 23, dtype=np.float32), np.zeros(4, np.float32)
    np.testing.assert_array_equal(in_chunks(graphed(lambda x: (2 * x,), four), 4, [x])[0], 2 * x)
    dot = graphed(lambda weight, x: ((weight * x).sum(),), four, four)
    assert summed_in_chunks(dot, 4, [np.ones(21)], [x]) == 21 * 22 / 2


def keep(x, state, host):
    state["total"] = state["total"] + x
    return state["total"]


def keep_argument(x, state, host):
    before, state["total"] = state["total"], x
    return before + x


UNCAPTURABLE = {
    "as a number": lambda x, state, host: x * x.sum().item(),
    "value as a": lambda x, state, host: x if x.sum() > 12 else -x,
    "between the host and the GPU": lambda x, state, host: x * sum(x.tolist()),
    "copies a tensor": lambda x, state, host: x + host.to(x.device),
    "on the host": lambda x, state, host: x * host,
    "Python's data": lambda x, state, host: x * torch.tensor([1.0, 2.0, 3.0], device=x.device),
    "mask": lambda x, state, host: x[x > 3],
    "depends on values": lambda x, state, host: (x > 3).nonzero(),
    "prints": lambda x, state, host: print("here") or x,
    "keeps a tensor": keep,
    "tensor that it computed": keep_argument,
}


@pytest.mark.parametrize("reason", UNCAPTURABLE)
def test_what_cannot_be_a_graph_says_why_and_is_still_right(cuda, reason):
    def answers(device):
        state, host = {"total": torch.zeros(3, device=device)}, torch.zeros(())
        x = np.array([1, 2, 3], np.float32)
        run = capture(lambda x: (UNCAPTURABLE[reason](x, state, host),), x, device=device, compiled=device == CUDA)
        return [(host.fill_(k), run(x + k)[0].tolist())[1] for k in range(6)]

    with pytest.warns(UserWarning, match=f"runs uncompiled.*{reason}"):
        assert answers(CUDA) == answers(CPU)


def test_a_recording_that_fails_loses_no_call_and_spoils_no_other(cuda):
    hardware, total = Hardware(CUDA, 1, True, False), torch.zeros((), device=CUDA)

    def add(x):
        total.copy_(total + x)
        torch.cuda.synchronize()  # which no watch sees

    failing, sound = hardware.capture(add, 0.0), hardware.capture(lambda x: (x + total,), 0.0)
    with pytest.warns(UserWarning, match="add runs uncompiled"):
        for _ in range(5):
            failing(1.0)
    assert [float(sound(x)[0]) for x in range(5)] == [5, 6, 7, 8, 9]


def test_the_simulation_catches_pinned_memory_that_changes_too_soon(simulated):
    mirror = Mirror(np.zeros((2, 3), np.float32), CUDA)
    mirror.array[0] = 1
    mirror.send(0)
    mirror.array[1] = 2
    assert mirror.tensor.sum().item() == 3
    mirror.send(1)
    mirror.array[1] = 3
    with pytest.raises(DeviceFault, match="overwritten"):
        mirror.tensor.cpu()


def test_large_arguments_are_lent_only_to_a_function_that_leaves_them_alone():
    image, addresses = np.ones(2**16, np.float32), []

    def brighten(image, really):
        addresses.append(image.data_ptr())
        return ((image.add_(1) if really else image).sum(),)

    reader, writer = (capture(brighten, image, False, device=CPU, compiled=False) for _ in range(2))
    assert [float(writer(image, really)[0]) for really in (True, False, True)] == [2**17, 2**16, 2**17]
    assert image.ctypes.data not in addresses
    reader(image, False), reader(image, False)
    assert addresses[-1] == image.ctypes.data
    with pytest.raises(RuntimeError, match="wrote into its caller's argument 0"):
        reader(image, True)


@pytest.mark.parametrize(
    ("layer", "batch_size", "device"),
    [((64, 140), 128, "cpu"), ((64, 140), 2048, "cpu"), ((64, 140), 4096, "cuda"), ((512, 512), 256, "cuda")],
)
def test_auto_goes_by_size(cuda, layer, batch_size, device):
    """The first layer has as many weights as the default actor and critic."""
    assert Hardware.choose(nn.Linear(*layer), batch_size, "auto", None, True).device.type == device


@pytest.mark.parametrize("on", [True, False])
def test_compile_means_graphs_on_a_gpu(cuda, on):
    hardware = Hardware.choose(nn.Conv2d(3, 16, 3), 32, "auto", None, on)
    assert (hardware.device, hardware.compiled, hardware.compiles_optimiser) == (CUDA, on, False)


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_an_absent_device_is_an_error_only_when_asked_for(device, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.mps, "is_available", lambda: False)
    assert Hardware.choose(nn.Conv2d(3, 16, 3), 32, "auto", None, True).device == CPU
    with pytest.raises(UserError, match=f"{device} is not available"):
        Hardware.choose(nn.Linear(1, 1), 1, device, None, True)
