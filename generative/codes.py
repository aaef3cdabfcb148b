"""Geometry in a latent space: paths between codes, and the nearest ones."""

from collections.abc import Iterable

import torch
from torch import Tensor


def slerp(start: Tensor, end: Tensor, share: Tensor) -> Tensor:
    """Along an arc, for codes [..., D]. Gaussian noise lies near a sphere, whose inside a model has never seen."""
    angle = torch.cosine_similarity(start, end, -1).clamp(-1, 1).acos()[..., None]
    arc = (((1 - share) * angle).sin() * start + (share * angle).sin() * end) / angle.sin()
    return torch.where(angle.sin() > 1e-3, arc, torch.lerp(start, end, share))


def path_through(stops: Tensor, frames: int, spherical: bool) -> Tensor:
    """From stops [N, S, D] to codes [N, (S - 1) (frames - 1) + 1, D]: each leg has `frames`, with both its ends."""
    share = torch.linspace(0, 1, frames, device=stops.device)[:-1, None]
    legs = (slerp if spherical else torch.lerp)(stops[:, :-1, None], stops[:, 1:, None], share)
    return torch.cat([legs.flatten(1, 2), stops[:, -1:]], 1)


def nearest(queries: Tensor, candidates: Iterable[Tensor], count: int) -> tuple[Tensor, Tensor]:
    """The Euclidean distances and the places [Q, count] of each query's nearest candidates, which come in batches."""
    queries = queries.cpu().double()  # float32 would put an image a little way from itself
    distances, places, seen = queries[:, :0], queries[:, :0].long(), 0
    for batch in candidates:
        distances = torch.cat([distances, torch.cdist(queries, batch.cpu().double())], 1)
        places = torch.cat([places, torch.arange(seen, seen + len(batch)).expand(len(queries), -1)], 1)
        seen += len(batch)
        distances, best = distances.topk(min(count, seen), largest=False)
        places = places.gather(1, best)
    return distances, places
