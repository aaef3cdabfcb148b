"""List the commands."""

from pathlib import Path

from runkit.cli import list_commands

print(f"Commands (each takes --help):\n{list_commands(Path(__file__).parent)}")
