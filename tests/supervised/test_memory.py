import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from supervised.nets.memory import CELLS, make_memory

KINDS = ["rnn", "gru", "lstm", "transformer"]


def made(kind, window=4):
    torch.manual_seed(0)
    return make_memory(kind, 3, 16, window).double().requires_grad_(False)


def run(memory, x, first):
    return memory(x, torch.zeros(x.shape[1], memory.state_size, dtype=x.dtype), first)


@pytest.mark.parametrize("kind", CELLS)
def test_a_cell_is_torchs(kind):
    ours, theirs = made(kind), getattr(nn, kind.upper())(3, 16).double()
    layers = {"ih": ours.from_input, "hh": ours.from_state}
    theirs.load_state_dict({f"{p}_{name}_l0": getattr(layers[name], p) for name in layers for p in ("weight", "bias")})
    x, state = torch.randn(7, 2, 3).double(), torch.randn(2, ours.state_size).double()
    start = tuple(part[None].contiguous() for part in state.chunk(2, -1)) if kind == "lstm" else state[None]
    expected, end = theirs(x, start)
    found, later = ours(x, state, torch.zeros(7, 2, dtype=torch.bool))
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(later, torch.cat(end, -1)[0] if kind == "lstm" else end[0])


@settings(max_examples=25)
@given(
    st.sampled_from(KINDS), st.integers(1, 6), st.lists(st.integers(1, 7), min_size=1, max_size=4), st.integers(0, 99)
)
def test_steps_in_any_pieces_equal_all_at_once(kind, window, pieces, seed):
    memory = made(kind, window)
    torch.manual_seed(seed)
    x, first = torch.randn(sum(pieces), 3, 3).double(), torch.rand(sum(pieces), 3) < 0.2
    state, outputs = torch.zeros(3, memory.state_size).double(), []
    for piece, begins in zip(x.split(pieces), first.split(pieces), strict=True):
        output, state = memory(piece, state, begins)
        outputs.append(output)
    torch.testing.assert_close((torch.cat(outputs), state), run(memory, x, first))


@pytest.mark.parametrize("kind", KINDS)
def test_an_episode_knows_nothing_of_the_one_before(kind):
    memory, x, first = made(kind), torch.randn(6, 1, 3).double(), torch.arange(6)[:, None] % 3 == 0
    altered = x + (torch.arange(6) == 0)[:, None, None]
    (before, _), (after, _) = run(memory, x, first), run(memory, altered, first)
    assert (before != after).any(-1).flatten().tolist() == [True] * 3 + [False] * 3
    torch.testing.assert_close(before[3:], run(memory, x[3:], first[3:])[0])


def test_a_transformer_sees_its_window_and_no_further():
    memory, x, first = made("transformer", 4), torch.randn(8, 1, 3).double(), torch.zeros(8, 1, dtype=torch.bool)
    altered = x + (torch.arange(8) == 1)[:, None, None]
    changed = (run(memory, x, first)[0] != run(memory, altered, first)[0]).any(-1).flatten()
    assert changed.tolist() == [False, True, True, True, True, True, False, False]
