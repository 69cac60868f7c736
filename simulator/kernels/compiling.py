"""Makes machine code in two steps, as a C compiler does with link-time optimisation.

Numba alone optimises each function and makes machine code of it, and does both again in each of
its callers. Here numba only turns a function into a `Piece` of LLVM's code. What Python or the
engine calls is then linked with all its pieces, and optimised once.
"""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any

from llvmlite import binding as llvm
from numba import types
from numba.core import caching, cgutils, compiler, errors, sigutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import lookup_environment
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.runtime import rtsys

from .cache import read, write
from .collector import collector_paused
from .loading import MachineCode
from .lowering import STAGE

# How numba's symbols begin: for an environment, its own functions, and an address in this process.
_ENVIRONMENT, _NUMBAS, _ADDRESS = "_ZN08NumbaEnv", "_ZN5numba", "numba.dynamic.globals"
_NOTICE = "beliefsim is compiling for this computer. It keeps the result, so later runs start fast."
_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


class Piece(JITCodeLibrary):
    """A function and those that it calls, in LLVM's code.

    Numba's own functions become pieces too, and other users of numba may come to share them. So
    one that needs its environment of Python objects is finished in numba's usual way.
    """

    is_finished = False

    def add_ir_module(self, module: Any) -> None:
        text = cgutils.normalize_ir_text(str(module))
        self.is_finished |= text.count(_ENVIRONMENT) > 1  # the first only declares it
        parsed = llvm.parse_assembly(text)
        parsed.verify()
        self.add_llvm_module(parsed)

    def _optimize_functions(self, module: Any) -> None:
        """Simplify it once, since it may be copied into many callers. More loops then vectorise."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not (function.is_declaration or self.is_finished):
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        if self.is_finished:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self.is_finished:
            super()._finalize_final_module()
        else:
            self._finalize_dynamic_globals()
            self._finalized = True

    @property
    def codegen(self) -> Any:
        # Numba writes each function's environment into its machine code, and there is none yet.
        return self._codegen if self.is_finished else SimpleNamespace(set_env=lambda *_: None)

    def serialize_using_object_code(self) -> tuple[str, str, Any]:
        if self.is_finished:
            return super().serialize_using_object_code()
        module = self._get_module_for_linking().clone()
        for function in module.functions:
            # Numba numbers these as it goes, so in another process a name may mean another.
            if function.name.startswith(_NUMBAS):
                function.linkage = "internal"
        return self.name, "bitcode", module.as_bitcode()

    def _set_compiled_object(self, content: bytes) -> None:
        self.is_finished = True
        super()._set_compiled_object(content)


class Callee(CPUDispatcher):
    """A function as machine code calls it. Its pieces are kept on disk if it has a `key`."""

    def __init__(self, function: Callable[..., Any], key: str | None, **options: Any) -> None:
        pipeline = options.pop("pipeline_class", compiler.Compiler)
        super().__init__(function, targetoptions=_OPTIONS | options, pipeline_class=pipeline)
        if key is not None:
            self._cache = _KeptPieces(f"piece of {key}")

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # Numba would compile it again for each whole number that is written in a call.
        general = [_general(kind) for kind in args], {name: _general(kws[name]) for name in kws}
        try:
            return super().get_call_template(*general)
        except errors.TypingError:  # such a number may pick an item of a tuple, and so its type
            return super().get_call_template(args, kws)

    def compile(self, signature: Any) -> Any:
        with _in_pieces():
            return super().compile(signature)


def _general(kind: Any) -> Any:
    is_number = isinstance(kind, types.IntegerLiteral | types.BooleanLiteral)
    return kind.literal_type if is_number else kind


class _KeptPieces(caching.NullCache):
    def __init__(self, key: str) -> None:
        self._key = key

    def load_overload(self, signature: Any, context: Any) -> Any:
        parts = read(self._key, sigutils.normalize_signature(signature)[0])
        if parts is None:
            _explain_the_wait()
            return None
        return compiler.CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not (compiled.library.has_dynamic_globals or compiled.lifted):
            parts = compiled._replace(type_annotation="")._reduce()
            write(self._key, sigutils.normalize_signature(signature)[0], parts)


@cache
def _explain_the_wait() -> None:
    if sys.stderr is not None and sys.stderr.isatty() and not multiprocessing.parent_process():
        from tqdm import tqdm

        # This goes above any progress bar. Making tqdm's lock would fix how workers are started.
        tqdm.write(_NOTICE, file=sys.stderr, nolock=True)


@contextmanager
def _in_pieces() -> Iterator[None]:
    with global_compiler_lock, collector_paused():
        codegen = cpu_target.target_context.codegen()
        usual, codegen._library_class = codegen._library_class, Piece
        try:
            yield
        finally:
            codegen._library_class = usual


def stage_code(stage: Callee) -> MachineCode:
    """Machine code that the primitive `call` can call."""
    with _in_pieces():
        compiled, whole = _begin(stage, STAGE)
        return _linked(whole, compiled.fndesc.llvm_func_name)


def entry_code(function: Callee, arguments: tuple[Any, ...]) -> MachineCode:
    """Machine code that Python can call with arguments of these types."""
    with _in_pieces():
        compiled, whole = _begin(function, arguments)
        described, environment = compiled.fndesc, compiled.environment
        context = cpu_target.target_context.subtarget(
            enable_nrt=True, fndesc=described, environment=environment
        )
        with context.push_code_library(whole):
            context.create_cpython_wrapper(whole, described, environment, None, release_gil=True)
        return _linked(whole, described.llvm_cpython_wrapper_name)


def _begin(function: Callee, signature: Any) -> tuple[Any, Piece]:
    """What numba makes of a function, and a piece that starts as a copy of that."""
    context = cpu_target.target_context
    context.refresh()
    function.compile(signature)
    compiled: Any = function.overloads[tuple(sigutils.normalize_signature(signature)[0])]
    whole = Piece(context.codegen(), compiled.library.name)
    whole._final_module = compiled.library._get_module_for_linking().clone()
    whole._final_module.get_function(compiled.fndesc.llvm_func_name).linkage = "external"
    return compiled, whole


def _linked(whole: Piece, symbol: str) -> MachineCode:
    """Optimise a piece, of which only one function is called from outside."""
    module = whole._final_module
    for library in dict.fromkeys([*whole._linking_libraries, rtsys.library]):
        module.link_in(library._get_module_for_linking(), preserve=True)
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = "external" if function.name == symbol else "internal"
    for variable in module.global_variables:
        if variable.name.startswith(_ENVIRONMENT):
            variable.linkage = "linkonce_any"  # dropped unless it is used
    JITCodeLibrary._optimize_final_module(whole)
    module.verify()

    symbols = [*module.functions, *module.global_variables]
    needs = [s.name for s in symbols if s.is_declaration and not s.name.startswith("llvm.")]
    environments = [s.name for s in symbols if s.name.startswith(_ENVIRONMENT)]
    return MachineCode(
        whole._codegen._tm.emit_object(module),
        symbol,
        needs,
        {name: list(lookup_environment(name).consts) for name in environments},
        is_portable=not any(s.name.startswith(_ADDRESS) for s in symbols),
    )
