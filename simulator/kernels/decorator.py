"""The `kernel` decorator: numba functions that cost nothing until they are first called."""

import hashlib
import inspect
import os
import threading
from collections.abc import Callable
from functools import cache, cached_property, partial, update_wrapper
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, overload

import numpy as np
import platformdirs

# A pointer to float64 inside a kernel. It is indexed like an array, with no checks.
Pointer = Any

_CACHE_SETTING = threading.RLock()


class Kernel:
    """A function that numba compiles on first use, and keeps on disk.

    It releases the GIL and divides as NumPy does, so that its loops can vectorise. It may call
    other kernels, imported by name. `py_func` is the function as written.
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        update_wrapper(self, function)
        self.py_func: Any = function
        self.options = options

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.native(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    @cached_property
    def native(self) -> Any:
        """The numba dispatcher."""
        calls = {name: v.native for name, v in self._globals().items() if isinstance(v, Kernel)}
        return jit(rebound(self.py_func, calls), self.fingerprint, **self.options)

    @cached_property
    def stage_address(self) -> int:
        """Where the engine finds this kernel, which has the signature of a stage."""
        from .lowering import stage_address

        return stage_address(self.native)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that the machine code depends on.

        Numba's own cache watches one file, and goes stale when a callee in another changes.
        """
        parts = [self.py_func.__qualname__, file_digest(inspect.getfile(self.py_func))]
        for value in self._globals().values():
            if isinstance(value, Kernel):
                parts.append(value.fingerprint)
            elif isinstance(value, int | float | tuple | np.generic | np.ndarray):
                parts.append(repr(value.tolist() if isinstance(value, np.ndarray) else value))
        return digest(*parts)

    def _globals(self) -> dict[str, Any]:
        space = self.py_func.__globals__
        return {name: space[name] for name in _names(self.py_func.__code__) if name in space}


class Primitive(Kernel):
    """An operation that only kernels can call. Its machine code is in `lowering`."""

    @cached_property
    def native(self) -> Any:
        from . import lowering

        return getattr(lowering, self.py_func.__name__)

    @cached_property
    def fingerprint(self) -> str:
        return file_digest(str(Path(__file__).with_name("lowering.py")))


@overload
def kernel(function: Callable[..., Any], /) -> Kernel: ...
@overload
def kernel(*, inline: bool = ..., fastmath: Any = ...) -> Callable[..., Kernel]: ...
def kernel(function: Any = None, /, *, inline: bool = False, fastmath: Any = False) -> Any:
    """Mark a function as a `Kernel`. A small one called from a hot loop needs `inline=True`."""
    if function is None:
        return lambda function: Kernel(function, forceinline=inline, fastmath=fastmath)
    return Kernel(function)


def jit(function: Callable[..., Any], cache_key: str | None, **options: Any) -> Any:
    """A numba dispatcher, kept on disk under `cache_key` if there is one."""
    import numba

    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**options)(function)
    if cache_key is not None:
        config: Any = numba.config
        root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("beliefsim")
        with _CACHE_SETTING:
            usual, config.CACHE_DIR = config.CACHE_DIR, os.path.join(root, cache_key)
            try:
                dispatcher.enable_caching()
            finally:
                config.CACHE_DIR = usual
        store = dispatcher._cache
        store.save_overload = partial(_save_alone, store.save_overload, store.cache_path)
    return dispatcher


def _save_alone(save: Callable[..., None], folder: str, *entry: Any) -> None:
    """Two processes that save at once can leave numba's index pointing to the other's code."""
    from filelock import FileLock

    with FileLock(os.path.join(folder, "lock")):
        save(*entry)


def rebound(function: Any, names: dict[str, Any], code: Any = None, closure: Any = None) -> Any:
    """A copy of `function` that sees `names` in place of those globals."""
    space = {**function.__globals__, **names}
    code, closure = code or function.__code__, closure or function.__closure__
    copy = FunctionType(code, space, None, function.__defaults__, closure)
    copy.__qualname__, copy.__module__ = function.__qualname__, function.__module__
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=10).hexdigest()


@cache
def file_digest(path: str) -> str:
    return digest(Path(path).read_bytes())


def _names(code: CodeType) -> list[str]:
    inner = [name for c in code.co_consts if isinstance(c, CodeType) for name in _names(c)]
    return [*code.co_names, *inner]
