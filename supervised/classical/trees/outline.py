"""A fitted tree in the user's own words, for `rules` to print or draw."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from runkit.errors import UserError, first_few
from supervised.classical.trees.nodes import LEAF, SHARED, spans
from supervised.classical.trees.tree import SingleTree


class Branch(NamedTuple):
    """One answer to a test: a threshold's side, or some categories."""

    nodes: list[int]  # more than one where sibling leaves agree
    side: str = ""
    categories: Sequence[str] = ()
    takes_gaps: bool = False

    def condition(self, most: int) -> str:
        """Naming at most so many categories."""
        if len(self.categories) > 1:
            return f"in {{{', '.join(first_few(list(self.categories), most))}}}"
        return f"is {self.categories[0]}" if self.categories else self.side


class Outcome(NamedTuple):
    value: float  # a class's index, or the mean
    prediction: str
    support: str


class Outline:
    def __init__(
        self,
        tree: SingleTree,
        feature_names: Sequence[str],
        categories: Mapping[int, Sequence[Any]] | None,
        class_names: Sequence[Any] | None,
    ) -> None:
        if not isinstance(tree, SingleTree):
            raise UserError(f"Only a single decision tree can be shown as rules, not a {type(tree).__name__}.")
        self.nodes = nodes = tree.nodes
        self.has_gaps = tree.has_gaps_
        self.categories: dict[int, Any] = {**tree.categories_, **(categories or {})}
        self.names = _names(feature_names, tree.n_features_in_, "feature_names", "columns")
        classes = getattr(tree, "classes_", ())
        given = classes if class_names is None or not len(classes) else class_names
        self.classes = _names(given, len(classes), "class_names", "classes")
        self.precision = np.ptp(nodes.values) / 1000

        # What all the leaves below a node predict, or None if they differ; and how many rules that makes.
        self.verdicts: list[str | None] = [None] * len(nodes.columns)
        self.n_rules = [1] * len(nodes.columns)
        for node in reversed(range(len(nodes.columns))):
            entries = slice(nodes.starts[node], nodes.starts[node] + nodes.counts[node])
            if nodes.columns[node] == LEAF:
                self.verdicts[node] = self._verdict(nodes.labels[entries], nodes.values[entries])
                continue
            verdicts = self.verdicts[entries]
            if len(set(verdicts)) == 1 and verdicts[0] is not None:
                self.verdicts[node] = verdicts[0]
            else:
                mixed = [n for n, verdict in zip(self.n_rules[entries], verdicts, strict=True) if verdict is None]
                self.n_rules[node] = len(set(verdicts) - {None}) + sum(mixed)

    def _verdict(self, labels: np.ndarray, values: np.ndarray) -> str:
        if self.classes:
            return self.classes[labels[values == values.max()].min()]
        return short(values[0], self.precision)

    def is_test(self, node: int) -> bool:
        return self.verdicts[node] is None

    def name(self, node: int) -> str:
        return self.names[self.nodes.columns[node]]

    def saw_gaps(self, node: int) -> bool:
        return bool(self.has_gaps[self.nodes.columns[node]])

    def shares_gaps(self, node: int) -> bool:
        return self.saw_gaps(node) and self.nodes.gap_branches[node] == SHARED

    def weight(self, group: Sequence[int]) -> float:
        return float(self.nodes.weights[group].sum())

    def branches(self, node: int) -> list[Branch]:
        nodes = self.nodes
        first, gap_branch = int(nodes.starts[node]), int(nodes.gap_branches[node])
        if nodes.thresholds[node] == np.inf:
            return [Branch([first], "is known"), Branch([first + 1], takes_gaps=True)]
        if not np.isnan(nodes.thresholds[node]):
            limit = short(nodes.thresholds[node], nodes.margins[node] / 100)
            return [Branch([first + b], f"{sign} {limit}", (), b == gap_branch) for b, sign in enumerate(("<=", ">"))]

        groups: dict[str | int, tuple[list[int], list[str]]] = {}
        keys = [self.verdicts[child] or child for child in range(first, first + nodes.counts[node])]
        for child, key in enumerate(keys, first):
            groups.setdefault(key, ([], []))[0].append(child)
        known = self.categories.get(int(nodes.columns[node]), ())
        for entry in range(nodes.code_starts[node], nodes.code_stops[node]):
            code = int(nodes.codes[entry])
            groups[keys[nodes.code_branches[entry]]][1].append(one_line(known[code] if code < len(known) else code))
        return [Branch(group, "", names, first + gap_branch in group) for group, names in groups.values()]

    def outcome(self, group: Sequence[int]) -> Outcome:
        """What one leaf in place of these nodes would predict."""
        nodes, frontier, sums = self.nodes, np.array(group), np.zeros(len(self.classes) or 1)
        while len(frontier):
            leaves, tests = frontier[nodes.columns[frontier] == LEAF], frontier[nodes.columns[frontier] != LEAF]
            entries = spans(nodes.starts[leaves], nodes.counts[leaves])
            weights = np.repeat(nodes.weights[leaves], nodes.counts[leaves])
            np.add.at(sums, nodes.labels[entries], weights * nodes.values[entries])
            frontier = spans(nodes.starts[tests], nodes.counts[tests])
        weight = self.weight(group)
        if not self.classes:
            return Outcome(sums[0] / weight, short(sums[0] / weight, self.precision), rows(weight))
        best = int(sums.argmax())
        percent = 100 if np.count_nonzero(sums) == 1 else min(round(100 * sums[best] / weight), 99)
        return Outcome(best, self.classes[best], f"{percent}% of {rows(weight)}")


def short(number: float, within: float) -> str:
    """Four significant digits, or as many more as it takes to come `within` that of the number."""
    close = (text for digits in range(4, 17) if abs(float(text := f"{number:.{digits}g}") - number) <= within)
    return repr(float(next(close, number))).removesuffix(".0")


def rows(weight: float) -> str:
    count = f"{weight:,.0f}" if weight >= 100 else f"{weight:.3g}"
    return f"{count} row{'s' * (count != '1')}"


def one_line(name: Any) -> str:
    return " ".join(str(name).split()) or '""'


def _names(names: Any, expected: int, parameter: str, things: str) -> list[str]:
    if len(names) != expected:
        raise UserError(f"{parameter} has {len(names)} names, but the tree was fitted to {expected} {things}.")
    return [one_line(name) for name in names]
