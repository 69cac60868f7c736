"""What a function's bytecode uses from outside. A class from a notebook needs no source file."""

import dis
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_WRITES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_SUBSCR", "STORE_SLICE")
_DELETES = ("DELETE_FAST", "DELETE_ATTR", "DELETE_GLOBAL", "DELETE_DEREF", "DELETE_SUBSCR")
_FORBIDDEN = {
    **dict.fromkeys(("BUILD_LIST", "BUILD_SET", "BUILD_MAP", "BUILD_CONST_KEY_MAP"), "a container"),
    **dict.fromkeys(("BEFORE_WITH", "LOAD_SPECIAL"), "`with`"),
    "MAKE_FUNCTION": "an inner function or a comprehension",
    **dict.fromkeys(_WRITES, "writing outside its fields"),
    **dict.fromkeys(_DELETES, "`del`"),
    "PUSH_EXC_INFO": "`try`",
    "IMPORT_NAME": "an import",
    "YIELD_VALUE": "`yield`",
}


class Use(NamedTuple):
    """Something that a line uses: a `name` from outside, an `attribute`, or `name.attribute`."""

    line: int
    name: str = ""
    attribute: str = ""
    stores: bool = False
    forbidden: str = ""
    start: str = ""  # the class in `super(Class, self)`
    #: Whether the name is an exponent, or the length of a `for` loop.
    is_count: bool = False


@lru_cache(maxsize=1024)
def has_loop(code: CodeType) -> bool:
    return any("JUMP_BACKWARD" in step.opname for step in dis.get_instructions(code))


def uses_of(code: CodeType) -> list[Use]:
    """The uses in order, with what is forbidden first, since that is the better reason to give."""
    uses: list[Use] = []
    waiting = False  # whether the last use is a name to which the next attribute belongs
    steps = _steps(code)
    for k, (step, line) in enumerate(steps):
        in_super = waiting and uses[-1].name == "super"
        if step.opname in _ATTRIBUTE and waiting:
            uses[-1], waiting = uses[-1]._replace(attribute=step.argval), False
        elif in_super and step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and not uses[-1].start:
            uses[-1] = uses[-1]._replace(start=step.argval)
        elif in_super or step.opname == "EXTENDED_ARG":
            continue
        elif step.opname == "LOAD_GLOBAL" or (
            step.opname == "LOAD_DEREF" and step.argval in code.co_freevars
        ):
            following = [later for later, _ in steps[k + 1 : k + 4] if later.opname != "PRECALL"]
            uses.append(Use(line, step.argval, is_count=_takes_count(following)))
            waiting = True
        else:
            waiting = False
            if step.opname in (*_ATTRIBUTE, "STORE_ATTR"):
                uses.append(Use(line, attribute=step.argval, stores=step.opname == "STORE_ATTR"))
            elif step.opname in _FORBIDDEN:
                uses.append(Use(line, forbidden=_FORBIDDEN[step.opname]))
    return sorted(uses, key=lambda use: not use.forbidden)


def _takes_count(steps: list[dis.Instruction]) -> bool:
    names = [step.opname for step in steps[:2]]
    return names == ["CALL", "GET_ITER"] or (names[0] == "BINARY_OP" and "**" in steps[0].argrepr)


def _steps(code: CodeType) -> list[tuple[dis.Instruction, int]]:
    """Each instruction and its line. One that has none, as at an `except`, takes the next's."""
    steps, line = [], code.co_firstlineno
    for step in reversed(list(dis.get_instructions(code))):
        line = (step.positions and step.positions.lineno) or line
        steps.append((step, line))
    return steps[::-1]
