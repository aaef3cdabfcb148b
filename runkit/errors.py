"""The one exception for a user's mistake."""


class UserError(ValueError):
    """Bad input. A command prints the message alone, so it must name the cause and, where it can, the cure."""
