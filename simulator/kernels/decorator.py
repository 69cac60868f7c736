"""The `kernel` decorator: numba functions that cost nothing until they are first called."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial, update_wrapper
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from ..functions import global_names, nested_code
from .collector import collector_paused
from .fingerprints import code_digest, digest, file_digest, has_name, is_numbas, value_digest

# A pointer to float64 inside a kernel. It is indexed like an array, with no checks.
Pointer = Any


class Kernel:
    """A function that numba compiles on first use, and keeps on disk. `kernel` makes one.

    It releases the GIL and divides as NumPy does, so that its loops can vectorise. It may call
    other kernels, and keeps the values that its globals have at first use. `py_func` is the
    function as written.

    >>> half = Kernel(lambda x: x / 2)
    >>> half.py_func(3)
    1.5
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        update_wrapper(self, function)
        self.py_func: Any = function
        self.options = options

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.native(*args, **kwargs)

    def __reduce__(self) -> str | tuple[Any, ...]:
        if has_name(self):
            return self.py_func.__qualname__
        return partial(Kernel, **self.options), (self.py_func,)

    def prepare(self, *examples: Any) -> None:
        """Compile it for arguments like these, without calling it."""
        self.native.compile(tuple(map(self.native.typeof_pyval, examples)))

    @cached_property
    def native(self) -> Any:
        """What a call from Python goes to: a numba dispatcher."""
        return loader().Entry(self)

    @cached_property
    def callee(self) -> Any:
        """What a call from machine code goes to."""
        from .compiling import Callee

        copy = rebound(self.py_func, {name: _callee(v) for name, v in self._outside.items()})
        # Numba names machine code by this, and two versions of a kernel must not share a name.
        copy.__qualname__ += f"_{self.fingerprint}"
        return Callee(copy, self.fingerprint, **self.options)

    @cached_property
    def stage_address(self) -> int:
        """Where the engine finds this kernel, which has the signature of a stage."""

        def make() -> Any:
            from .compiling import stage_code

            return stage_code(self.callee)

        key = self.fingerprint and f"stage of {self.fingerprint}"
        return int(loader().load(loader().kept(key, (), make)))

    def machine_code(self, arguments: tuple[Any, ...]) -> Any:
        """What `native` loads for arguments of these types."""

        def make() -> Any:
            from .compiling import entry_code

            return entry_code(self.callee, arguments)

        return loader().kept(self.fingerprint, arguments, make)

    @cached_property
    def fingerprint(self) -> str | None:
        """A hash of all that the machine code depends on.

        It is `None` if the kernel uses something that cannot be hashed, such as a function from
        `numba.njit`. Such a kernel is not kept on disk.
        """
        function = self.py_func
        options = {k: sorted(v) if isinstance(v, set) else v for k, v in self.options.items()}
        values = _fingerprint((self._outside, function.__defaults__, function.__kwdefaults__))
        if values is None:
            return None
        return digest(code_digest(function.__code__), options, values, tools_digest())

    @cached_property
    def _outside(self) -> dict[str, Any]:
        """The globals and the enclosing function's variables that it uses, as they are now."""
        function, code = self.py_func, self.py_func.__code__
        space, used = function.__globals__, set(global_names(code))
        attributes = {name for part in nested_code(code) for name in part.co_names}
        values = {name: space[name] for name in sorted(used) if name in space}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            values[name] = cell.cell_contents
        if any(value is self for value in values.values()):
            raise TypeError(f"The kernel {function.__name__} calls itself. Use a loop.")
        return {name: _frozen(value, attributes) for name, value in values.items()}


class Primitive(Kernel):
    """An operation that only kernels can call. Its machine code is in `lowering`."""

    @cached_property
    def callee(self) -> Any:
        from . import lowering

        return getattr(lowering, self.py_func.__name__)

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.py_func.__name__, tools_digest())


@overload
def kernel(function: Callable[..., Any], /) -> Kernel: ...
@overload
def kernel(*, inline: bool = ..., fastmath: bool | set[str] = ...) -> Callable[..., Kernel]: ...
def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    inline: bool = False,
    fastmath: bool | set[str] = False,
) -> Kernel | Callable[..., Kernel]:
    """Mark a function as a `Kernel`. A small one called from a hot loop needs `inline=True`.

    >>> @kernel
    ... def square(x):
    ...     return x * x
    >>> square(1.5)
    2.25
    """
    mark = partial(Kernel, forceinline=inline, fastmath=fastmath)
    return mark if function is None else mark(function)


def one_layout(values: ArrayLike) -> np.ndarray:
    """The values as contiguous, writeable floats, so that a kernel is compiled for one type.

    >>> one_layout(np.arange(6)[::2])
    array([0., 2., 4.])
    """
    array = np.asarray(values, float, order="C")
    return array if array.flags.writeable else array.copy()


@cache
def loader() -> Any:
    """The module `loading`, which imports numba."""
    with collector_paused():
        from . import loading

    return loading


@cache
def tools_digest() -> str:
    """A hash of the modules that make machine code."""
    names = "compiling", "decorator", "loading", "lowering"
    return digest([file_digest(str(Path(__file__).with_name(f"{name}.py"))) for name in names])


def rebound(function: Any, names: Mapping[str, Any], code: CodeType | None = None) -> FunctionType:
    """A copy of `function` that sees `names` in place of those globals or enclosed variables."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    closure = tuple(CellType(names[name]) if name in names else cell for name, cell in cells)
    # Numba imports a function's module by name, which fails for one that was made by `exec`.
    space = {**function.__globals__, **names, "__name__": __name__}
    copy = FunctionType(code or function.__code__, space, None, function.__defaults__, closure)
    copy.__qualname__, copy.__kwdefaults__ = function.__qualname__, function.__kwdefaults__
    return copy


def module_of(attributes: Mapping[str, Any]) -> ModuleType:
    """A namespace whose attributes numba takes as constants."""
    module = ModuleType("outside")
    vars(module).update(attributes)
    return module


class _Attributes(dict[str, Any]):
    """Stands for a module: those of its attributes that a kernel names."""


def _frozen(value: Any, attributes: set[str]) -> Any:
    """A value that later changes cannot reach, with any kind of `int` as a plain one."""
    if isinstance(value, int) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, np.ndarray):
        return value.copy(order="K")
    if isinstance(value, tuple):
        items = [_frozen(item, attributes) for item in value]
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    if isinstance(value, ModuleType) and not is_numbas(value.__name__):
        names = sorted(attributes & vars(value).keys())
        return _Attributes({n: _frozen(vars(value)[n], attributes - {n}) for n in names})
    return value


def _callee(value: Any) -> Any:
    if isinstance(value, _Attributes):
        return module_of({name: _callee(part) for name, part in value.items()})
    return value.callee if isinstance(value, Kernel) else value


def _fingerprint(value: Any) -> str | None:
    if isinstance(value, Kernel):
        return value.fingerprint
    if isinstance(value, dict):
        return _fingerprint(tuple(value.items()))
    if isinstance(value, tuple):
        parts = [_fingerprint(item) for item in value]
        return None if None in parts else digest(getattr(value, "_fields", ()), parts)
    return value_digest(value)
