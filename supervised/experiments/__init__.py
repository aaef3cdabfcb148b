"""The pictures of a first course, each drawn from a run of the real thing."""
