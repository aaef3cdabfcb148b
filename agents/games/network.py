"""A policy and value network for a board, and a frozen copy of one that a search can call quickly."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from envs.games.boards import Boards
from envs.games.game import Game
from runkit import precision
from runkit.capture import capture, in_chunks
from runkit.hardware import using_threads
from runkit.storage import State
from supervised.nets.backbones import make_backbone
from supervised.nets.layers import he
from supervised.nets.mlp import MLP

CPU = torch.device("cpu")
HEAD_CHANNELS = 8
CPU_BATCH = 128  # more would leave the processor's cache
BATCH_STEP = 8  # torch prepares a kernel for each batch size that it meets


class BoardNetwork(nn.Module):
    """A residual tower and then dense layers, from planes to a logit for each move and the value to the mover."""

    def __init__(
        self, shape: tuple[int, int, int], moves: int, by_cell: bool, width: int, blocks: int, hidden: Sequence[int]
    ) -> None:
        """`by_cell`: the first moves are cells, so each also gets a logit from its own cell's features."""
        super().__init__()
        self.design: State = {
            "shape": tuple(shape),
            "moves": moves,
            "by_cell": by_cell,
            "width": width,
            "blocks": blocks,
        }
        self.design["hidden"] = tuple(hidden)
        resnet = make_backbone("resnet", *shape, {"width": width, "stages": (blocks,), "pool": "flatten"})
        self.tower = nn.Sequential(*list(resnet.children())[:-1])
        self.narrow = he(nn.Conv2d(width, HEAD_CHANNELS + 1, 1), gain=0.5)
        self.head = MLP(HEAD_CHANNELS * shape[1] * shape[2], hidden, moves + 1, "relu", 0.1, init="he")
        self.by_cell = by_cell

    @classmethod
    def for_game(cls, game: Game, width: int, blocks: int, hidden: Sequence[int] = (128,)) -> BoardNetwork:
        return cls(game.shape, len(game.moves), game.layout == "cells", width, blocks, hidden)

    def hidden_layers(self) -> nn.Module:
        return nn.ModuleList([self.tower, *list(self.head)[:-1]])

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        with precision.reduced(planes.device):
            x = planes.to(self.narrow.weight.dtype, memory_format=torch.channels_last)
            maps = self.narrow(self.tower(x)).flatten(2)
            out = self.head(maps[:, 1:].relu().flatten(1)).float()
        logits, value = out[:, 1:], out[:, 0].tanh()
        if self.by_cell:
            logits = logits + nn.functional.pad(maps[:, 0].float(), (0, logits.shape[1] - maps.shape[2]))
        return logits, value

    def weights(self) -> State:
        return {name: tensor.numpy(force=True).copy() for name, tensor in self.state_dict().items()}

    def restore(self, weights: State) -> None:
        self.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})

    def snapshot(self) -> State:
        """With its matrices in 16 bits, which halves the file and is as much as play uses."""
        weights = {name: w.astype(np.float16) if w.ndim > 1 else w for name, w in self.weights().items()}
        return {"design": self.design, "weights": weights}

    @classmethod
    def from_snapshot(cls, snapshot: State) -> BoardNetwork:
        with torch.device("meta"):  # so that nothing is made until the file is known to hold it
            network = cls(**snapshot["design"])
        if {name: w.shape for name, w in network.state_dict().items()} != {
            name: w.shape for name, w in snapshot["weights"].items()
        }:
            raise ValueError("its weights do not fit its design")
        network.to_empty(device=CPU).restore(snapshot["weights"])
        return network.eval()


def cross_entropy(logits: Tensor, legal: Tensor, target: Tensor) -> Tensor:
    """-target . log p for each row, where p is a softmax over the legal moves alone."""
    return -(target * logits.masked_fill(~legal, -1e9).log_softmax(-1)).sum(-1)


class Inference:
    """An evaluator. It holds a copy of the network, in bfloat16 where that is quicker, which `update` renews."""

    def __init__(
        self, game: Game, network: BoardNetwork, device: torch.device = CPU, threads: int = 1, batch: int = CPU_BATCH
    ) -> None:
        self.boards, self.threads, self.on_cpu = Boards(game), threads, device.type == "cpu"
        self.batch = CPU_BATCH if self.on_cpu else batch
        dtype = torch.bfloat16 if precision.pays_on(device) else torch.float32
        frozen: Any = _folded(network).requires_grad_(False)
        self.frozen = frozen.to(device, dtype, memory_format=torch.channels_last)
        example = np.zeros((self.batch, *game.shape), np.uint8)
        self._run = capture(self.frozen.forward, example, device=device, compiled=not self.on_cpu)

    def update(self, network: BoardNetwork) -> None:
        self.frozen.load_state_dict(_folded(network).state_dict())

    def __call__(self, states: ndarray) -> tuple[ndarray, ndarray]:
        return self.of_planes(self.boards.planes(states))

    def of_planes(self, planes: ndarray) -> tuple[ndarray, ndarray]:
        count = len(planes)
        if self.on_cpu and count > BATCH_STEP and count % BATCH_STEP:
            planes = np.concatenate([planes, planes[: -count % BATCH_STEP]])
        with using_threads(self.threads):
            logits, values = in_chunks(self._run, self.batch, [planes])
        return logits[:count], values[:count]


def _folded(network: BoardNetwork) -> BoardNetwork:
    """A copy in which each batch normalisation has become part of the convolution before it."""
    network = copy.deepcopy(network).eval()
    for layers in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for i, (conv, norm) in enumerate(pairwise(list(layers))):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                layers[i], layers[i + 1] = fuse_conv_bn_eval(conv, norm), nn.Identity()
            elif isinstance(norm, nn.ReLU):
                norm.inplace = True
    return network
