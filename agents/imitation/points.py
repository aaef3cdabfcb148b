"""Actions as points in [-1, 1], which a network can read and noise can be added to."""

import torch
from numpy import ndarray
from torch import Tensor

from agents.core.heads import CategoricalHead, GaussianHead
from envs.spaces import ActionLayout

NARROWEST = 1e-4  # share of a real's whole range, for one that the teacher never moves

Head = CategoricalHead | GaussianHead


class DemonstratedHead(GaussianHead):
    """Outputs of -1 and 1 are the bounds of what was demonstrated, which may be far from those of the space."""

    def __init__(self, actions: ActionLayout) -> None:
        super().__init__(actions, log_std=0)
        self.register_buffer("centre", self.centre)  # so that they are stored
        self.register_buffer("radius", self.radius)

    def cover(self, actions: ndarray) -> None:
        low, high = torch.from_numpy(actions).to(self.radius.device).aminmax(dim=0)
        self.centre.copy_(high / 2 + low / 2)
        self.radius.copy_(torch.where(low < high, high / 2 - low / 2, NARROWEST * self.radius))


def head_for(actions: ActionLayout) -> Head:
    return CategoricalHead(actions) if actions.sizes else DemonstratedHead(actions)


def point_of(head: Head, action: Tensor) -> Tensor:
    """Reals are scaled. A choice is 1 for the option taken, and -1 for each other."""
    if isinstance(head, GaussianHead):
        return (action - head.centre) / head.radius
    options = torch.arange(head.shape[1], device=action.device)
    return 2 * (action[..., None] == options).float().flatten(1) - 1


def action_at(head: Head, point: Tensor, mask: Tensor | None) -> Tensor:
    """The nearest legal action."""
    if isinstance(head, GaussianHead):
        return head.centre + head.radius * point
    return head(point, mask).parameters.argmax(-1)
