"""List the environments and this package's commands."""

import importlib.util
import textwrap
from collections import defaultdict
from pathlib import Path

import gymnasium as gym

from envs import atari, gridworld, own
from envs.classic import TWINS
from envs.making import EXTRAS, family
from runkit.cli import list_commands


def listing() -> str:
    families = defaultdict(list)
    twins = [*TWINS, *(spec.id for spec in gym.registry.values() if family(spec) == "toy_text")]
    for spec in gym.registry.values():
        if spec.id not in twins and (name := family(spec)):
            families[name].append(spec.id)
    sections = [_section("With a compiled twin, used unless you pass --no-native", twins)]
    own_map = """--env-kwargs '{"map": "maze.txt"}'"""
    sections.append(
        _section(f"Grid worlds, compiled too, which also take a map of your own with {own_map}", list(gridworld.IDS))
    )
    sections.append(_section("Games, compiled too, seen as planes or with --pixels", list(own.ARCADE)))
    sections.append(_section("Tasks that need --memory, compiled too", list(own.MEMORY)))
    sections.append(_section("A task with two good routes, for imitation, compiled too", list(own.STEERING)))
    sections.append(_section("Board games against an opponent, compiled too, with action masks", list(own.BOARD)))
    for name in sorted(families, key=lambda name: name in EXTRAS):
        title = f"Gymnasium, {name.replace('_', ' ')}"
        if name in EXTRAS:
            module, requirement = EXTRAS[name]
            installed = importlib.util.find_spec(module) is not None
            title += " (its extra is installed)" if installed else f' (needs pip install "{requirement}")'
        sections.append(_section(title, families[name]))
    sections.append(f"Atari games, which need {atari.EXTRA}:\n  ALE/Pong-v5 and the rest of ale-py's ids")
    sections.append("Your own, or another package's:\n  --env module:Class or --env module:Id")
    sections.append(f"Commands:\n{list_commands(Path(__file__).parent)}")
    return "\n\n".join(sections)


def _section(title: str, ids: list[str]) -> str:
    names = textwrap.fill("  ".join(ids), 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
    return f"{title}:\n{names}"


if __name__ == "__main__":
    print(listing())
