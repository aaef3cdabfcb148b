"""Imitate by behaviour cloning: make the demonstrated actions likely, as a classifier or a regression would.

It minimises -E log pi(a | s) over the demonstrations (Pomerleau, 1989). For continuous actions pi is one Gaussian, so
where the teacher does either of two things, the clone does their average.
"""

import math
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from agents.core.neural import Architecture
from agents.core.policy import Policy
from agents.imitation.offline import OfflineConfig, OfflineImitator
from agents.imitation.points import head_for
from runkit.settings import Positive


@dataclass(frozen=True, kw_only=True)
class CloningConfig(OfflineConfig):
    lr: Positive = 3e-3  # Adam's learning rate at the start. With images, 0.001.


class NoEstimate(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return features[:, :1] * math.nan


class ClonedPolicy(Policy):
    """An actor with no critic, since it has seen no reward."""

    kind = "cloned"
    critic: Any

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.head, self.critic = head_for(self.actions), NoEstimate()


class Cloning(OfflineImitator):
    method = "bc"
    config_class = CloningConfig
    policy: ClonedPolicy

    def make_policy(self) -> ClonedPolicy:
        shape = Architecture(**self.config.architecture())
        return ClonedPolicy(self.task.observations, self.task.actions, shape, self.own_encoder)

    def loss(self, features: Tensor, mask: Tensor | None, action: Tensor, *draws: Tensor) -> Tensor:
        return -self.policy.distribution_at(features, mask).log_prob(action).mean()
