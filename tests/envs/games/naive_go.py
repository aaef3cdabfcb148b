"""Go the slow and obvious way: a board is a dict from (row, column) to a colour, and the past is a set of boards."""

import numpy as np

RING = ((-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1))


class NaiveGo:
    def __init__(self, size, komi):
        self.size, self.komi, self.board, self.past, self.moves = size, komi, {}, {frozenset()}, []
        self.points = [(row, column) for row in range(size) for column in range(size)]

    @property
    def mover(self):
        return len(self.moves) % 2

    @property
    def over(self):
        return self.moves[-2:] == [None, None] or len(self.moves) == 6 * self.size**2

    def around(self, point, steps=RING[::2]):
        return {(point[0] + down, point[1] + across) for down, across in steps} & set(self.points)

    def region(self, board, point):
        """The points joined to this one that hold the same, and their border."""
        inside, border, todo = set(), set(), [point]
        while todo:
            inside.add(here := todo.pop())
            for near in self.around(here) - inside:
                todo.append(near) if board.get(near) == board.get(point) else border.add(near)
        return inside, border

    def liberties(self, board, point):
        return len(self.region(board, point)[1] - board.keys())

    def after(self, point):
        """The board after a stone here, or None for a taken point or a suicide."""
        if point in self.board:
            return None
        board = self.board | {point: self.mover}
        for near in self.around(point):
            if board.get(near) == 1 - self.mover and not self.liberties(board, near):
                dead = self.region(board, near)[0]
                board = {stone: colour for stone, colour in board.items() if stone not in dead}
        return board if self.liberties(board, point) else None

    def repeats(self, point):
        return (board := self.after(point)) is not None and frozenset(board.items()) in self.past

    def allows(self, point):
        return self.after(point) is not None and not self.repeats(point)

    def play(self, move):
        point = None if move == self.size**2 else self.points[move]
        self.board = self.board if point is None else self.after(point)
        self.past.add(frozenset(self.board.items()))
        self.moves.append(point)

    def cells(self):
        return np.reshape([self.board.get(point, -1) for point in self.points], (self.size, self.size))

    def margin(self):
        lead = -self.komi
        for point in self.points:
            stones = [point] if point in self.board else self.region(self.board, point)[1]
            colours = {self.board[stone] for stone in stones}
            lead += (colours == {0}) - (colours == {1})
        return lead

    def is_eye(self, point):
        corners = [self.board.get(corner) for corner in self.around(point, RING[1::2])]
        enclosed = all(self.board.get(near) == self.mover for near in self.around(point))
        return enclosed and corners.count(1 - self.mover) <= (len(corners) == 4)

    def is_self_atari(self, point):
        """Before captures."""
        return self.liberties(self.board | {point: self.mover}, point) < 2

    def planes(self):
        planes = np.zeros((15, self.size, self.size), np.uint8)
        for point in self.points:
            if point in self.board:
                side, count = self.board[point] ^ self.mover, self.liberties(self.board, point)
                marks = {side: True, 1 + 3 * side + count: True} if count < 4 else {side: True}
            elif self.allows(point):
                marks = {10: self.is_self_atari(point), 11: self.is_eye(point)}
            else:
                marks = {9: True}
            marks |= {8: self.moves[-1:] == [point], 12: self.moves[-1:] == [None], 13 + self.mover: True}
            planes[list(marks), *point] = list(marks.values())
        return planes

    def patterns(self, point):
        """Descriptions, each of which should have a number of its own."""
        ring = [(point[0] + down, point[1] + across) for down, across in RING]
        names = {self.mover: "own", 1 - self.mover: "other", None: "empty"}
        ring = [names[self.board.get(near)] if near in self.points else "rim" for near in ring]
        shape = min(tuple(cells[i:] + cells[:i]) for cells in (ring, ring[:1] + ring[:0:-1]) for i in (0, 2, 4, 6))
        joined = self.region(self.board | {point: self.mover}, point)[0] - {point}
        captured = len(self.board) + 1 - len(self.after(point))
        rescued = sum(self.liberties(self.board, stone) == 1 for stone in joined)
        risked = self.is_self_atari(point) and 1 + (len(joined) >= 2)
        last = self.moves[-1] if self.moves else None
        distance = min((point[0] - last[0]) ** 2 + (point[1] - last[1]) ** 2, 6) if last else 0
        return shape, (min(captured, 2), min(rescued, 2), int(risked), distance in (1, 2)), distance
