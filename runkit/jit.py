"""`kernel`: Numba's `njit`, with an on-disk cache that is never stale."""

import functools
import hashlib
import linecache
import pickle
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import is_jitted

F = TypeVar("F", bound=Callable[..., Any])

OPTIONS: dict[str, Any] = {"error_model": "numpy"}

_notices: dict[Any, str] = {}  # what to say if a kernel is the first that has to be compiled


def kernel(function: F) -> F:
    """Compile `function` on its first call, or load what an earlier process compiled. Its callees must be kernels too.

    As in NumPy, division by zero gives inf or NaN. Indices are not checked. A kernel may close over modules, constants
    and other kernels.
    """
    return _compile(function)


def inlined(function: F) -> F:
    """A kernel for inner loops, which costs nothing to call from another. It may neither make nor return arrays.

    Otherwise every call would count a reference to every array that it is passed.
    """
    return _compile(function, forceinline=True, _nrt=False)


def unlocked(function: F) -> F:
    """A long kernel, during which other Python threads run. Like an inlined one, it neither makes nor returns arrays."""
    return _compile(function, nogil=True, _nrt=False)


def _compile(function: F, **options: Any) -> F:
    # Numba watches only the function's own file, but names its cache files after the function.
    function.__qualname__ += "_" + _fingerprint(function)
    try:
        compiled: Any = numba.njit(function, cache=True, **OPTIONS, **options)
        _notices[compiled] = "Compiling (first run only)..."
        if any(is_jitted(cell.cell_contents) for cell in function.__closure__ or ()):
            # Numba's key would hold those kernels' ids, which are new in each process. The fingerprint covers them.
            compiled._cache._index_key = lambda signature, codegen: (signature, codegen.magic_tuple())
    except RuntimeError:
        compiled = numba.njit(function, **OPTIONS, **options)
        _notices[compiled] = "Compiling (set NUMBA_CACHE_DIR to a writable folder to do this only once)..."
    return cast(F, compiled)


def _fingerprint(function: Any) -> str:
    """A digest of the function's file, and of the kernels and constants that the file takes from elsewhere."""
    linecache.checkcache(function.__code__.co_filename)  # the module may have been edited and reloaded
    source = "".join(linecache.getlines(function.__code__.co_filename))
    words = _words(source)
    values = [*OPTIONS.items(), *(function.__globals__[word] for word in words if word in function.__globals__)]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    return hashlib.sha256(source.encode() + b"\0".join(_frozen(values, words, set()))).hexdigest()[:16]


@functools.cache
def _words(source: str) -> list[str]:
    return sorted(set(re.findall(r"\b[^\W\d]\w*", source)))


def _frozen(values: Iterable[Any], words: list[str], seen: set[ModuleType]) -> Iterator[bytes]:
    """The values that Numba would build into machine code, as bytes."""
    for value in values:
        if is_jitted(value):
            yield value.py_func.__qualname__.encode()  # which ends in its own fingerprint
        elif isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype | Enum):
            yield repr(value).encode()
        elif isinstance(value, np.ndarray):
            yield pickle.dumps(value)
        elif isinstance(value, tuple):
            yield from _frozen(value, words, seen)
        elif isinstance(value, ModuleType) and value not in seen and not _is_library(value):
            seen.add(value)
            yield from _frozen([vars(value)[word] for word in words if word in vars(value)], words, seen)


def _is_library(module: ModuleType) -> bool:
    """Skipped, since which of their submodules are loaded differs from run to run."""
    package = module.__name__.partition(".")[0]
    return package in sys.stdlib_module_names or package in ("numpy", "numba", "torch", "gymnasium")


class _Announcer(event.Listener):
    said = False

    def on_start(self, compiling: Any) -> None:
        if not self.said and (notice := _notices.get(compiling.data["dispatcher"])):
            self.said = True
            print(notice, file=sys.stderr, flush=True)

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
