"""What every policy offers, whether a table, a network or a classical model: to act, to explain, and to be stored."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from agents.core.evaluation import Act
from agents.core.inputs import Inputs, as_inputs, as_memory
from envs.spaces import ActionLayout, ObservationLayout, space_from_json, space_to_json
from runkit.storage import State

if TYPE_CHECKING:
    from runkit.hardware import Hardware


@dataclass(frozen=True)
class Decision:
    """What a policy made of one observation. Values are in the environment's own units."""

    action: np.ndarray  # a row, as `ActionLayout` describes it
    # The distribution's log-probabilities [choices, options], or its mean and log std [2, width].
    # A policy that has `action_values` gives none.
    parameters: np.ndarray | None
    mask: np.ndarray | None
    value: float  # NaN from a policy that has no estimate
    action_values: np.ndarray | None = None  # Q(s, a) for each option
    memory: Inputs = ()  # the last inputs for the episode's next step

    @classmethod
    def from_values(cls, action: np.ndarray, action_values: np.ndarray, mask: np.ndarray | None) -> Decision:
        legal = action_values if mask is None else action_values[mask]
        return cls(action, None, mask, float(legal.max()), action_values)


class BasePolicy(ABC):
    """Its inputs are raw observations, so a saved policy is complete. With no `rng` it acts greedily."""

    kind: ClassVar[str]  # its key in `agents.core.loading.POLICIES`
    state_size = 0  # of its memory

    def __init__(self, observations: ObservationLayout, actions: ActionLayout) -> None:
        super().__init__()
        self.observations, self.actions = observations, actions
        self.rng = np.random.default_rng()  # for `predict` alone; replace it to make sampled actions repeat

    @abstractmethod
    def choose(self, inputs: Inputs, rng: np.random.Generator | None) -> np.ndarray:
        """Rows of actions, for a batch of any size."""

    def respond(self, inputs: Inputs, rng: np.random.Generator | None) -> tuple[np.ndarray, ...]:
        """Those, and then the memory's next state if there is one."""
        return (self.choose(inputs, rng),)

    @abstractmethod
    def decide(self, inputs: Inputs, rng: np.random.Generator | None) -> Decision:
        """For a batch of one."""

    @abstractmethod
    def restore(self, snapshot: State) -> None:
        """Take on what another policy of the same build had learned."""

    @classmethod
    @abstractmethod
    def blank(cls, observations: ObservationLayout, actions: ActionLayout, snapshot: State, own: Any) -> Self:
        """A policy built as the snapshot's was, ready for `restore`. `own` is the user's own encoder, or None."""

    def snapshot(self) -> State:
        """A copy of the policy. A subclass adds its build, and its arrays under "weights"."""
        spaces = {"observation_space": self.observations.space, "action_space": self.actions.space}
        return {"kind": self.kind} | {name: space_to_json(space) for name, space in spaces.items()}

    @classmethod
    def from_snapshot(cls, snapshot: State, own: Any = None) -> Self:
        observations = ObservationLayout(space_from_json(snapshot["observation_space"]))
        policy = cls.blank(observations, ActionLayout(space_from_json(snapshot["action_space"])), snapshot, own)
        policy.restore(snapshot)
        return policy

    def player(self, hardware: Hardware | None = None, rng: np.random.Generator | None = None) -> Act:
        """The fastest way to act on batches of one size, with the policy as it is at each call."""
        return lambda inputs, fresh: self.choose(inputs, rng)

    def state_values(self, inputs: Inputs) -> np.ndarray:
        """Each row's `Decision.value`. A policy that can work on a whole batch should."""
        rows = (tuple(array[row : row + 1] for array in inputs) for row in range(len(inputs[0])))
        return np.array([self.decide(row, None).value for row in rows])

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """Stable-Baselines3's signature: the action for one observation, or actions for a batch of them.

        With a memory, pass back the state that the last call gave, and say which episodes have just begun.
        """
        inputs, batched = as_inputs(self.observations, self.actions, observation, action_masks)
        inputs += as_memory(len(inputs[0]), self.state_size, state, episode_start)
        rows, *later = self.respond(inputs, None if deterministic else self.rng)
        actions = self.actions.to_env(rows)
        return actions if batched else actions[0], later[0] if later else state

    def split[Array](self, inputs: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array | None, tuple[Array, ...]]:
        """Inputs as the observation's parts, the mask, and the memory's two or none."""
        parts, end = len(self.observations.parts), len(inputs) - 2 * bool(self.state_size)
        return inputs[:parts], inputs[parts] if end > parts else None, inputs[end:]

    def mask_in(self, inputs: Inputs) -> np.ndarray | None:
        """A copy of the first row's action mask."""
        mask = self.split(inputs)[1]
        return None if mask is None else mask[0].copy()
