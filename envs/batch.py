"""The interface through which every agent sees environments: a batch that resets within the step."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from envs.spaces import ActionLayout, Obs, ObservationLayout


class Step(NamedTuple):
    """What N environments answered. The arrays are overwritten by the next call: copy what you keep."""

    obs: Obs  # what to act on next; where an episode ended, the first observation of the next one
    reward: np.ndarray  # float64 [N]
    terminated: np.ndarray  # bool [N]
    truncated: np.ndarray  # bool [N]
    final_obs: Obs  # the last observation of the episode, in the rows where one ended
    mask: np.ndarray | None  # bool [N, sum(actions.sizes)]: the actions that are legal in `obs`
    # bool [N], only from a user's vector environment that resets on the step after an ending and in no other way:
    # the rows in which this was that step. They are no transitions, and must be neither learned from nor counted.
    filler: np.ndarray | None = None
    final_mask: np.ndarray | None = None  # with `mask`: what is legal in `final_obs`, in the rows that were truncated

    @classmethod
    def zeros(cls, observations: ObservationLayout, n: int) -> Step:
        return cls(
            observations.zeros(n), np.zeros(n), np.zeros(n, bool), np.zeros(n, bool), observations.zeros(n), None
        )


class BatchEnv(Protocol):
    num_envs: int
    observations: ObservationLayout
    actions: ActionLayout

    def reset(self, seed: int) -> Step:
        """Start every environment, each on a stream of its own. Only `obs` and `mask` mean anything."""
        ...

    def step(self, actions: np.ndarray) -> Step:
        """Take one action in each environment. `actions` is [N, width], as `ActionLayout` describes."""
        ...

    def state_dict(self) -> dict[str, Any]:
        """Copies of the arrays that fix all future steps; empty where that state is out of our reach."""
        ...

    def load_state_dict(self, state: dict[str, Any]) -> Step:
        """Go on from a `state_dict` that is not empty. Answers as `reset` does."""
        ...

    def close(self) -> None: ...
