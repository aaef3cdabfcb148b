"""The one exception for a user's mistake."""


class UserError(ValueError):
    """Bad input. A command prints the message alone, so it must name the cause and, where it can, the cure."""


def first_few(lines: list[str], most: int) -> list[str]:
    """For a message that lists what went wrong."""
    return lines[:most] + [f"and {len(lines) - most:,} more"] * (len(lines) > most)
