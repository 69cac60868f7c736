"""Short hashes of what machine code is made from."""

import hashlib
import sys
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType

import numpy as np


def digest(*parts: object) -> str:
    """A hash of the parts' `repr`s, which must leave nothing out."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=10).hexdigest()


@cache
def file_digest(path: str) -> str:
    return digest(Path(path).read_bytes())


def code_digest(code: CodeType) -> str:
    """A hash of the code that was loaded, whose source may have changed since or never been saved.

    Its place counts too, since machine code holds the lines that errors name.
    """
    constants = [code_digest(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    arguments = code.co_argcount, code.co_kwonlyargcount, code.co_flags
    place = code.co_filename, code.co_firstlineno, code.co_linetable
    return digest(code.co_code, code.co_exceptiontable, constants, names, arguments, place)


def value_digest(value: object) -> str | None:
    """A hash of a constant that means the same in every process, or `None` if there is none."""
    if isinstance(value, np.ndarray | np.generic):
        content = hashlib.blake2b(value.tobytes()).hexdigest()
        return digest(type(value), value.dtype, value.shape, content)
    if isinstance(value, int | float | complex | str | bytes | np.dtype | np.ufunc | None):
        return digest(value)
    if isinstance(value, ModuleType):
        return value.__name__ if is_numbas(value.__name__) else None
    module, name = getattr(value, "__module__", None) or "", getattr(value, "__qualname__", "")
    if isinstance(value, type) and issubclass(value, tuple | BaseException):
        return digest(module, name, getattr(value, "_fields", ())) if has_name(value) else None
    return digest(module, name) if is_numbas(module) and has_name(value) else None


def has_name(value: object) -> bool:
    """Whether another process can import this class or function by its name."""
    module = getattr(value, "__module__", None) or ""
    found = getattr(sys.modules.get(module), getattr(value, "__qualname__", ""), None)
    return found is value and module != "__main__"


def is_numbas(module: str) -> bool:
    """Whether numba itself supplies the machine code for this module's functions."""
    return module.partition(".")[0] in ("builtins", "math", "cmath", "operator", "numpy", "numba")
