"""The trained players that come with the package. Each is a run folder without its checkpoint."""

from pathlib import Path

from runkit import runs

FOLDER = Path(__file__).with_name("trained")


def shipped_run(game_name: str) -> Path | None:
    return next((path.parent for path in FOLDER.glob(f"*/{runs.POLICY}") if path.parent.name == game_name), None)
