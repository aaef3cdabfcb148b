"""A decision tree as rules that a person can read: `as_text` writes them, and `draw` draws them."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from runkit.errors import UserError
from supervised.classical.trees.outline import Branch, Outline
from supervised.classical.trees.tree import SingleTree

INDENT = "    "


def as_text(
    tree: SingleTree,
    feature_names: Sequence[str],
    *,
    categories: Mapping[int, Sequence[Any]] | None = None,
    class_names: Sequence[Any] | None = None,
    max_depth: int | None = None,
) -> str:
    """Indented if/else rules, in which sibling leaves with the same prediction are one.

    `categories` maps a column's index to its names by code, and `class_names` replaces `classes_` by position.
    """
    outline, deepest = Outline(tree, feature_names, categories, class_names), _deepest(max_depth)
    lines: list[str] = []
    shared: set[str] = set()
    waiting = [("", [0], 0)]  # the line that leads to some nodes, those nodes, and their depth
    while waiting:
        heading, group, depth = waiting.pop()
        lines += [INDENT * (depth - 1) + heading] * bool(heading)
        node = group[0]
        if outline.is_test(node) and depth < deepest:
            waiting += [(heading, branch.nodes, depth + 1) for heading, branch in reversed(_clauses(outline, node))]
            shared |= {outline.name(node)} if outline.shares_gaps(node) else set()
        else:
            _, prediction, support = outline.outcome(group)
            cut = f"; cut short, {outline.n_rules[node]:,} rules below" * outline.is_test(node)
            lines.append(f"{INDENT * depth}predict {prediction}  ({support}{cut})")
    if shared:
        lines.append(f"# A row with no {' or '.join(sorted(shared))} is shared among the branches, by their rows.")
    return "\n".join(lines)


def draw(
    tree: SingleTree,
    path: str | Path,
    feature_names: Sequence[str],
    *,
    categories: Mapping[int, Sequence[Any]] | None = None,
    class_names: Sequence[Any] | None = None,
    max_depth: int | None = 4,
    title: str = "",
) -> None:
    """The same rules as a picture, from left to right. A dashed box marks where the tree goes on."""
    from supervised.classical.trees.picture import draw_outline  # matplotlib is slow to import

    draw_outline(Outline(tree, feature_names, categories, class_names), Path(path), _deepest(max_depth), title)


def _deepest(max_depth: int | None) -> float:
    if max_depth is not None and max_depth < 0:
        raise UserError(f"max_depth must be 0 or more, or None for the whole tree, not {max_depth}.")
    return math.inf if max_depth is None else max_depth


def _clauses(outline: Outline, node: int) -> list[tuple[str, Branch]]:
    name, branches = outline.name(node), outline.branches(node)
    if branches[0].side:
        low, high = branches
        gaps = f" or {name} is missing" * (low.takes_gaps and outline.saw_gaps(node))
        return [(f"if {name} {low.side}{gaps}:", low), ("else:", high)]
    clauses: list[tuple[str, Branch]] = []
    for branch in sorted(branches, key=lambda branch: branch.takes_gaps):  # else: also takes unseen categories
        if branch.takes_gaps:
            heading = f"else:  # {name} {branch.condition(8) or 'is missing'}"
        else:
            heading = f"{'elif' if clauses else 'if'} {name} {branch.condition(len(branch.categories))}:"
        clauses.append((heading, branch))
    return clauses
