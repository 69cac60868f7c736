"""Machine code: the `kernel` decorator, and what a kernel may call."""

from .decorator import Kernel, Pointer, kernel, one_layout
from .elementary import cos_sin, exp, expm1, log, whole
from .interrupts import break_loops
from .primitives import (
    as_matrix,
    as_vector,
    bits,
    borrowed,
    call,
    fma,
    from_bits,
    pick,
    pointer,
    shifted,
)
from .randomness import (
    Word,
    checked_seed,
    generator,
    normal_pair,
    philox,
    squared_radius,
    stream_key,
    turned,
    uniform_pair,
)
from .rehearsals import rehearse
from .threads import available_threads, in_parts, limit_threads

__all__ = [
    "Kernel",
    "Pointer",
    "Word",
    "as_matrix",
    "as_vector",
    "available_threads",
    "bits",
    "borrowed",
    "break_loops",
    "call",
    "checked_seed",
    "cos_sin",
    "exp",
    "expm1",
    "fma",
    "from_bits",
    "generator",
    "in_parts",
    "kernel",
    "limit_threads",
    "log",
    "normal_pair",
    "one_layout",
    "philox",
    "pick",
    "pointer",
    "rehearse",
    "shifted",
    "squared_radius",
    "stream_key",
    "turned",
    "uniform_pair",
    "whole",
]
