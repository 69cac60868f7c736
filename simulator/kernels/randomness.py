"""Random draws as pure functions of a key and two counters.

Order, blocks and threads then cannot change a result. The generator is Philox4x32-10 (Salmon,
Moraes, Dror and Shaw 2011). Keys and counters are `numpy.uint64`.
"""

import hashlib
import math
import secrets
from numbers import Integral

import numpy as np

from .decorator import kernel
from .elementary import cos_sin, log
from .primitives import bits, from_bits, pick

Word = np.uint64

_LOW, _HALF, _SPARE_BITS = Word(2**32 - 1), Word(32), Word(12)
_MULTIPLIERS = Word(0xD2511F53), Word(0xCD9E8D57)
_KEY_STEPS = Word(0x9E3779B9), Word(0xBB67AE85)
_ANGLE, _ANGLE_TOP = Word(2**22 - 1), Word(2**21)
_ONE = np.float64(1.0).view(Word)


def checked_seed(seed: object) -> int:
    """The seed as an int, or a fresh one for `None`.

    >>> checked_seed(np.int64(7))
    7
    """
    if seed is None:
        return secrets.randbits(52)  # still exact where a table stores it as a float
    if isinstance(seed, bool) or not isinstance(seed, Integral):
        raise TypeError(f"seed must be a whole number or None, but is {seed!r}.")
    if int(seed) < 0:
        raise ValueError(f"seed must not be negative, but is {seed}.")
    return int(seed)


def stream_key(seed: int, *labels: str | int) -> Word:
    """The key of the independent stream that the labels name.

    >>> bool(stream_key(1, "signals") == stream_key(1, "signals") != stream_key(1, "shocks"))
    True
    """
    text = repr((seed, *labels)).encode()
    return Word(int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little"))


def generator(seed: int, *labels: str | int) -> np.random.Generator:
    """A NumPy generator for the stream that the labels name.

    >>> generator(1, "shocks").random() == generator(1, "shocks").random()
    True
    """
    return np.random.default_rng(int(stream_key(seed, *labels)))


@kernel(inline=True)
def philox(key: Word, first: Word, second: Word) -> tuple[Word, Word]:
    """128 random bits. Each 64-bit word holds two of Philox's, the earlier in its low half.

    >>> hex(philox(Word(0), Word(0), Word(0))[0])
    '0xe169c58d6627e8d5'
    """
    k0, k1 = key & _LOW, key >> _HALF
    a, b, c, d = first, first >> _HALF, second, second >> _HALF
    for _ in range(10):
        p, q = _MULTIPLIERS[0] * (a & _LOW), _MULTIPLIERS[1] * (c & _LOW)
        a, b, c, d = (q >> _HALF) ^ b ^ k0, q, (p >> _HALF) ^ d ^ k1, p
        k0, k1 = k0 + _KEY_STEPS[0], k1 + _KEY_STEPS[1]
    return (a & _LOW) | (b << _HALF), (c & _LOW) | (d << _HALF)


@kernel(inline=True)
def _unit(word: Word) -> float:
    return from_bits((word >> _SPARE_BITS) | _ONE) - (1 - 2.0**-53)


@kernel(inline=True)
def uniform_pair(key: Word, first: Word, second: Word) -> tuple[float, float]:
    """Two independent uniform draws, strictly between 0 and 1.

    >>> 0 < uniform_pair(stream_key(1), Word(0), Word(0))[0] < 1
    True
    """
    x, y = philox(key, first, second)
    return _unit(x), _unit(y)


@kernel(inline=True)
def squared_radius(word: Word) -> float:
    """The first half of the Box–Muller transform, from a word's top 42 bits: up to 7.7².

    >>> round(math.sqrt(squared_radius(Word(0))), 1)
    7.7
    """
    return -2 * log(_unit(word & ~_ANGLE | _ANGLE_TOP))


@kernel(inline=True)
def turned(square: float, word: Word) -> tuple[float, float]:
    """The second half: two independent standard normal draws, given the word's other 22 bits.

    >>> round(math.hypot(*turned(4.0, Word(12345))), 6)
    2.0
    """
    # The angle covers a quarter of the circle; two bits reflect it onto the other three.
    cosine, sine = cos_sin((_unit(word >> Word(2) << Word(44)) - (0.5 - 2.0**-21)) * (math.pi / 2))
    radius, swap = math.sqrt(square), word & Word(2) != 0
    radius = from_bits(bits(radius) | word << Word(63))
    return radius * pick(swap, sine, cosine), radius * pick(swap, cosine, sine)


@kernel(inline=True)
def normal_pair(key: Word, first: Word, second: Word) -> tuple[float, float]:
    """Two independent standard normal draws.

    >>> first, second = normal_pair(stream_key(1), Word(0), Word(0))
    """
    word = philox(key, first, second)[0]
    return turned(squared_radius(word), word)
