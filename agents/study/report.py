"""A comparison for its readers: tables on the terminal, and pages that need no network."""

import base64
import json
import textwrap
from pathlib import Path
from typing import Any

import jinja2
from rich import box
from rich.console import Console
from rich.table import Column, Table

from agents.core.catalogue import AGENTS
from agents.study import folder as stored
from agents.study import plots, stats
from agents.study.matchup import FIXED, Matchup
from agents.study.overview import GROUPS, Overview, line
from agents.study.results import Results, as_csv, number
from runkit.figures import save
from runkit.storage import write_atomically

PAGE, TABLE = "report.html", "results.csv"
DISPLACED_PAGE = "pair.html"  # of a pair that was alone in its folder, once the overview has taken PAGE
WIDTH = 100  # of prose on the terminal


def print_results(results: Results) -> None:
    matchup = results.matchup
    table = Table("", *matchup.sides.values(), "Verdict" if matchup.sb3 else "", box=box.SIMPLE_HEAD, pad_edge=False)
    for measure in results.measures.values():
        cells = [f"{measure.figure(side)} ({measure.spread(side)})" for side in matchup.sides]
        table.add_row(measure.label, *cells, measure.verdict)
    _print_table(table, f"{results.legend} Time is training alone, without imports, set-up or evaluation.")
    _print_list("Not matched" if matchup.settings == "matched" else "Notes", results.notes)
    print("", *filter(None, [matchup.stand_in, results.verdict]), sep="\n")


def print_overview(overview: Overview) -> None:
    words = [textwrap.fill(group, len("to solve")) for group in GROUPS]
    figures = [Column(name, justify="right", overflow="fold") for word in words for name in (f"{word}\nours", "theirs")]
    table = Table("", "Against", "Steps", *figures, box=box.SIMPLE_HEAD, padding=0)
    for env, pairs in overview.tasks.items():
        table.add_row(env, style="bold")
        for row in map(line, pairs):
            cells = ["*" * cell.wins + cell.figure for cell in row.cells]
            table.add_row(f" {row.algorithm}", row.baseline, row.steps, *cells)
    _print_table(table, overview.legend)
    _print_list("Notes", overview.notes)
    _print_list("Skipped", [f"{title}: {reason}" for title, reason in overview.skipped.items()])


def write_all(
    folder: Path, thresholds: dict[str, float], skipped: dict[str, str]
) -> tuple[dict[Path, Results], Overview]:
    """Report on every pair in the folder that has a finished seed, whichever command ran it."""
    terms, results = stored.pairs_in(folder), {}
    for place in sorted(terms, key=lambda place: (terms[place].name, list(AGENTS).index(terms[place].algo))):
        matchup = terms[place]
        seeds = range(stored.finished_seeds(place, matchup))
        if trials := [stored.load(place, side, seed) for side in matchup.sides for seed in seeds]:
            results[place] = Results(matchup, trials, thresholds.get(matchup.env, matchup.reward_threshold))
    overview, several = Overview(list(results.values()), skipped), (folder / stored.OVERVIEW).exists()
    pages = [place / (DISPLACED_PAGE if several and place == folder else PAGE) for place in results]
    for pair, page in zip(overview.pairs, pages, strict=True):
        write_report(pair, page.parent, page.name)
    if several:
        write_overview(overview, folder, pages)
    return results, overview


def write_report(results: Results, folder: Path, page: str = PAGE) -> None:
    write_atomically(folder / TABLE, as_csv([results]))
    plots.draw_all(results, folder)
    pictures = {name: _embedded(folder / name) for name in (plots.CURVES, plots.MEASURES)}
    matchup = results.matchup
    facts = {"results": results, "matchup": matchup, "sides": matchup.sides, "settings": _side_by_side(matchup)}
    write_atomically(folder / page, _render("report.html", title=matchup.title, pictures=pictures, **facts))


def write_overview(overview: Overview, folder: Path, pages: list[Path]) -> None:
    """`pages` are the pairs' own reports, in their order."""
    write_atomically(folder / TABLE, as_csv(overview.pairs))
    links = {
        (pair.matchup.env, pair.matchup.algo): page.relative_to(folder).as_posix()
        for pair, page in zip(overview.pairs, pages, strict=True)
    }
    pictures = {}
    for env, pairs in overview.tasks.items():
        tasks_own = Path(links[env, pairs[-1].matchup.algo]).parent.parent.name
        path = folder / f"curves-{tasks_own or 'overview'}.png"
        save(plots.task_figure(pairs), path)
        pictures[env] = _embedded(path)
    algorithms = len({pair.matchup.algo for pair in overview.pairs})
    title = f"{algorithms} algorithm{'s' * (algorithms > 1)} on {len(pictures)} task{'s' * (len(pictures) > 1)}"
    facts = {"overview": overview, "links": links, "pictures": pictures, "groups": GROUPS, "line": line}
    write_atomically(folder / PAGE, _render("overview.html", title=title, **facts))


def _print_table(table: Table, legend: str) -> None:
    Console(highlight=False, markup=False, emoji=False, width=None if Console().is_terminal else 140).print(table)
    print(textwrap.fill(legend, WIDTH))


def _print_list(heading: str, items: list[str]) -> None:
    if items:
        wrapper = textwrap.TextWrapper(WIDTH, initial_indent="  - ", subsequent_indent="    ", break_on_hyphens=False)
        print(f"\n{heading}:", *map(wrapper.fill, items), sep="\n")


def _render(template: str, **facts: Any) -> str:
    templates = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=templates, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    pages.filters |= {"number": number, "plain": _plain, "count": "{:,}".format, "iqm": stats.iqm}
    return pages.get_template(template).render(stats=stats, **facts)


def _embedded(picture: Path) -> str:
    return base64.b64encode(picture.read_bytes()).decode()


def _side_by_side(matchup: Matchup) -> list[tuple[str, str, str, str]]:
    """Our name and value, then SB3's, with the settings that only one side has at the end."""
    ours = {name: value for name, value in matchup.ours.items() if name not in FIXED}
    names = matchup.counterpart.our_names if matchup.sb3 else {}
    pairs = [(names.get(name, ""), name) for name in matchup.sb3]
    pairs += [(name, "") for name in ours if name not in names.values()]
    return [(own, _plain(ours.get(own, "")), other, _plain(matchup.sb3.get(other, ""))) for own, other in pairs]


def _plain(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
