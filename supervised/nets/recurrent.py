"""Recurrent networks whose state can be wiped in the middle of a sequence, as where one episode follows another.

Gates are in torch.nn's order, so weights can be copied either way.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from supervised.nets.layers import he, orthogonal


class Recurrent(nn.Module, ABC):
    """Maps x [T, B, inputs] and a state [B, state_size] to h [T, B, size] and the next state.

    Where `first` [T, B] is True, the step starts from a blank state, which is all zeros.
    """

    gates: ClassVar[int]
    vectors: ClassVar[int] = 1  # in the state, of which the first is the output h

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.size, self.state_size = size, self.vectors * size
        self.from_input = he(nn.Linear(inputs, self.gates * size), 1)  # a rotation would thin few inputs out
        self.from_state = orthogonal(nn.Linear(size, self.gates * size), 1)

    def forward(self, x: Tensor, state: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
        vectors, outputs = state.chunk(self.vectors, -1), []
        for drive, kept in zip(self.from_input(x), (~first).to(state.dtype)[..., None], strict=True):
            vectors = self.cell(drive, *(kept * vector for vector in vectors))
            outputs.append(vectors[0])
        return torch.stack(outputs), torch.cat(vectors, -1)

    @abstractmethod
    def cell(self, drive: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """One step. `drive` is W x + b, which needs no state and so is worked out for all steps at once."""


class RNN(Recurrent):
    """h' = tanh(W x + U h) (Elman, 1990)."""

    gates = 1

    def cell(self, drive: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        return ((drive + self.from_state(*state)).tanh(),)


class GRU(Recurrent):
    """A gate decides how much of h to keep, so gradients can pass many steps unshrunk (Cho et al., 2014)."""

    gates = 3

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size)
        self.from_state.bias.data[size : 2 * size] = _keep_bias(size)

    def cell(self, drive: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        (h,), (reset_x, keep_x, new_x) = state, drive.chunk(3, -1)
        reset_h, keep_h, new_h = self.from_state(h).chunk(3, -1)
        new = (new_x + (reset_x + reset_h).sigmoid() * new_h).tanh()
        return (new + (keep_x + keep_h).sigmoid() * (h - new),)


class LSTM(Recurrent):
    """Gates write to a cell c, keep it and read it out (Hochreiter and Schmidhuber, 1997)."""

    gates, vectors = 4, 2

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size)
        self.from_state.bias.data[: 2 * size] = torch.cat([-_keep_bias(size), _keep_bias(size)])  # write = 1 - keep

    def cell(self, drive: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        h, c = state
        write, keep, new, read = (drive + self.from_state(h)).chunk(4, -1)
        c = keep.sigmoid() * c + write.sigmoid() * new.tanh()
        return read.sigmoid() * c.tanh(), c


def _keep_bias(size: int) -> Tensor:
    """Units start with memories of 1 to 50 steps (after Tallec and Ollivier, 2018).

    At the usual bias of 0 all would halve at each step, and nothing from 20 steps ago would reach the gradient.
    """
    return torch.linspace(-2, 4, size)
