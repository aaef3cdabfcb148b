"""What a run keeps of a grid world: the map itself, and never the name of its file."""

from pathlib import Path
from typing import Any

from envs.gridworld.reading import names_a_file, read_map
from runkit import runs
from runkit.errors import UserError


def self_contained(kwargs: dict[str, Any], stored_in: Path | None) -> dict[str, Any]:
    """The arguments with their map read in, and with a time limit that suits it."""
    if "map" not in kwargs:
        return kwargs
    source = kwargs["map"]
    if stored_in and names_a_file(source):
        stored = runs.read_config(stored_in)["settings"].get("env_kwargs")
        if isinstance(stored, dict) and stored.get("map") == source:  # and so not the user's own choice
            raise UserError(
                f"The run {stored_in} names a file as its map. A run holds its map, and may not read files."
            )
    grid = read_map(source)
    return kwargs | {"map": list(grid.lines), "max_episode_steps": kwargs.get("max_episode_steps") or grid.time_limit}
