"""Independent random streams from one seed."""

import random
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np


def derive_seed(seed: int, purpose: str, index: int = 0) -> int:
    """A 63-bit seed for one purpose. Unlike `seed + index`, neighbouring seeds share no stream."""
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), index))
    return int(sequence.generate_state(1, np.uint64)[0]) >> 1


@contextmanager
def global_generators_kept() -> Iterator[None]:
    """Put back Python's, NumPy's and torch's generators, which an environment or another library may draw from."""
    python, numpy, torch = random.getstate(), np.random.get_state(), sys.modules.get("torch")
    try:
        with torch.random.fork_rng(devices=[]) if torch else nullcontext():
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
