"""Contrastive losses: among a batch, each embedding must pick out its own partner."""

import torch
from torch import Tensor
from torch.nn import functional as F


def similarities(first: Tensor, second: Tensor, temperature: Tensor | float) -> Tensor:
    """[N, D] and [M, D] to the logits [N, M]: each pair's cosine, over the temperature."""
    return F.normalize(first, dim=1) @ F.normalize(second, dim=1).T / temperature


def contrastive_loss(
    first: Tensor, second: Tensor, temperature: Tensor | float, *, own_side: bool = False
) -> tuple[Tensor, Tensor]:
    """InfoNCE in both directions, where first[i] belongs with second[i], and the share that find their partner.

    The rivals are the other side's embeddings, as in CLIP. With `own_side` they are all the others: SimCLR's NT-Xent.
    """
    count = len(first)
    places = torch.arange(count, device=first.device)
    if own_side:
        both = torch.cat([first, second])
        itself = torch.eye(2 * count, dtype=torch.bool, device=first.device)
        logits = similarities(both, both, temperature).masked_fill(itself, -torch.inf)
        partners = torch.cat([places + count, places])
    else:
        across = similarities(first, second, temperature)
        logits, partners = torch.cat([across, across.T]), torch.cat([places, places])
    return F.cross_entropy(logits, partners), (logits.argmax(1) == partners).float().mean()
