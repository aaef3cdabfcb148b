"""The policy's distribution over actions or its action values, as a few rows of bars whatever the action space."""

import math
from collections.abc import Callable

import numpy as np

from agents.core.acting import Decision
from envs.spaces import WIDEST_RANGE, ActionLayout
from runkit.canvas import BLUE, DIM_BLUE, FAINT, MUTED, TEXT, TRACK, Canvas, number

MOST_ROWS, ROW = 7, 22
LABEL, BAR, WIDTH = 92, 130, 272


class ActionRows:
    def __init__(self, layout: ActionLayout, names: list[str]) -> None:
        self.layout, self.names = layout, names
        self.rows = len(names) if len(names) <= MOST_ROWS else MOST_ROWS - 1  # the last then sums up the rest
        self.row_height = 2 * ROW if not layout.sizes and len(names) <= 3 else ROW
        self.height = min(len(names), MOST_ROWS) * self.row_height

    def title(self, decision: Decision) -> str:
        if decision.action_values is not None:
            return "ACTION VALUES"
        return "ACTION PROBABILITIES" if self.layout.sizes else "ACTION: MEAN AND SPREAD"

    def draw(self, canvas: Canvas, x: int, y: int, decision: Decision) -> None:
        """`y` is the middle of the first row."""
        rest = f"and {len(self.names) - self.rows:,} more"
        if len(self.layout.sizes) == 1 and decision.action_values is not None:
            rest += self._values(canvas, x, y, decision, decision.action_values)
        elif len(self.layout.sizes) == 1:
            assert decision.parameters is not None
            rest += self._probabilities(canvas, x, y, decision, decision.parameters[0])
        else:
            bar = self._choice if self.layout.sizes else self._gaussian
            bar = bar if decision.action_values is None else self._valued_choice
            for row in range(self.rows):
                canvas.text(x, y + row * self.row_height, self.names[row], room=LABEL - 6)
                bar(canvas, x, y + row * self.row_height, decision, row)
        if self.rows < len(self.names):
            canvas.text(x, y + self.rows * ROW, rest, MUTED, 12, room=WIDTH)

    def _probabilities(self, canvas: Canvas, x: int, y: int, decision: Decision, logs: np.ndarray) -> str:
        """Returns a remark on the options that are not shown, as `_values` does."""
        probabilities = np.exp(logs)
        others, remark = self._options(canvas, x, y, decision, probabilities, (0, 1), "{:.0%}".format)
        return f": {probabilities[others].sum():.0%} in all{remark}"

    def _values(self, canvas: Canvas, x: int, y: int, decision: Decision, values: np.ndarray) -> str:
        """Bars grow from zero, to the left for a negative value."""
        legal = values if decision.mask is None else values[decision.mask]
        finite = legal[np.isfinite(legal)]
        low, high = finite.min(initial=0), finite.max(initial=0)
        others, remark = self._options(canvas, x, y, decision, values, (low, high if high > low else 1), number)
        return (f": {number(values[others].max())} at best" if len(others) else "") + remark

    def _options(
        self,
        canvas: Canvas,
        x: int,
        y: int,
        decision: Decision,
        amounts: np.ndarray,
        scale: tuple[float, float],
        label: Callable[[float], str],
    ) -> tuple[np.ndarray, str]:
        """A bar for each option, or for the best of many. Returns the legal others, and a count of the illegal."""
        taken, order = decision.action[0], np.arange(len(amounts))
        legal = np.ones(len(amounts), bool) if decision.mask is None else decision.mask
        if self.rows < len(order):
            order = np.lexsort((-amounts, ~legal, order != taken))
        zero = np.interp(0, scale, (0, BAR))
        for row, option in enumerate(order[: self.rows]):
            middle, colour = y + row * ROW, TEXT if option == taken else MUTED if legal[option] else FAINT
            canvas.text(x, middle, self.names[option], colour, room=LABEL - 6)
            if legal[option]:
                start, end = sorted([zero, np.interp(np.nan_to_num(amounts[option]), scale, (0, BAR))])
                canvas.box(x + LABEL, middle - 6, BAR, 12, TRACK)
                canvas.box(x + LABEL + start, middle - 6, end - start, 12, BLUE if option == taken else DIM_BLUE)
                if scale[0] < 0:
                    canvas.box(x + LABEL + zero, middle - 9, 1, 18, MUTED, 0)
            else:
                canvas.box(x + LABEL, middle, BAR, 1, TRACK, 0)
            canvas.text(x + WIDTH, middle, label(amounts[option]) if legal[option] else "illegal", colour, right=True)
        others = order[self.rows :]
        illegal = np.count_nonzero(~legal[others])
        return others[legal[others]], f", {illegal:,} illegal" * bool(illegal)

    def _choice(self, canvas: Canvas, x: int, y: int, decision: Decision, row: int) -> None:
        """One of several choices: a bar shared out among its options, then the option taken."""
        assert decision.parameters is not None
        probabilities, taken = np.exp(decision.parameters[row]), decision.action[row]
        canvas.box(x + LABEL, y - 6, BAR, 12, TRACK, 0)
        starts = x + LABEL + BAR * (np.cumsum(probabilities) - probabilities)
        for option in np.flatnonzero(BAR * probabilities >= 2):
            canvas.box(starts[option], y - 6, BAR * probabilities[option] - 1, 12, DIM_BLUE, 0)
        canvas.box(starts[taken], y - 6, max(BAR * probabilities[taken] - 1, 1), 12, BLUE, 0)
        canvas.text(x + WIDTH, y, f"= {self.layout.low[row] + taken}", right=True)

    def _valued_choice(self, canvas: Canvas, x: int, y: int, decision: Decision, row: int) -> None:
        """One of several choices: a column for each legal option, taller for a higher value, then the option taken."""
        assert decision.action_values is not None
        first, count, taken = sum(self.layout.sizes[:row]), self.layout.sizes[row], decision.action[row]
        values = decision.action_values[first : first + count]
        shown = np.isfinite(values) & (True if decision.mask is None else decision.mask[first : first + count])
        low, high, width = values[shown].min(initial=np.inf), values[shown].max(initial=-np.inf), BAR / count
        for option in sorted(np.flatnonzero(shown), key=lambda option: option == taken):
            height = round(np.interp(values[option], (low, high), (3, 16)))
            colour = BLUE if option == taken else DIM_BLUE
            canvas.box(x + LABEL + option * width, y + 8 - height, max(width - 1, 1), height, colour, 0)
        canvas.text(x + WIDTH, y, f"= {self.layout.low[row] + taken}", right=True)

    def _gaussian(self, canvas: Canvas, x: int, y: int, decision: Decision, row: int) -> None:
        """Between the bounds: a band of one standard deviation about the mean, and a mark at the action taken."""
        assert decision.parameters is not None
        mean, std = float(decision.parameters[0, row]), math.exp(decision.parameters[1, row])
        low, high = float(self.layout.low[row]), float(self.layout.high[row])
        taken = min(max(float(decision.action[row]), low), high)
        if not 0 < high - low < WIDEST_RANGE:  # unbounded: a scale that changes only by doubling
            high = 2.0 ** math.ceil(math.log2(max(abs(mean) + 2 * std, abs(taken), 1)))
            low = -high
        start, centre, end, mark = np.interp(
            [mean - std, mean, mean + std, taken], (low, high), (x + LABEL, x + LABEL + BAR)
        )
        canvas.box(x + LABEL, y - 6, BAR, 12, TRACK)
        canvas.box(start, y - 6, end - start, 12, DIM_BLUE)
        canvas.box(centre - 1, y - 6, 2, 12, TEXT, 0)
        canvas.box(mark - 2, y - 9, 4, 18, BLUE, 0)
        canvas.text(x + WIDTH, y, number(round(taken, 2)), right=True)
        if self.row_height > ROW:
            canvas.text(x, y + 18, f"{mean:.2f} ± {std:.2g}", MUTED, 11, room=LABEL - 6)
            canvas.text(x + LABEL, y + 18, f"{low:.3g}", FAINT, 11)
            canvas.text(x + LABEL + BAR, y + 18, f"{high:.3g}", FAINT, 11, right=True)
