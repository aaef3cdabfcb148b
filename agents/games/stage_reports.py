"""What each of AlphaGo's stages achieved, measured on games that it did not learn from."""

from typing import TYPE_CHECKING

import numpy as np

from agents.games.examples import Examples, joined, rows_of

if TYPE_CHECKING:
    from agents.alphago import AlphaGo

TITLES = {"records": "Records", "supervised": "Imitation", "reinforced": "REINFORCE", "value": "Value network"}
STAGES = tuple(TITLES)
ROUNDS = 2  # of games on every thread


def stage_report(alphago: AlphaGo, stage: str, rng: np.random.Generator) -> str:
    return {"records": _records, "supervised": _imitation, "reinforced": _reinforce, "value": _value}[stage](
        alphago, rng
    )


def _records(alphago: AlphaGo, rng: np.random.Generator) -> str:
    return f"{alphago.library.games:,} games by {alphago.config.teacher}, with {alphago.library.positions:,} positions"


def _imitation(alphago: AlphaGo, rng: np.random.Generator) -> str:
    moves, patterns = alphago.library.held_out_moves, alphago.library.held_out_patterns
    if not len(patterns):
        return "there are too few games to hold any out for a test"
    alphago.opener.update(alphago.supervised)
    batch = moves.turned(np.arange(len(moves)), rng)
    guesses = np.where(batch["legal"], alphago.opener.of_planes(batch["planes"])[0], -np.inf).argmax(1)
    network = np.mean(guesses == batch["policy"].argmax(1))
    batch = rows_of(patterns.columns, np.arange(len(patterns)))
    playouts = np.mean(alphago.playouts.probabilities(batch).argmax(1) == batch["move"])
    return f"the network predicts {network:.1%} of the moves in held-out games, and the playout policy {playouts:.1%}"


def _reinforce(alphago: AlphaGo, rng: np.random.Generator) -> str:
    results = [alphago.play(alphago.opener, rng)[1] for _ in range(ROUNDS)]
    games = ROUNDS * alphago.workers * alphago.config.parallel_games
    return f"the policy now scores {(1 + np.mean(results)) / 2:.1%} against the one that imitated, in {games:,} games"


def _value(alphago: AlphaGo, rng: np.random.Generator) -> str:
    turns = joined([alphago.play(alphago.ours, rng)[0] for _ in range(ROUNDS)])
    fresh = Examples(alphago.game, len(turns["value"]))
    fresh.add(turns)
    batch = fresh.turned(np.arange(len(fresh)), rng)
    alphago.theirs.update(alphago.value)
    error = np.mean((alphago.theirs.of_planes(batch["planes"])[1] - batch["value"]) ** 2)
    return f"its squared error on fresh games is {error:.3f}, where a constant's is {batch['value'].var():.3f}"
