"""What a function names outside itself, and how to take that along when it is pickled."""

import dis
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from types import CodeType, FunctionType, ModuleType

_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code, and then that of its inner functions and comprehensions."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def global_names(code: CodeType) -> list[str]:
    """The globals that all of that code loads, in order, as often as it does."""
    # Every launch asks this of every kernel, and `dis.get_instructions` takes twenty times as long.
    names, high = [], 0
    for part in nested_code(code):
        for operation, low in zip(part.co_code[::2], part.co_code[1::2], strict=True):
            if operation == _LOAD_GLOBAL:
                names.append(part.co_names[(high | low) >> 1])
            high = (high | low) << 8 if operation == dis.EXTENDED_ARG else 0
    return names


def captured_by(function: FunctionType) -> dict[str, object]:
    """The variables in a function's closure."""
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            variables[name] = cell.cell_contents
    return variables


def pickle_by_value(module: ModuleType, until: ExitStack) -> None:
    """Have cloudpickle copy a module's functions, and not only name them, until a stack closes."""
    import cloudpickle

    if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
        cloudpickle.register_pickle_by_value(module)
        until.callback(cloudpickle.unregister_pickle_by_value, module)
