"""Keep machine code on disk, by a digest of all that it was made from. Losing it costs a fraction of a second."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

from platformdirs import user_cache_path

from runkit.errors import UserError
from runkit.storage import write_atomically

MOST_FILES = 500  # of 10 to 50 kB


def cached(recipe: str, make: Callable[[], bytes]) -> bytes:
    path = user_cache_path("palaestra") / f"{hashlib.sha256(recipe.encode()).hexdigest()}.code"
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():  # damaged code would crash the process
            return stored[32:]
    code = make()
    with suppress(OSError, UserError):
        path.parent.mkdir(parents=True, exist_ok=True)
        for old in sorted(path.parent.glob("*.code"), key=lambda file: -file.stat().st_mtime)[MOST_FILES:]:
            old.unlink()
        write_atomically(path, hashlib.sha256(code).digest() + code)
    return code
