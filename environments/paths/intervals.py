"""The intervals of a tree over time. One of width 2ᵏ is on level k."""

import numpy as np

from beliefsim.simulator.kernels import Word, bits, from_bits, kernel

TOP, BOTTOM = 64, -100
SPAN = 2.0**TOP
CELL_DEPTH = 24  # a leaf is at least this many levels below the largest power of two in its times
SCALE_DEPTH = 20  # and this many below both one unit of time and the component's time scale
THREAD_WORTH = 20_000  # times

_EXPONENT, _ONE, _MANTISSA_BITS = Word(0x7FF << 52), Word(1), Word(52)


@kernel(inline=True)
def level_of(width: float) -> int:
    """The exponent of a float."""
    return int(np.int64(bits(width) >> _MANTISSA_BITS)) - 1023


@kernel(inline=True)
def width_of(level: int) -> float:
    return from_bits(Word(level + 1023) << _MANTISSA_BITS)


@kernel(inline=True)
def leaf_width(time: float, widest: float, narrowest: float) -> float:
    """The width of the leaves around `time`. It never falls as time rises."""
    cell = from_bits(bits(time) & _EXPONENT)
    return max(min(cell * 2.0**-CELL_DEPTH, widest), cell * 2.0**-52, narrowest)


@kernel(inline=True)
def last_width(time: float, widest: float, narrowest: float) -> float:
    """The width at which the descent to `time` ends: a leaf's, or wider if the time is a node."""
    word = bits(time)
    last_digit = min(time - from_bits(word & (word - _ONE)), time)
    return max(leaf_width(time, widest, narrowest), last_digit if time > 0 else SPAN)


@kernel(inline=True)
def check_time(time: float) -> None:
    if not 0 <= time < SPAN:
        raise ValueError("The state is defined for times from 0 to 1.8e19. Use a larger unit.")
