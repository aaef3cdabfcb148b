"""`kernel`: Numba's `njit`, with an on-disk cache that is never stale."""

import dis
import functools
import hashlib
import inspect
import linecache
import pickle
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import is_jitted

from runkit.errors import UserError

OPTIONS: dict[str, Any] = {"error_model": "numpy"}

_notices: dict[Any, str] = {}  # what to say if a kernel is the first that has to be compiled
_adopted: dict[str, Any] = {}  # by fingerprint


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on its first call, or load what an earlier process compiled. Its callees must be kernels too.

    As in NumPy, division by zero gives inf or NaN. Indices are not checked. A kernel may close over modules, constants
    and other kernels.
    """
    return _compile(function)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A kernel for inner loops, which costs nothing to call from another. It may neither make nor return arrays.

    Otherwise every call would count a reference to every array that it is passed.
    """
    return _compile(function, forceinline=True, _nrt=False)


def unlocked[F: Callable[..., Any]](function: F) -> F:
    """A long kernel, during which other Python threads run. Like an inlined one, it makes and returns no arrays."""
    return _compile(function, nogil=True, _nrt=False)


def adopted[F: Callable[..., Any]](function: F) -> F:
    """A user's function as a kernel, together with all that it calls, as they are now. None needs a decorator.

    It may make arrays, whatever kernel calls it, and its indices are checked.
    """

    def compile_once(copy: Any) -> Any:
        if (fingerprint := _fingerprint(copy, {})) not in _adopted:
            _adopted[fingerprint] = _compile(copy, _nrt=True, boundscheck=True)
        return _adopted[fingerprint]

    return _copied(function, compile_once, [], ())


def uncompiled[F: Callable[..., Any]](function: F) -> F:
    """A kernel and all that it calls, as plain Python."""
    return _copied(function, lambda copy: copy, [], ())


def identity_of(function: Any) -> str | None:
    """The same for two kernels with the same code, even if one came from another process."""
    return function.py_func.__qualname__ if is_jitted(function) else None


def _copied(value: Any, wrap: Callable[[Any], Any], names: list[str], within: tuple[Any, ...]) -> Any:
    """A snapshot that later edits do not reach, with each function wrapped. Of a module it keeps only `names`."""
    value = value.py_func if is_jitted(value) else value
    if isinstance(value, np.ndarray):
        return value.copy()
    if type(value) in (list, tuple):  # Numba takes no list as a constant
        return tuple(_copied(item, wrap, names, within) for item in value)
    if isinstance(value, ModuleType) and not _is_library(value.__name__) and value not in within:
        module = ModuleType(value.__name__)
        for name in vars(value).keys() & names:
            setattr(module, name, _copied(vars(value)[name], wrap, names, (*within, value)))
        return module
    if not inspect.isfunction(value) or _is_library(value.__module__ or ""):
        return value
    if value in within:
        raise UserError(f"{value.__name__} calls itself, which compiled code cannot safely do. Use a loop.")
    code, within = value.__code__, (*filter(inspect.isfunction, within), value)
    names = _names(code)
    known = {
        name: _copied(value.__globals__[name], wrap, names, within)
        for name in _globals(code) & value.__globals__.keys()
    }
    cells = tuple(CellType(_copied(cell.cell_contents, wrap, names, within)) for cell in value.__closure__ or ())
    # Numba imports a function's module when it loads the cache, and the user's may not be importable.
    return wrap(FunctionType(code, known | {"__name__": __name__}, code.co_name, value.__defaults__, cells))


def _compile[F: Callable[..., Any]](function: F, **options: Any) -> F:
    # Numba watches only the function's own file, but names its cache files after the function.
    function.__qualname__ += "_" + _fingerprint(function, options)
    try:
        compiled: Any = numba.njit(function, cache=True, **OPTIONS, **options)
        _notices[compiled] = "Compiling (first run only)..."
        if any(is_jitted(cell.cell_contents) for cell in function.__closure__ or ()):
            # Numba's key would hold those kernels' ids, which are new in each process. The fingerprint covers them.
            compiled._cache._index_key = lambda signature, codegen: (signature, codegen.magic_tuple())
    except RuntimeError:
        compiled = numba.njit(function, **OPTIONS, **options)
        advice = " (set NUMBA_CACHE_DIR to a writable folder to do this only once)"
        _notices[compiled] = f"Compiling{advice * Path(function.__code__.co_filename).is_file()}..."
    return cast(F, compiled)


def _fingerprint(function: Any, options: dict[str, Any]) -> str:
    """A digest of the function's file, and of the kernels and constants that the file takes from elsewhere.

    Its bytecode counts too, since it may have no file, or one that was edited after it was read.
    """
    linecache.checkcache(function.__code__.co_filename)  # the module may have been edited and reloaded
    source = "".join(linecache.getlines(function.__code__.co_filename))
    words = sorted({*_words(source), *_names(function.__code__)})
    values = [*OPTIONS.items(), *options.items(), function.__code__, function.__defaults__]
    values += [function.__globals__[word] for word in words if word in function.__globals__]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    return hashlib.sha256(source.encode() + b"\0".join(_frozen(values, words, set()))).hexdigest()[:16]


@functools.cache
def _words(source: str) -> list[str]:
    return sorted(set(re.findall(r"\b[^\W\d]\w*", source)))


def _codes(code: CodeType) -> Iterator[CodeType]:
    """With those of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _names(code: CodeType) -> list[str]:
    """The globals and attributes that it reads."""
    return [name for inner in _codes(code) for name in inner.co_names]


def _globals(code: CodeType) -> set[str]:
    return {op.argval for inner in _codes(code) for op in dis.get_instructions(inner) if op.opname == "LOAD_GLOBAL"}


def _frozen(values: Iterable[Any], words: list[str], seen: set[ModuleType]) -> Iterator[bytes]:
    """The values that Numba would build into machine code, as bytes."""
    for value in values:
        if is_jitted(value):
            yield value.py_func.__qualname__.encode()  # which ends in its own fingerprint
        elif isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype | Enum | frozenset | None):
            yield repr(value).encode()
        elif isinstance(value, np.ndarray):
            yield pickle.dumps(value)
        elif isinstance(value, tuple):
            yield from _frozen((len(value), *getattr(value, "_fields", ()), *value), words, seen)
        elif isinstance(value, CodeType):
            parts = value.co_name, value.co_code, value.co_consts, value.co_names, value.co_varnames
            yield from _frozen(parts, words, seen)
        elif isinstance(value, ModuleType) and value not in seen and not _is_library(value.__name__):
            seen.add(value)
            yield from _frozen([vars(value)[word] for word in words if word in vars(value)], words, seen)
        elif isinstance(value, type):
            members = tuple(value) if issubclass(value, Enum) else getattr(value, "_fields", None)
            yield from _frozen((value.__name__, members), words, seen)
        elif isinstance(value, ModuleType | np.ufunc) or inspect.isroutine(value):
            yield value.__name__.encode()


def _is_library(module: str) -> bool:
    """Skipped, since which of their submodules are loaded differs from run to run."""
    package = module.partition(".")[0]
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
