"""Machine operations for kernels, declared here so that importing them loads no numba.

>>> import numpy as np
>>> from beliefsim.simulator.kernels import kernel
>>> @kernel
... def double_positives(address, size):
...     numbers = as_vector(pointer(address), size)
...     for i in range(len(numbers)):
...         numbers[i] = pick(numbers[i] > 0, 2 * numbers[i], 0.0)
>>> values = np.array([1.0, 2.0, -3.0])
>>> double_positives(values.ctypes.data, 3)
>>> values
array([2., 4., 0.])

>>> @kernel
... def corner(array):
...     matrix = as_matrix(shifted(pointer(borrowed(array).ctypes.data), 1), 1, 2)
...     return from_bits(bits(fma(matrix[0, 0], 10.0, 1.0)))
>>> corner(values)
41.0
>>> @kernel
... def twice(stage, cells, work, size, constants):
...     for _ in range(2):
...         call(stage, cells, work, size, constants)
"""

from typing import Any

from .decorator import Pointer, Primitive


@Primitive
def fma(a: float, b: float, c: float) -> Any:
    """a·b + c, rounded the same way in a vectorised loop and in its scalar tail."""


@Primitive
def pick(condition: bool, yes: float, no: float) -> Any:
    """`yes if condition else no`, with both worked out first, so that there is no branch."""


@Primitive
def bits(x: float) -> Any:
    """The 64 bits of a float, as an unsigned integer."""


@Primitive
def from_bits(word: int) -> Any:
    """The float with these 64 bits."""


@Primitive
def pointer(address: int) -> Pointer:
    """The float64 pointer at a memory address. A pointer is returned as it is."""


@Primitive
def shifted(start: Pointer, count: int) -> Pointer:
    """The pointer `count` floats further on."""


@Primitive
def as_vector(start: Pointer, length: int) -> Any:
    """The floats from `start` on, as an array that shares their memory."""


@Primitive
def as_matrix(start: Pointer, rows: int, columns: int) -> Any:
    """The floats from `start` on, row by row, as an array that shares their memory."""


@Primitive
def borrowed(array: Any) -> Any:
    """The same array with no reference count, whose upkeep is slow in a hot loop.

    Something else must keep the array alive, as a caller in Python does for its arguments. An
    array made in a kernel is freed after the last line that names it.
    """


@Primitive
def call(address: int, cells: Pointer, work: Pointer, size: int, shared: Pointer) -> Any:
    """Call the compiled stage at `address`, passing on what it raises."""
