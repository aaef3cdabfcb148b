"""Train with REINFORCE, the Monte Carlo policy gradient.

Learn the policy itself, not values from which to derive one. Play whole episodes, and make each action likelier in
proportion to the return G that followed it (Williams, 1992). Subtracting a baseline b from G leaves the gradient's mean
as it is and can shrink its variance, which is logged as train/gradient_variance.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta
from torch import Tensor

from agents.core.agent import Agent
from agents.core.command import main
from agents.core.config import EnvCount
from agents.core.critic import Critic
from agents.core.deep import PolicyGradientConfig, has_images, make_policy
from agents.core.evaluation import DEFAULT_CAP, episode_cap
from agents.core.policy import Policy
from agents.core.returns import discounted_returns
from agents.core.whole_episodes import Episode, WholeEpisodes
from envs.task import Task
from runkit.capture import summed_in_chunks
from runkit.descent import Descent
from runkit.logs import Row
from runkit.schedules import scheduled
from runkit.settings import Count


@dataclass(frozen=True, kw_only=True)
class REINFORCEConfig(PolicyGradientConfig):
    num_envs: EnvCount = 1  # Environments stepped side by side. Each waits for the longest episode.
    episodes: Annotated[int, Meta(ge=1, le=65_536)] = 4  # In an update, rounded up to a multiple of --num-envs.
    horizon: Count = DEFAULT_CAP  # A longer episode is learned from in pieces. Default: the time limit, if any.
    baseline: Literal["none", "mean", "value"] = "value"  # 0, the last update's mean return, or a critic's V(s).
    discount_weight: bool = False  # Weigh step t by gamma^t, as the gradient of the discounted return strictly does.
    epochs: Count = 3  # The critic's passes over the episodes.
    batch_size: Annotated[int, Meta(ge=1, le=65_536)] = 64  # Steps in the critic's minibatch.


def policy_gradient_objective(log_prob: Tensor, weight: Tensor) -> Tensor:
    """The sum over t of (G_t - b) log pi(a_t | s_t). On average its gradient is that of the expected return."""
    return (weight * log_prob).sum()


def gradient_variance(gradients: np.ndarray) -> float:
    """The variance of the mean of the episodes' gradients, summed over the weights."""
    return float(gradients.var(axis=0, ddof=1, dtype=np.float64).sum() / len(gradients))


class REINFORCE(Agent[REINFORCEConfig]):
    name = "reinforce"
    config_class = REINFORCEConfig
    saved = ("adam", "critic", "collector", "mean_return")
    policy: Policy

    def build(self) -> None:
        config = self.config
        self.policy, hardware = make_policy(self.task, config, config.batch_size, self.own_encoder)
        self.hardware, self.mean_return = hardware, 0.0
        self.adam = Descent(self.policy.acting_part(), config.max_grad_norm, hardware)
        self.critic = Critic(self.policy, hardware, config.batch_size, config.max_grad_norm)
        self.collector = WholeEpisodes(self.envs, self.policy, hardware, config, config.horizon)

        self.chunk = min(config.sequence_length if self.policy.memory else config.batch_size, config.horizon)
        number = np.zeros(self.chunk, np.float32)
        self.captured_gradient = hardware.capture(self.gradient, number, number, *self.collector.example(self.chunk))
        self.captured_descend = hardware.capture(self.adam.descend, self.adam.weights.vector.numpy(force=True), 0.0)
        discounted_returns(np.zeros(0), 1.0, 0.0)  # loads the kernel

    def step(self, progress: float) -> None:
        config = self.config
        episodes, steps = self.collector.collect(config.episodes, config.gamma)
        self.steps += steps
        inputs = tuple(np.concatenate([e.inputs[i][:-1] for e in episodes]) for i in range(len(episodes[0].inputs)))
        self.policy.encoder.observe(*self.policy.tensors(*self.policy.encoder.vectors_in(inputs)))

        scale = float(self.policy.value_scale)
        gradients, returns = zip(*(self.learn_from(episode, scale) for episode in episodes), strict=True)
        self.gradients, targets = np.stack(gradients), np.concatenate(returns)
        self.lr = scheduled(config.lr, config.lr_schedule, progress)
        self.captured_descend(self.gradients.sum(0) / -len(targets), self.lr)

        # Both baselines learn afterwards, since one that knew these actions would bias the gradient.
        self.mean_return = float(targets.mean()) * scale
        self.critic.fit(inputs, targets, np.arange(len(targets)), config.epochs, self.lr, self.collector.rng)
        self.adam.check_finite(self.steps)
        self.critic.adam.check_finite(self.steps)

    def learn_from(self, episode: Episode, scale: float) -> tuple[np.ndarray, np.ndarray]:
        """An episode's gradient and returns. Whatever the baseline, the critic values what a time limit cut off."""
        config, values = self.config, self.critic.values(episode.inputs)
        future = 0.0 if episode.terminated else float(values[-1])
        returns = discounted_returns(episode.rewards / scale, config.gamma, future)
        weights = returns - {"none": 0.0, "mean": self.mean_return / scale, "value": values[:-1]}[config.baseline]
        if config.discount_weight:
            weights *= config.gamma ** np.arange(len(weights))
        factors = weights, np.full(len(weights), config.entropy_weight)
        return summed_in_chunks(
            self.captured_gradient, self.chunk, factors, (episode.actions, *episode.inputs)
        ), returns

    def gradient(self, weight: Tensor, entropy_weight: Tensor, action: Tensor, *inputs: Tensor) -> tuple[Tensor]:
        policy = self.policy.distribution(*self.policy.in_sequences(inputs, len(action)))
        gain = policy_gradient_objective(policy.log_prob(action), weight) + (entropy_weight * policy.entropy()).sum()
        return (self.adam.weights.gradient(gain),)

    @classmethod
    def defaults(cls, task: Task, preset: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        chosen: dict[str, Any] = {"num_envs": 1, "horizon": episode_cap(task, None)}
        chosen |= {"lr": 2.5e-4, "epochs": 1} if has_images(task, given) else {}
        chosen |= {"entropy_weight": 0.01} if task.actions.sizes else {"log_std_init": -0.5}
        chosen |= preset
        chosen["num_envs"] = min(chosen["num_envs"], given.get("episodes", math.inf))
        return chosen

    def restart(self) -> None:
        self.collector.restart()

    def metrics(self) -> Row:
        figures = {"train/value_loss": self.critic.loss, "train/learning_rate": self.lr}
        if len(self.gradients) > 1:  # in the environment's own units, so that runs can be compared
            figures["train/gradient_variance"] = gradient_variance(self.gradients) * float(self.policy.value_scale) ** 2
        return self.collector.metrics() | figures


if __name__ == "__main__":
    main(REINFORCE)
