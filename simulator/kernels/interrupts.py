"""A way to end an endless loop in a user's compiled method, where Python sees no Ctrl-C."""

import ctypes

#: Read at each turn of such a loop.
BREAK_FLAG = ctypes.c_int8(0)


def break_loops(on: bool) -> None:
    """While on, loops in users' compiled methods raise `KeyboardInterrupt`, on every thread.

    >>> break_loops(True)
    >>> break_loops(False)
    """
    BREAK_FLAG.value = on
