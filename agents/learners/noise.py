"""Streams of normal draws, with one for each agent and wake-up.

One Philox call gives the bits for four wake-ups, and one transform the draws for two. A stream has
`NOISE_WIDTH` work columns, in which what these lanes' last wake-up left may still serve.
"""

from beliefsim.simulator.engine import COLUMN, ID, WAKEUPS
from beliefsim.simulator.kernels import (
    Pointer,
    Word,
    bits,
    from_bits,
    kernel,
    philox,
    pick,
    squared_radius,
    turned,
    whole,
)

from ..beliefs.columns import NOISE_WIDTH

# Two draws, the random bits for four, and whose wake-up they were left for.
_EVEN, _ODD, _EARLY_BITS, _LATE_BITS, _AGENT, _NUMBER = range(0, NOISE_WIDTH * COLUMN, COLUMN)


@kernel(inline=True)
def draw_noise(cells: Pointer, stream: Pointer, size: int, key: Word) -> None:
    """Make the draws that `noise_of` reads. Short loops let the processor overlap their rounds."""
    # Three tests over all lanes, done on bits, which vectorise best.
    others_left_it, all_have_draws, all_have_bits = Word(0), Word(1), Word(1)
    for i in range(size):
        agent, number = cells[ID + i], cells[WAKEUPS + i]
        others_left_it |= bits(stream[_AGENT + i]) ^ bits(agent)
        others_left_it |= bits(stream[_NUMBER + i]) ^ bits(number)
        all_have_draws &= whole(number)  # the number is odd
        all_have_bits &= whole(number) | whole(number) >> Word(1)  # it is no multiple of 4
        stream[_AGENT + i], stream[_NUMBER + i] = agent, number + 1
    if others_left_it or not all_have_bits:
        for i in range(size):
            x, y = philox(key, whole(cells[ID + i]), whole(cells[WAKEUPS + i]) >> Word(2))
            stream[_EARLY_BITS + i], stream[_LATE_BITS + i] = from_bits(x), from_bits(y)
    if others_left_it or not all_have_draws:
        for i in range(size):
            later = whole(cells[WAKEUPS + i]) & Word(2) != 0
            word = pick(later, stream[_LATE_BITS + i], stream[_EARLY_BITS + i])
            stream[_EVEN + i], stream[_ODD + i] = squared_radius(bits(word)), word
        for i in range(size):
            stream[_EVEN + i], stream[_ODD + i] = turned(stream[_EVEN + i], bits(stream[_ODD + i]))


@kernel(inline=True)
def noise_of(cells: Pointer, stream: Pointer, i: int) -> float:
    """One lane's draw for the wake-up under way."""
    return pick(whole(cells[WAKEUPS + i]) & Word(1) != 0, stream[_ODD + i], stream[_EVEN + i])


@kernel
def draw_normals(cells: Pointer, stream: Pointer, size: int, key: float, draws: Pointer) -> None:
    """Both steps, into a column. The key's bits come as those of a float, as constants hold it."""
    draw_noise(cells, stream, size, bits(key))
    for i in range(size):
        draws[i] = noise_of(cells, stream, i)
