"""The environments whose transition table is known to be the whole truth, so that it can stand in for them."""

from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from envs.classic import blackjack
from envs.tables import TransitionTable, read_table

TOY_TEXT = "gymnasium.envs.toy_text"
FROZEN_LAKE, CLIFF_WALKING = f"{TOY_TEXT}.frozen_lake", f"{TOY_TEXT}.cliffwalking"
TAXI, BLACKJACK = f"{TOY_TEXT}.taxi", f"{TOY_TEXT}.blackjack"
GRID_WORLD = "envs.gridworld"
RULES = ("P", "natural", "sab")  # the attributes that hold them
HARMLESS_WRAPPERS = (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)


def has_known_table(env: Any) -> bool:
    """A wrapper or a subclass may do anything, and Taxi's fickle passenger is left out of its `P`."""
    while type(env) in HARMLESS_WRAPPERS and not _is_patched(env):
        env = env.env
    home = type(env).__module__
    known = home in (FROZEN_LAKE, CLIFF_WALKING, TAXI, BLACKJACK) or f"{home}.".startswith(f"{GRID_WORLD}.")
    return known and env is env.unwrapped and not _is_patched(env) and not getattr(env, "fickle_passenger", False)


def same_rules(one: Any, other: Any) -> bool:
    """Whether two unwrapped environments are alike. FrozenLake, for one, can draw a new map each time it is made."""
    rules = [
        [type(env), list(getattr(env, "initial_state_distrib", ())), *(getattr(env, name, None) for name in RULES)]
        for env in (one, other)
    ]
    return rules[0] == rules[1]


def known_table(env: Any, name: str) -> TransitionTable:
    """The table of an unwrapped environment that `has_known_table`."""
    home = type(env).__module__
    if home == BLACKJACK:
        return blackjack.table(env.natural, env.sab)
    table, start = read_table(env, name), np.array(env.initial_state_distrib, float)
    mask = np.array([env.action_mask(state) for state in range(len(start))], bool) if home == TAXI else None
    return replace(table, start=start, mask=mask)


def _is_patched(env: gym.Env) -> bool:
    return not {"step", "reset", "action_masks"}.isdisjoint(vars(env))
