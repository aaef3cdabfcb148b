"""A comparison for its readers: a table on the terminal, and a page that needs no other file."""

import base64
import json
import textwrap
from pathlib import Path
from typing import Any

import jinja2
from rich import box
from rich.console import Console
from rich.table import Table

from agents.study import plots, stats
from agents.study.folder import BASELINE
from agents.study.matchup import FIXED, Matchup
from agents.study.results import Results, number
from agents.study.settings import OUR_NAMES
from agents.study.trial import SIDES
from runkit.runs import versions
from runkit.storage import write_atomically

PAGE, TABLE = "report.html", "results.csv"
WIDTH = 100  # of prose on the terminal


def print_results(results: Results) -> None:
    table = Table("", *SIDES.values(), "Verdict", box=box.SIMPLE_HEAD, pad_edge=False)
    for measure in results.measures.values():
        cells = [f"{measure.figure(side)} ({measure.spread(side)})" for side in SIDES]
        table.add_row(measure.label, *cells, measure.verdict)
    Console(highlight=False, width=None if Console().is_terminal else 140).print(table)
    print(textwrap.fill(f"{results.legend} Time is training alone, without imports, set-up or evaluation.", WIDTH))
    if results.notes:
        heading = "Not matched" if results.matchup.settings == "matched" else "Notes"
        notes = (textwrap.fill(note, WIDTH, initial_indent="  - ", subsequent_indent="    ") for note in results.notes)
        print(f"\n{heading}:", *notes, sep="\n")
    print(f"\n{results.verdict}")


def write_report(results: Results, folder: Path) -> None:
    write_atomically(folder / TABLE, results.csv())
    plots.draw_all(results, folder)
    pictures = {
        name: base64.b64encode((folder / name).read_bytes()).decode() for name in (plots.CURVES, plots.MEASURES)
    }
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    pages.filters |= {"number": number, "plain": _plain, "count": "{:,}".format, "iqm": stats.iqm}
    page = pages.from_string(Path(__file__).with_name(PAGE).read_text(encoding="utf-8")).render(
        results=results,
        matchup=results.matchup,
        sides=SIDES,
        pictures=pictures,
        settings=_side_by_side(results.matchup),
        versions=versions(BASELINE),
        stats=stats,
    )
    write_atomically(folder / PAGE, page)


def _side_by_side(matchup: Matchup) -> list[tuple[str, str, str, str]]:
    """Our name and value, then SB3's, with the settings that only one side has at the end."""
    ours = {name: value for name, value in matchup.ours.items() if name not in FIXED}
    pairs = [(OUR_NAMES.get(name, ""), name) for name in matchup.sb3]
    pairs += [(name, "") for name in ours if name not in OUR_NAMES.values()]
    return [(own, _plain(ours.get(own, "")), other, _plain(matchup.sb3.get(other, ""))) for own, other in pairs]


def _plain(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
