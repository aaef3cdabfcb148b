"""Memories: networks that carry a state from step to step.

Each maps x [T, B, inputs], a state [B, state_size] and `first` [T, B] to h [T, B, size] and the next state. Nothing
from before a `first` step reaches it or any later one, and T steps at once give what T single steps give.
"""

from typing import Literal

import torch
from torch import Tensor, nn

from supervised.nets.layers import orthogonal
from supervised.nets.recurrent import GRU, LSTM, RNN, Recurrent
from supervised.nets.transformer import Block

MemoryKind = Literal["none", "rnn", "gru", "lstm", "transformer"]

CELLS: dict[str, type[Recurrent]] = {"rnn": RNN, "gru": GRU, "lstm": LSTM}
HEAD_SIZE = 16


class TransformerMemory(nn.Module):
    """Each step attends to itself and the `window` steps before it, as in Transformer-XL (Dai et al., 2019).

    The state is the block's inputs at those steps, then how many of them belong to the present episode.
    """

    def __init__(self, inputs: int, size: int, window: int) -> None:
        super().__init__()
        self.size, self.window, self.state_size = size, window, window * size + 1
        self.embed = orthogonal(nn.Linear(inputs, size), 1)
        nn.init.normal_(self.embed.bias, std=0.5)  # or the norm would hide how large an input of few numbers is
        self.block = Block(size, size // HEAD_SIZE, rotary=True)
        self.norm = nn.LayerNorm(size)

    def forward(self, x: Tensor, state: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
        x, past = self.embed(x.transpose(0, 1)), state[:, :-1].reshape(-1, self.window, self.size)
        places = torch.arange(self.window + len(first), device=x.device, dtype=x.dtype)
        ago = places[self.window :, None] - places  # [T, window + T]: from each step back to each key
        reach = self._episode_age(first.T, state[:, -1:], ago[:, self.window :]).clamp(max=self.window)
        h = self.block(x, mask=(ago >= 0) & (ago <= reach[..., None]), past=past)
        recent = torch.cat([past, x], 1)[:, -self.window :]
        return self.norm(h).transpose(0, 1), torch.cat([recent.flatten(1), reach[:, -1:] + 1], 1)

    @staticmethod
    def _episode_age(first: Tensor, before: Tensor, ago: Tensor) -> Tensor:
        """[B, T]: how many steps of its own episode precede each step."""
        unbroken = before + ago[:, 0]
        return torch.where(first[:, None] & (ago >= 0), ago, unbroken[..., None]).amin(-1)


def make_memory(kind: MemoryKind, inputs: int, size: int, window: int) -> Recurrent | TransformerMemory | None:
    if kind == "transformer":
        return TransformerMemory(inputs, size, window)
    return None if kind == "none" else CELLS[kind](inputs, size)
