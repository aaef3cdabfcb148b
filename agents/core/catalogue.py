"""The agents by name, in the order in which they are best read. Nothing is imported until one is asked for."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from runkit import runs
from runkit.errors import UserError

if TYPE_CHECKING:
    from agents.core.agent import Agent


class Entry(NamedTuple):
    class_name: str
    title: str


AGENTS = {
    "value_iteration": Entry("ValueIteration", "Value iteration"),
    "monte_carlo": Entry("MonteCarlo", "Monte Carlo"),
    "sarsa": Entry("SARSA", "SARSA"),
    "q_learning": Entry("QLearning", "Q-learning"),
    "dqn": Entry("DQN", "DQN"),
    "reinforce": Entry("REINFORCE", "REINFORCE"),
    "actor_critic": Entry("ActorCritic", "Actor-critic"),
    "trpo": Entry("TRPO", "TRPO"),
    "ppo": Entry("PPO", "PPO"),
}
# These fit a classical model. Stable-Baselines3 has nothing like them, so `agents.compare` does not take them.
CLASSICAL = {"fitted_q": Entry("FittedQ", "Fitted Q iteration"), "distill": Entry("Distill", "Distillation")}
IMITATION = {"bc": "Behaviour cloning", "gail": "GAIL", "diffusion": "Diffusion policy"}  # `agents.imitate --method`
BOARD_GAME_LEARNERS = {"alphago": "AlphaGo", "alphazero": "AlphaZero"}  # their runs have a game, and no environment


def agent_class(name: str) -> type[Agent]:
    return getattr(importlib.import_module(f"agents.{name}"), (AGENTS | CLASSICAL)[name].class_name)


def title_of(name: str, settings: Mapping[str, Any] | None = None) -> str:
    """An agent of the user's own goes by its name, and an imitator by the method in its `settings`."""
    if name == "imitate":
        return IMITATION.get(str((settings or {}).get("method")), "Imitation")
    known = AGENTS | CLASSICAL
    return known[name].title if name in known else BOARD_GAME_LEARNERS.get(name, name.upper())


def refuse_model_of_data(folder: Path) -> None:
    """A run of `supervised.classical` or of `generative` is a run too, but not an agent's."""
    if (folder / runs.MODEL).exists() and not (folder / runs.POLICY).exists():
        raise UserError(f"{folder} holds a model of data, not an agent.")
