"""Real Stable-Baselines3, built as its zoo builds it, and as a learner for the loop that trains our own agents."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import sb3_contrib
import stable_baselines3 as sb3
from stable_baselines3.common.atari_wrappers import ClipRewardEnv
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from agents.core.evaluation import Act, Evaluation
from agents.core.inputs import Inputs
from agents.study.counterparts import Settings, counterpart_with
from agents.study.translation import Translation
from envs.task import Task
from runkit.logs import Row
from runkit.schedules import Schedule, scheduled
from runkit.seeds import global_generators_kept
from runkit.storage import State
from supervised.nets.layers import ACTIVATIONS

CLASSES = {cls.__name__: cls for cls in (sb3.DQN, sb3.A2C, sb3_contrib.TRPO, sb3.PPO, sb3_contrib.RecurrentPPO)}
SEED_STRIDE = 2**16  # SB3 seeds environment i with seed + i, so our seeds lie further apart than any count of them
POLICY_SETTINGS = (
    "net_arch",
    "activation_fn",
    "log_std_init",
    "ortho_init",
    "lstm_hidden_size",
    "shared_lstm",
    "enable_critic_lstm",
)


def build_model(task: Task, settings: Settings, seed: int, algo: str = "ppo") -> BaseAlgorithm:
    """An ordinary SB3 model, the counterpart of our `algo`, on the CPU and on Gymnasium's own environments."""
    translation, rest = Translation(task), dict(settings)
    clips_rewards = rest.pop("clip_reward", False)

    def make_env() -> gym.Env:
        monitored = Monitor(translation.make_env())  # which logs the true rewards
        return ClipRewardEnv(monitored) if clips_rewards else monitored

    env: VecEnv = DummyVecEnv([make_env] * rest.pop("n_envs"))
    norm_obs, norm_reward = rest.pop("norm_obs") and bool(translation.vector_keys), rest.pop("norm_reward")
    if norm_obs or norm_reward:
        keys = translation.vector_keys if len(translation.keys) > 1 else None
        env = VecNormalize(env, norm_obs=norm_obs, norm_reward=norm_reward, gamma=rest["gamma"], norm_obs_keys=keys)
    for name in rest.keys() & {"learning_rate", "clip_range"}:
        rest[name] = _schedule(rest[name], rest.pop(f"{name}_schedule"))
    policy = {name: rest.pop(name) for name in POLICY_SETTINGS if name in rest}
    policy["activation_fn"] = ACTIVATIONS[policy["activation_fn"]]
    make: Any = CLASSES[counterpart_with(algo, settings).name]
    kind = translation.policy.replace("Policy", "LstmPolicy") if "lstm_hidden_size" in policy else translation.policy
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "You have specified a mini-batch size")  # the zoo's own settings draw this
        model = make(kind, env, policy_kwargs=policy, seed=seed * SEED_STRIDE, device="cpu", **rest)
    model.set_logger(Logger(None, []))  # its default makes a folder in the temporary directory
    return model


class Baseline:
    """A `runkit.loop.Learner` whose step is one pass of the loop in SB3's `learn`, and gives the same weights."""

    def __init__(self, model: BaseAlgorithm, task: Task, budget: int, judge: Callable[[Act, int], Evaluation]) -> None:
        self.model, self.budget, self.judge, self.steps = model, budget, judge, 0
        self.translation, self.normaliser = Translation(task), model.get_vec_normalize_env()
        self.callback = model._setup_learn(budget)[1]
        self._memory: Any = None  # RecurrentPPO's, while it is scored

    def step(self, progress: float) -> None:
        model: Any = self.model
        if isinstance(self.model, sb3.DQN):
            rollout = model.collect_rollouts(
                model.env, self.callback, model.train_freq, model.replay_buffer, learning_starts=model.learning_starts
            )
            updates = model.gradient_steps if model.gradient_steps >= 0 else rollout.episode_timesteps
            if updates and model.num_timesteps > model.learning_starts:
                model.train(updates, model.batch_size)
        else:
            model.collect_rollouts(model.env, self.callback, model.rollout_buffer, model.n_steps)
            model._update_current_progress_remaining(model.num_timesteps, self.budget)
            model.train()
        self.steps = model.num_timesteps

    def metrics(self) -> Row:
        row = {tag: float(value) for tag, value in self.model.logger.name_to_value.items()}
        if episodes := self.model.ep_info_buffer:
            row["rollout/ep_rew_mean"] = float(np.mean([episode["r"] for episode in episodes]))
            row["rollout/ep_len_mean"] = float(np.mean([episode["l"] for episode in episodes]))
        return {tag: value for tag, value in row.items() if np.isfinite(value)}

    def snapshot(self) -> State:
        statistics = self.normaliser.obs_rms if self.normaliser and self.normaliser.norm_obs else None
        return copy.deepcopy({"weights": self.model.policy.state_dict(), "statistics": statistics})

    def score(self, snapshot: State, seed: int, final: bool) -> Evaluation:
        training = self.snapshot()
        self._restore(snapshot)
        try:
            with global_generators_kept():
                return self.judge(self._act, seed)
        finally:
            self._restore(training)

    def state_dict(self) -> State:
        raise NotImplementedError("A baseline keeps no checkpoint: an unfinished trial starts again.")

    def load_state_dict(self, state: State) -> None:
        raise NotImplementedError("A baseline keeps no checkpoint: an unfinished trial starts again.")

    def _restore(self, snapshot: State) -> None:
        self.model.policy.load_state_dict(snapshot["weights"])
        if self.normaliser and self.normaliser.norm_obs:
            self.normaliser.obs_rms = snapshot["statistics"]

    def _act(self, inputs: Inputs, fresh: bool) -> np.ndarray:
        count = len(inputs[0])
        obs = self.translation.observation(inputs[: len(self.translation.parts)], count)
        if self.normaliser:
            obs = self.normaliser.normalize_obs(obs)  # reads the statistics, and leaves them as they are
        actions, self._memory = self.model.predict(obs, None if fresh else self._memory, deterministic=True)
        return actions.reshape(count, -1).astype(self.translation.task.actions.dtype)


def _schedule(start: float, schedule: Schedule) -> Any:
    return start if schedule == "constant" else lambda remaining: scheduled(start, schedule, 1 - remaining)
