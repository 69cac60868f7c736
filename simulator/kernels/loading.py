"""Runs finished machine code, without the half second that numba's compiler takes to start."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding as llvm
from numba import _dynfunc  # type: ignore[attr-defined]
from numba.core import sigutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.runtime import _nrt_python  # type: ignore[attr-defined]

from . import cache
from .interrupts import BREAK_FLAG

#: The symbol of an array that machine code reads, and that each copy of it has for itself.
PARAMETERS = "beliefsim_parameters"
#: The symbol of `interrupts.BREAK_FLAG`.
BREAK = "beliefsim_break"

llvm.add_symbol(BREAK, ctypes.addressof(BREAK_FLAG))
for _name, _address in _nrt_python.c_helpers.items():  # numba's allocator
    llvm.add_symbol(_name if _name.startswith("_") else f"NRT_{_name}", _address)


class MachineCode(NamedTuple):
    """An object file that holds one function, with all the kernels that it calls."""

    content: bytes
    symbol: str
    #: The symbols that it takes from the process.
    needs: list[str]
    #: The Python objects that it uses, by the symbol of each of numba's "environments".
    environments: dict[str, list[Any]]
    #: False if it holds addresses that are good only in this process.
    is_portable: bool


class Address(int):
    """Where some machine code starts. It is unloaded when this object goes."""

    holds: list[object]


_lasting: list[Address] = []


def kept(key: str | None, arguments: Sequence[Any], make: Callable[[], MachineCode]) -> MachineCode:
    """The machine code that is on disk, or else what `make` gives. With no key it is not kept."""
    code = cache.read(key, arguments) if key else None
    if code is None:
        code = make()
        if key and code.is_portable:
            cache.write(key, arguments, code)
    return code


@global_compiler_lock
def load(code: MachineCode, parameters: np.ndarray | None = None) -> Address:
    """Put a copy of the code in memory. One with no parameters stays there."""
    if parameters is not None:
        llvm.add_symbol(PARAMETERS, parameters.ctypes.data)
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    empty = llvm.parse_assembly("")
    engine = llvm.create_mcjit_compiler(empty, machine)
    engine.remove_module(empty)  # or it would be compiled
    _find(code.needs)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.content))
    engine.finalize_object()

    address = Address(engine.get_function_address(code.symbol))
    address.holds = [engine, parameters]
    for symbol, constants in code.environments.items():
        environment = _dynfunc.Environment({})
        environment.consts[:] = constants
        ctypes.c_void_p.from_address(engine.get_global_value_address(symbol)).value = id(
            environment
        )
        address.holds.append(environment)
    if parameters is None:
        _lasting.append(address)
    return address


def _find(symbols: list[str]) -> None:
    """LLVM would end the process for a symbol that it cannot find."""
    if not all(map(llvm.address_of_symbol, symbols)):
        cpu_target.target_context.refresh()  # a few come with numba's compiler
    for symbol in symbols:
        if not llvm.address_of_symbol(symbol):
            raise TypeError(f"A kernel cannot call {symbol}.")


class Entry(CPUDispatcher):
    """A kernel as Python calls it: with the machine code for the types of its arguments."""

    def __init__(self, kernel: Any) -> None:
        super().__init__(kernel.py_func, targetoptions={"nopython": True})
        self._kernel = kernel
        self._functions: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._kernel, "native")

    @global_compiler_lock
    def compile(self, signature: Any) -> Callable[..., Any]:
        """The function for these types, which does not check them."""
        arguments = tuple(sigutils.normalize_signature(signature)[0])
        if arguments not in self._functions:
            address, name = load(self._kernel.machine_code(arguments)), self.py_func.__name__
            function = _dynfunc.make_function(
                _dynfunc, name, "", address, _dynfunc.Environment({}), None
            )
            codes = [kind._code for kind in arguments]
            self._insert(codes, function, False)  # type: ignore[attr-defined]
            self._functions[arguments] = function
        return self._functions[arguments]

    def _compilation_chain_init_hook(self) -> None:
        """Numba would search every installed package for plug-ins, as its compiler does anyway."""
