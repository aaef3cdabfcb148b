"""How much memory a run may take."""

from pathlib import Path

import numpy as np
import psutil

from runkit.errors import UserError

SURELY_FREE = 2**27  # bytes; asking the system would slow small jobs down
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_bytes() -> int:
    """What the machine has free, or less inside a container, whose limit psutil does not see."""
    limits = [Path(path).read_text().strip() for path in CONTAINER_LIMITS if Path(path).is_file()]
    own = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(int(limit) - own for limit in limits if limit.isdecimal())])


def require(needed: float, what: str, advice: str) -> None:
    """Refuse at once a job that would not fit in memory."""
    if needed > SURELY_FREE and needed > (free := available_bytes()):
        raise UserError(
            f"{what} would take {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {advice}"
        )


def keep_freed_memory() -> None:
    """Spare each gradient step the fetching of fresh pages, which can take a fifth of its time.

    glibc returns large blocks to the system at once, except those smaller than one that it has seen freed.
    """
    np.empty(31 * 2**20, np.uint8)
