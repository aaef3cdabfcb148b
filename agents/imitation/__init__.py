"""Learning from demonstrations: writing and reading them, and the three methods of `agents.imitate`."""
