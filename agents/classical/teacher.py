"""A trained policy that says what it would do along another's episodes."""

import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from agents.core.acting import BasePolicy
from agents.core.agent import Agent
from agents.core.inputs import Inputs
from agents.core.loading import load_policy, load_task, policy_from
from runkit import runs
from runkit.errors import UserError
from runkit.storage import State


class Teacher:
    """It follows one batch of environments. If it has a memory, that sees whatever the student brings about."""

    def __init__(self, policy: BasePolicy | None) -> None:
        """With no `policy`, it waits for `load_state_dict`."""
        self.policy, self.state = policy, np.zeros((0, 0), np.float32)

    def advise(self, inputs: Inputs, first: ndarray) -> ndarray:
        """Its greedy actions, as the environment would take them. `first` says where an episode begins."""
        policy = self.policy
        assert policy is not None
        if policy.state_size:
            if len(self.state) != len(first):
                self.state = np.zeros((len(first), policy.state_size), np.float32)
            actions, self.state = policy.respond((*inputs, first, self.state), None)
        else:
            actions = policy.choose(inputs, None)
        return actions if policy.actions.sizes else np.clip(actions, policy.actions.low, policy.actions.high)

    def act(self, inputs: Inputs, fresh: bool) -> ndarray:
        return self.advise(inputs, np.full(len(inputs[0]), fresh))

    def state_dict(self) -> State:
        """With the policy itself, so that a run can be resumed after the teacher's folder is gone."""
        assert self.policy is not None
        return {"policy": self.policy.snapshot(), "state": self.state}

    def load_state_dict(self, state: State) -> None:
        if self.policy is None:
            self.policy = policy_from(state["policy"])
        self.policy.restore(state["policy"])
        self.state = state["state"]


def open_teacher(source: Any, settings: dict[str, Any]) -> tuple[BasePolicy | None, dict[str, Any]]:
    """The policy, and the student's settings with the teacher's task in them. A resumed run needs no `source`."""
    env, resumed = settings.get("env"), bool(settings.get("resume"))
    if isinstance(source, BasePolicy):
        if env is None and not resumed:
            raise UserError("A policy does not know its environment. Pass env= beside it, or pass its run folder.")
        return copy.deepcopy(source), settings
    if resumed:
        if source is not None:
            raise UserError("A resumed run has its own copy of the teacher. Give --resume without the teacher's run.")
        return None, settings
    if isinstance(source, Agent):
        policy, task = policy_from(source.best.snapshot(), source.own_encoder), source.task
        own = {"env": task.entry or task.source, "env_kwargs": task.kwargs} if env is None else {}
        return policy, asdict(task.preprocessing) | own | settings
    if not isinstance(source, str | Path):
        raise UserError("Name a trained agent's run folder, as in: python -m agents.distill runs/mine --model tree")
    folder = Path(source).expanduser()
    policy, stored = load_policy(folder), runs.read_config(folder)["settings"]
    kwargs = stored.get("env_kwargs") if env in (None, stored.get("env")) else None
    kwargs = (kwargs if isinstance(kwargs, dict) else {}) | settings.get("env_kwargs", {})
    task = load_task(folder, env, kwargs)  # which refuses an entry that would run code from the folder
    own = {"env": task.source, "env_kwargs": kwargs, "teacher": str(folder.resolve())}
    return policy, asdict(task.preprocessing) | settings | own
