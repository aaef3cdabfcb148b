"""How much memory a run may take."""

from pathlib import Path

import numpy as np
import psutil

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_bytes() -> int:
    """What the machine has free, or less inside a container, whose limit psutil does not see."""
    limits = [Path(path).read_text().strip() for path in CONTAINER_LIMITS if Path(path).is_file()]
    own = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(int(limit) - own for limit in limits if limit.isdecimal())])


def keep_freed_memory() -> None:
    """Spare each gradient step the fetching of fresh pages, which can take a fifth of its time.

    glibc returns large blocks to the system at once, except those smaller than one that it has seen freed.
    """
    np.empty(31 * 2**20, np.uint8)
