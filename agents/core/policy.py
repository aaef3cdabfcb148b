"""The policy: normaliser, encoder and heads. It takes raw observations, so a saved one is complete."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.core.distributions import Distribution
from agents.core.encoders import Encoder
from agents.core.evaluation import Act
from agents.core.heads import CategoricalHead, GaussianHead
from agents.core.inputs import Inputs, as_inputs
from envs.spaces import ActionLayout, ObservationLayout, space_from_json, space_to_json
from runkit.capture import Captured
from runkit.hardware import Hardware, seeded
from runkit.settings import build
from runkit.storage import State
from supervised.nets.mlp import MLP, Activation, Width


@dataclass(frozen=True)
class Architecture:
    hidden: tuple[Width, ...]
    activation: Activation
    normalize_obs: bool


class Policy(nn.Module):
    """An actor and a critic on one encoder. Its inputs are the observation's parts, then the action mask if any."""

    value_scale: Tensor  # times the critic's output is a return in the environment's own units

    def __init__(
        self, observations: ObservationLayout, actions: ActionLayout, architecture: Architecture, log_std: float = 0.0
    ) -> None:
        super().__init__()
        self.observations, self.actions, self.architecture = observations, actions, architecture
        hidden, activation = architecture.hidden, architecture.activation
        self.encoder = Encoder(observations, architecture.normalize_obs)
        self.head = CategoricalHead(actions) if actions.sizes else GaussianHead(actions, log_std)
        self.actor = MLP(self.encoder.size, hidden, self.head.size, activation, output_gain=0.01)  # near uniform
        self.critic = MLP(self.encoder.size, hidden, 1, activation)
        self.register_buffer("value_scale", torch.ones(()))
        self.rng = np.random.default_rng()  # for `predict` alone; replace it to make sampled actions repeat
        self.eval()  # for good: dropout or batch statistics would make acting and learning see different policies

    def forward(self, *inputs: Tensor) -> tuple[Distribution, Tensor]:
        """The distribution over actions and the value, for each row."""
        features, distribution = self._decide(inputs)
        return distribution, self.critic(features).squeeze(-1)

    @torch.no_grad()
    def act(self, noise: Tensor, *inputs: Tensor) -> tuple[Tensor]:
        """Sampled actions for noise from `head.noise`, and the likeliest ones for zeros."""
        return (self._decide(inputs)[1].sample(noise),)

    def player(self, hardware: Hardware, rng: np.random.Generator | None = None) -> Act:
        """A fast way to act on batches of one size, with the weights as they are at each call. No `rng`: greedily."""
        captured: Captured | None = None

        def act(inputs: Inputs) -> np.ndarray:
            nonlocal captured
            count = len(inputs[0])
            captured = captured or hardware.capture(self.act, self.noise(None, count), *inputs)
            return captured(self.noise(rng, count), *inputs)[0]

        return act

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """Stable-Baselines3's signature: the action for one observation, or actions for a batch of them."""
        inputs, batched = as_inputs(self.observations, self.actions, observation, action_masks)
        noise = self.noise(None if deterministic else self.rng, len(inputs[0]))
        (rows,) = self.act(*(torch.from_numpy(array).to(self.device) for array in (noise, *inputs)))
        actions = self.actions.to_env(rows.numpy(force=True))
        return actions if batched else actions[0], state

    @property
    def device(self) -> torch.device:
        return next(self.critic.parameters()).device

    def snapshot(self) -> State:
        return {
            "observation_space": space_to_json(self.observations.space),
            "action_space": space_to_json(self.actions.space),
            "architecture": asdict(self.architecture),
            "weights": {name: tensor.numpy(force=True).copy() for name, tensor in self.state_dict().items()},
        }

    def restore(self, snapshot: State) -> None:
        self.load_state_dict({name: torch.from_numpy(array) for name, array in snapshot["weights"].items()})

    @classmethod
    def from_snapshot(cls, snapshot: State) -> "Policy":
        observations = ObservationLayout(space_from_json(snapshot["observation_space"]))
        actions = ActionLayout(space_from_json(snapshot["action_space"]))
        with seeded(0):  # the weights drawn here are replaced
            policy = cls(observations, actions, build(Architecture, snapshot["architecture"]))
        policy.restore(snapshot)
        return policy

    def noise(self, rng: np.random.Generator | None, count: int) -> np.ndarray:
        """For `count` actions. No `rng`: zeros, which choose the likeliest."""
        return np.zeros((count, *self.head.shape), np.float32) if rng is None else self.head.noise(rng, count)

    def _decide(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, Distribution]:
        obs, mask = inputs[: len(self.encoder)], inputs[len(self.encoder) :]
        features = self.encoder(obs)
        return features, self.head(self.actor(features), *mask)
