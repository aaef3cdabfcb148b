"""What the games of a match add up to, from A's side."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from agents.games.elo import elo, score_interval
from agents.games.match import Match, Played, Side
from envs.games.catalogue import make_game
from runkit.errors import first_few

LISTED = 10  # forfeits or doubts in a report


def standings(match: Match, games: Iterable[Played]) -> dict[str, Any]:
    """Ready for JSON, in which an infinite Elo difference is null."""
    game, played = make_game(*match.rules), sorted(games)
    score, interval = sum(each.score for each in played) / len(played), _interval(played)
    settings = {"a": match.a._asdict(), "b": match.b._asdict(), "game": game.name, "komi": game.komi}
    return settings | {
        "seed": match.seed,
        "games": len(played),
        "planned": match.games,
        **_tally(played),
        "by_colour": {name: _tally([g for g in played if g.number % 2 == i]) for i, name in enumerate(game.players)},
        "score": score,
        "score_interval": interval,
        "elo": _finite_elo(score),
        "elo_interval": [_finite_elo(end) for end in interval],
        "distinct_games": len({each.moves for each in played}),
        "forfeits": [f"Game {each.number + 1}, {each.forfeit}" for each in played if each.forfeit],
        "doubts": [f"Game {each.number + 1}, {each.doubt}" for each in played if each.doubt],
        "seconds_a_move": {
            name: sum(each.seconds[side] for each in played) / max(sum(each.turns[side] for each in played), 1)
            for side, name in enumerate("ab")
        },
        "results": [
            {"game": g.number + 1, "a_plays": game.players[g.number % 2], "score": g.score, "result": g.result}
            | {"moves": " ".join(game.moves[move] for move in g.moves)}
            for g in played
        ],
    }


def report(found: dict[str, Any]) -> str:
    (low, high), times = found["score_interval"], found["seconds_a_move"]
    rows = [(name.upper(), f"{label(Side(**found[name]))}; took {times[name]:.3g} s a move") for name in "ab"]
    rows += [("A's results", _record(found))]
    rows += [(f"  as {colour}", _record(tally)) for colour, tally in found["by_colour"].items()]
    rows += [("A's score", f"{found['score']:.1%} (95% interval {low:.1%} to {high:.1%})")]
    rows += [("Elo, A - B", f"{elo(found['score']):+.0f} (95% interval {elo(low):+.0f} to {elo(high):+.0f})")]
    for name, notes in (("Forfeit", found["forfeits"]), ("In doubt", found["doubts"])):
        rows += [(name, note) for note in first_few(notes, LISTED)]
    if found["doubts"]:
        rows += [("", "Every stone counts as alive here. Tell the engine to capture dead stones before it passes.")]
    komi = "" if found["komi"] is None else f", komi {found['komi']:g}"
    planned = f" of the {found['planned']:,} planned" * (found["games"] < found["planned"])
    games = f"{found['games']:,} game{'s' * (found['games'] > 1)}{planned}, {found['distinct_games']:,} distinct"
    title = f"{found['game']}{komi}, seed {found['seed']}: {games}"
    return "\n".join([title, *(f"  {name:<14}{text}" for name, text in rows)])


def label(side: Side) -> str:
    budget = [f"{side.simulations:,} simulations"] if side.simulations else []
    return ", ".join([side.spec, *budget, *([f"{side.seconds:g} s"] if side.seconds else [])])


def _interval(played: Sequence[Played]) -> tuple[float, float]:
    """The two games of an opening are one piece of evidence, and a pair that repeats another adds only weight."""
    pairs = defaultdict[int, list[tuple[tuple[int, ...], float]]](list)
    for each in played:
        pairs[each.number // 2].append((each.moves, each.score))
    repeats = Counter(map(tuple, pairs.values()))
    scores = [sum(score for _, score in pair) / len(pair) for pair in repeats]
    return score_interval(scores, [len(pair) * count for pair, count in repeats.items()])


def _tally(played: Sequence[Played]) -> dict[str, int]:
    counts = Counter(each.score for each in played)
    return {"wins": counts[1], "draws": counts[0.5], "losses": counts[0]}


def _record(tally: dict[str, Any]) -> str:
    return f"{tally['wins']:,} won, {tally['draws']:,} drawn, {tally['losses']:,} lost"


def _finite_elo(score: float) -> float | None:
    return elo(score) if math.isfinite(elo(score)) else None
