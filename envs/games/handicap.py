"""Where Go's fixed handicap stones stand, as GTP 2 lays them out."""

from runkit.errors import UserError


def most_handicap(size: int) -> int:
    return 0 if size < 7 else 9 if size % 2 and size > 7 else 4


def handicap_moves(size: int, count: int) -> list[int]:
    if not 2 <= count <= most_handicap(size):
        raise UserError(f"A board of {size} lines has no fixed handicap of {count} stones.")
    near = 2 if size < 12 else 3
    middle, far = size // 2, size - 1 - near
    corners = [(far, near), (near, far), (near, near), (far, far)]
    sides = [(middle, near), (middle, far), (far, middle), (near, middle)]
    centre = [(middle, middle)] if count > 4 and count % 2 else []
    return [row * size + column for row, column in (corners + sides)[: count - len(centre)] + centre]
