"""A user's Gymnasium VectorEnv as a batch: the same transitions in each autoreset mode."""

import contextlib
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate
from gymnasium.wrappers import vector as wrappers

from envs.adapter import CheckedBatch, GymBatch, env_seed
from envs.batch import BatchEnv, Step
from envs.fields import BadField, read_reward
from envs.spaces import ObservationLayout
from runkit.errors import UserError


def as_batch(env: VectorEnv, name: str) -> BatchEnv:
    if type(env) is SyncVectorEnv:  # only a loop over its environments, and ours is faster
        return GymBatch(env.envs, name, borrowed=True)
    return VectorBatch(env, name)


def check_supported(env: VectorEnv) -> None:
    """Refuse what would give wrong transitions."""
    base: Any = env.unwrapped
    layer: Any = env
    while isinstance(layer, VectorWrapper):
        if isinstance(layer, wrappers.DictInfoToList):
            raise UserError("A vector environment must give its info as a dict. Remove DictInfoToList.")
        layer = layer.env
    same_step = _mode(env) is AutoresetMode.SAME_STEP
    if same_step and type(env) is not SyncVectorEnv and _resets_in_place(base):
        raise UserError(
            "The environment reuses its observation array, so Gymnasium's same-step autoreset overwrites the last "
            "observation of each episode. Return a copy, or use another autoreset mode."
        )
    if _mode(env) is AutoresetMode.DISABLED and not _resets_by_mask(base):
        raise UserError(
            f"We cannot reset one environment of this {type(base).__name__} at a time. Turn its autoreset on."
        )


def common_spec(env: VectorEnv) -> EnvSpec | None:
    """The spec of the environments inside, if all have the same."""
    base = env.unwrapped
    specs = base.get_attr("spec") if isinstance(base, SyncVectorEnv | AsyncVectorEnv) else [None]
    return specs[0] if len({repr(spec) for spec in specs}) == 1 else None


def name_of(env: VectorEnv) -> str:
    base = env.unwrapped
    spec = base.spec or common_spec(env)
    return spec.id if spec else type(base.envs[0].unwrapped if isinstance(base, SyncVectorEnv) else base).__name__


class VectorBatch(CheckedBatch):
    def __init__(self, env: VectorEnv, name: str) -> None:
        super().__init__(name, env.num_envs, env.single_observation_space, env.single_action_space)
        self.env = env
        base: Any = env.unwrapped
        self._base = base
        self._same_step = _mode(env) is AutoresetMode.SAME_STEP
        self._standard = isinstance(base, SyncVectorEnv | AsyncVectorEnv)
        self._has_fillers = not self._same_step and not _resets_by_mask(base)
        self._calls_masks = self._standard and all(base.call("has_wrapper_attr", "action_masks"))

    def reset(self, seed: int) -> Step:
        seeds: Any = [env_seed(seed, row) for row in range(self.num_envs)]
        obs, info = self.env.reset(seed=seeds if self._standard else seeds[0])
        masks = self._masks(info)
        self._begin(masked=masks[0] is not None)
        if not isinstance(self._base, AsyncVectorEnv):  # whose workers still owe a filler; see `_resets_by_mask`
            self._out.terminated[:] = self._out.truncated[:] = False
        return self._store(obs, masks, any_ended=False)

    def step(self, actions: np.ndarray) -> Step:
        self._steps += 1
        if self._has_fillers:
            self._out = self._out._replace(filler=self._out.terminated | self._out.truncated)
        out = self._out
        obs, rewards, out.terminated[:], out.truncated[:], info = self.env.step(self.actions.to_env(actions))
        ended = out.terminated | out.truncated
        any_ended = bool(ended.any())
        if any_ended and self._same_step and "final_obs" not in info:
            raise UserError(f'{self.name} says that it resets within the step, but gives no info["final_obs"].')
        last = (info["final_obs"] if self._same_step else self._rows(obs)) if any_ended else []
        try:
            for row in range(self.num_envs):
                out.reward[row] = read_reward(rewards[row])
                if ended[row]:
                    self._write_final_obs(row, last[row])
        except BadField as problem:
            raise self._error(row, problem) from None
        masks = self._masks(info)
        if any_ended and out.mask is not None:
            final_masks = self._masks_in(info.get("final_info", {})) if self._same_step else masks
            for row in np.flatnonzero(out.truncated).tolist():
                self._write_final_mask(row, final_masks[row])
        if not any_ended or self._same_step:
            return self._store(obs, masks, any_ended)
        step = self._store(obs, masks, any_ended, rows=~ended)
        if self._has_fillers:  # the rows that ended keep their last inputs; the action taken on them will be ignored
            return step
        obs, info = self.env.reset(options={"reset_mask": ended.copy()})
        return self._store(obs, self._masks(info), any_ended, rows=ended)

    def close(self) -> None:
        """The user made this environment, so it is theirs to close."""

    def _store(self, obs: Any, masks: list[Any], any_ended: bool, rows: np.ndarray | None = None) -> Step:
        try:
            for row, one in enumerate(self._rows(obs)):
                if rows is None or rows[row]:
                    self._write_obs(row, one)
                    self._write_mask(row, masks[row])
        except BadField as problem:
            raise self._error(row, problem) from None
        return self._finish(any_ended)

    def _rows(self, obs: Any) -> list[Any]:
        return list(iterate(self.env.observation_space, obs))

    def _masks(self, info: dict[str, Any]) -> list[Any]:
        return list(self._base.call("action_masks")) if self._calls_masks else self._masks_in(info)

    def _masks_in(self, info: dict[str, Any]) -> list[Any]:
        given = info.get("_action_mask", ["action_mask" in info] * self.num_envs)
        return [info["action_mask"][row] if given[row] else None for row in range(self.num_envs)]


def _resets_by_mask(base: VectorEnv) -> bool:
    """Without shared memory, the workers of an AsyncVectorEnv forget that they were reset."""
    return isinstance(base, SyncVectorEnv) or (isinstance(base, AsyncVectorEnv) and base.shared_memory)


def _resets_in_place(base: VectorEnv) -> bool:
    if not isinstance(base, SyncVectorEnv | AsyncVectorEnv):
        return False
    with contextlib.nullcontext(base.envs[0]) if isinstance(base, SyncVectorEnv) else base.env_fns[0]() as env:
        first, second = env.reset()[0], env.reset()[0]
        if first is second and isinstance(first, dict):
            return True
        return any(
            np.shares_memory(p.pick(first), p.pick(second)) for p in ObservationLayout(env.observation_space).parts
        )


def _mode(env: VectorEnv) -> AutoresetMode:
    # The attribute comes first: Gymnasium's vector envs can share one metadata dict, which the latest overwrites.
    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
