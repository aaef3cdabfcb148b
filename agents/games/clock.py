"""A player's clock under GTP: main time, and then periods for so many stones each (Canadian byo-yomi)."""

import math
from dataclasses import dataclass

LAG = 0.1  # seconds kept back from each move, for the answer to arrive
SHORTEST = 0.001


@dataclass
class Clock:
    left: float = math.inf  # seconds of main time, or of this period
    period: float = 0.0
    period_stones: int = 0
    stones: int = 0  # still to play in this period; 0 in main time

    @classmethod
    def set(cls, main: float, period: float, stones: int) -> Clock:
        return cls() if period and not stones else cls(main, period, stones)  # GTP's way to say "no limit"

    def allowance(self, moves_to_come: int) -> float:
        if self.stones:
            share = self.left / self.stones
        else:
            share = self.left / moves_to_come + self.period / max(self.period_stones, 1)
        return max(0.9 * share - LAG, 0.5 * share, SHORTEST)

    def spend(self, seconds: float) -> None:
        """Keep time, for controllers that do not send time_left."""
        self.left -= seconds
        if self.left <= 0 and not self.stones and self.period_stones:
            self.left, self.stones = self.left + self.period, self.period_stones
        if self.stones == 1:
            self.left, self.stones = self.period, self.period_stones
        elif self.stones:
            self.stones -= 1
