"""Tasks that rearrange an image and ask what was done. To tell, a network must know how things usually look."""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

from generative.pretext.task import Outcome, guessed

if TYPE_CHECKING:
    from generative.pretext.model import PretextModel

TURNS, CELLS, MIDDLE = 4, 9, 4
KEPT = 0.8  # of a cell's side: with gaps between them, pieces cannot be matched by their edges alone


def rotation(model: PretextModel, images: Tensor) -> Outcome:
    """By how many quarter turns was the image rotated? (Gidaris et al., 2018)"""
    turns = torch.randint(TURNS, (len(images),), device=images.device)
    turned = rotated(images, turns)
    return Outcome(guessed(model.head(model.encoder(turned)), turns), [images, turned])


def jigsaw(model: PretextModel, images: Tensor) -> Outcome:
    """Where does each of nine shuffled pieces belong? (Noroozi and Favaro, 2016)

    The pieces are laid out as one image (Carlucci et al., 2019), so any backbone reads them, in one pass.
    """
    homes = torch.rand(len(images), CELLS, device=images.device).argsort(1)
    puzzle = laid_out(images, homes)
    logits = model.head(model.encoder(puzzle)).view(-1, CELLS)
    return Outcome(guessed(logits, homes.flatten()), [images, puzzle])


def context(model: PretextModel, images: Tensor) -> Outcome:
    """Which of the middle piece's eight neighbours is this one? (Doersch et al., 2015)"""
    direction = torch.randint(CELLS - 1, (len(images),), device=images.device)
    cells = torch.stack([torch.full_like(direction, MIDDLE), direction + (direction >= MIDDLE)], 1)
    pairs = pieces(images, cells, *images.shape[2:])
    features = model.encoder(pairs.flatten(0, 1)).reshape(len(images), -1)
    return Outcome(guessed(model.head(features), direction), [images, pairs[:, 0], pairs[:, 1]])


def rotated(images: Tensor, turns: Tensor) -> Tensor:
    """Anticlockwise. Only the middle square turns, or an oblong's stretching would give the answer away."""
    height, width = images.shape[2:]
    side = min(height, width)
    square = images.narrow(2, (height - side) // 2, side).narrow(3, (width - side) // 2, side)
    choices = torch.stack([square.rot90(turn, (2, 3)) for turn in range(TURNS)])
    chosen = choices[turns, torch.arange(len(images), device=images.device)]
    return chosen if height == width else F.interpolate(chosen, (height, width), mode="bilinear")


def pieces(images: Tensor, cells: Tensor, height: int, width: int) -> Tensor:
    """[N, K, C, height, width]: a random part of each of `cells` [N, K], which number a 3x3 grid row by row."""
    places = torch.stack([cells % 3, cells // 3], 2) - 1
    centres = (2 * places + (1 - KEPT) * (2 * torch.rand(places.shape, device=images.device) - 1)) / 3
    x, y = ((2 * torch.arange(side, device=images.device) + 1) / side - 1 for side in (width, height))
    points = centres[:, :, None, None] + KEPT / 3 * torch.stack(torch.meshgrid(x, y, indexing="xy"), 2)
    cut = F.grid_sample(images, points.flatten(1, 2), padding_mode="border", align_corners=False)
    return cut.unflatten(2, (-1, height)).transpose(1, 2)


def laid_out(images: Tensor, cells: Tensor) -> Tensor:
    """Images whose nine places, row by row, show `cells`."""
    height, width = images.shape[2:]
    grid = pieces(images, cells, math.ceil(height / 3), math.ceil(width / 3)).unflatten(1, (3, 3))
    whole = grid.permute(0, 3, 1, 4, 2, 5).flatten(4, 5).flatten(2, 3)
    return F.interpolate(whole, (height, width), mode="bilinear")
