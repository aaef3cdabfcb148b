"""Several pairs side by side: a row for each, for the terminal and for the page."""

from dataclasses import dataclass
from typing import NamedTuple

from matplotlib.ticker import EngFormatter

from agents.core.catalogue import title_of
from agents.study import stats
from agents.study.matchup import SIDES, Matchup, Side, stand_ins
from agents.study.results import Measure, Results, number

GROUPS = ("Final return", "Seconds to solve", "Steps a second")  # each has a column for us and one for the baseline
SHORT = "†"


class Cell(NamedTuple):
    figure: str = ""
    spread: str = ""
    wins: bool = False


class Line(NamedTuple):
    algorithm: str
    baseline: str
    steps: str
    cells: list[Cell]


@dataclass(frozen=True)
class Overview:
    pairs: list[Results]
    skipped: dict[str, str]  # the reason, by title

    @property
    def tasks(self) -> dict[str, list[Results]]:
        envs = dict.fromkeys(pair.matchup.env for pair in self.pairs)
        return {env: [pair for pair in self.pairs if pair.matchup.env == env] for env in envs}

    @property
    def legend(self) -> str:
        counts = sorted({pair.seeds for pair in self.pairs})
        seeds = f"{counts[0]}" if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
        text = f"Interquartile means over {seeds} seed{'s' * (counts[-1] > 1)}. Seconds are the median training "
        text += "time to the task's threshold; a dash means that the median seed never reached it."
        tested = [pair.seeds >= stats.FEWEST_SEEDS for pair in self.pairs if pair.matchup.sb3]
        if any(tested):
            text += f" A star marks a side that is better beyond chance (p < {stats.ALPHA})."
        if not all(tested):
            text += f" A verdict takes --seeds {stats.FEWEST_SEEDS} or more."
        return text

    @property
    def notes(self) -> list[str]:
        """What a reader of the table must know. Each pair's own report has the rest."""
        matchups = [pair.matchup for pair in self.pairs]
        notes = stand_ins(matchups)
        if not all(matchup.sb3 for matchup in matchups):
            notes.append("Against the optimum, our final return is exact too: computed from the table, not sampled.")
        if any(matchup.sb3 and not matchup.equal_budgets for matchup in matchups):
            notes.append("Where two budgets are shown, the first is ours and the second SB3's.")
        if any(map(_cut_short, matchups)):
            notes.append(f"{SHORT} SB3 has fewer steps than the zoo tuned it for. --budget own gives it those.")
        if untuned := [m.title for m in matchups if m.sb3 and m.settings == "tuned" and not m.zoo_steps]:
            notes.append(f"SB3 runs with its defaults, untuned, in {', '.join(untuned)}.")
        if twins := dict.fromkeys(matchup.name for matchup in matchups if matchup.sb3 and matchup.ours["native"]):
            notes.append(f"Palaestra trains on a compiled twin of {', '.join(twins)}. See --no-native.")
        return notes + [f"{pair.matchup.title}: {pair.mixed_versions}" for pair in self.pairs if pair.mixed_versions]


def line(results: Results) -> Line:
    matchup, measures = results.matchup, results.measures
    shown = [measures.get(name) for name in ("final_return", "seconds_to_threshold", "steps_per_second")]
    cells = [_cell(measure, side) for measure in shown for side in SIDES]
    if not matchup.sb3:
        cells[1] = Cell(number(matchup.optimum or 0.0))
    steps = "none" if matchup.plans else _brief(matchup.steps)
    if matchup.sb3 and not matchup.equal_budgets:
        steps += f"/{_brief(matchup.sb3_steps)}"
    steps += SHORT * _cut_short(matchup)
    return Line(title_of(matchup.algo), matchup.counterpart.name if matchup.sb3 else "optimum", steps, cells)


def _cut_short(matchup: Matchup) -> bool:
    return bool(matchup.sb3) and matchup.sb3_steps < (matchup.zoo_steps or 0)


def _brief(value: float) -> str:
    return EngFormatter(sep="")(float(f"{value:.3g}"))


def _cell(measure: Measure | None, side: Side) -> Cell:
    if measure is None or side not in measure.values:
        return Cell()
    if measure.kind == "speed":
        return Cell(_brief(measure.estimates[side].value), wins=measure.winner == side)
    several = len(set(measure.values[side])) > 1
    return Cell(measure.figure(side), measure.spread(side) if several else "", measure.winner == side)
