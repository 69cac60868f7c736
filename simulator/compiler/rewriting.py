"""A pass over numba's intermediate code, wherever numba would give Python another meaning.

Unlike bytecode, that code is the same in every version of Python.
"""

import operator
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from types import ModuleType
from typing import Any

from numba import types
from numba.core import analysis, ir, ir_utils
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.untyped_passes import IRProcessing

from .arithmetic import EXACT, checked_function, checked_operator
from .emitting import OPERATIONS, Code, Value, operation, refusal
from .lanes import Fault, LaneType
from .parameters import Parameter
from .reading import SHORT_LOOP

#: A global of each function. Only a user's loops are checked for Ctrl-C, which takes time.
IS_USERS = "is a user's"
_CHECKED = (
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.pow),
    *(operator.lshift, operator.rshift, operator.neg, operator.invert),
)


@cache
def _assignment(name: str) -> Callable[..., Any]:
    """The operation for `self.name = value`."""

    def assign(code: Code, value: Value) -> None:
        lane = code.lane.kind
        if name in lane.setters:
            code.apply(lane.setters[name], code.lane, value)
            return
        slot = lane.slots[name]
        allowed = {float: types.Integer | types.Float, int: types.Integer, bool: types.Boolean}
        if not isinstance(value.kind, allowed[slot.kind] | types.Boolean):
            # Plain Python would keep the value as it is, and the two would silently part ways.
            raise refusal(f"it assigns a {value.kind} to a field annotated {slot.kind.__name__}")
        if slot.kind is int:
            whole = value.to(types.int64)
            message = f"{name} is an int field, which compiled code keeps only up to 2**53"
            code.fail_if((whole > EXACT) | (whole < -EXACT), OverflowError, message)
        code.store(slot, value)

    return operation(assign)


@cache
def _assigned_check(name: str) -> Callable[..., Any]:
    def check(code: Code, assigned: Value) -> None:
        message = f"cannot access local variable {name!r} where it is not associated with a value"
        code.raise_if(~assigned, Fault(UnboundLocalError, message, code.place))

    return operation(check)


@cache
def _parameter(start: int, form: Any) -> Callable[..., Any]:
    """The operation that reads a parameter."""

    def read(code: Code, part: Any, places: Iterator[int]) -> Value:
        if isinstance(part, tuple):
            return code.pack(*(read(code, item, places) for item in part))
        return code.parameter(next(places), part)

    return operation(lambda code: read(code, form, count(start)), "parameter")


@operation
def _break_check(code: Code) -> None:
    asked = code.must_break()
    code.raise_if(asked, Fault(KeyboardInterrupt, "a compiled loop was interrupted", code.place))


def _is_operation(value: object) -> bool:
    return any(value is known for known in OPERATIONS)


class _Rewriter:
    """Rewrites one function, statement by statement, into `body`."""

    def __init__(self, function: Any, argument_types: tuple[Any, ...]) -> None:
        self.function, self.argument_types = function, argument_types
        self.entry = function.blocks[min(function.blocks)]
        self.body: list[Any] = []
        self.loc = self.entry.loc
        self.takes_lane = bool(argument_types) and isinstance(argument_types[0], LaneType)
        self.lane: list[Any] = []  # a variable that holds the agent, if there is one
        self.flags: dict[str, Any] = {}  # whether each doubtful variable has been assigned

    def run(self) -> None:
        blocks = self.function.blocks
        graph = analysis.compute_cfg_from_blocks(blocks)
        doubtful, breakable = self._maybe_unassigned(graph), self._long_loops(graph)
        for label, block in sorted(blocks.items()):
            self.body, self.loc = [], block.loc
            if block is self.entry:
                self.flags = {name: self._new(ir.Const(False, self.loc)) for name in doubtful}
            if label in breakable:
                self._new(self._call(_break_check))
            for statement in block.body:
                self.loc = statement.loc
                self._statement(statement)
            block.body = self.body
        self.function._definitions = ir_utils.build_definitions(blocks)

    def _maybe_unassigned(self, graph: Any) -> list[str]:
        """The variables that some path reads before it assigns them."""
        blocks = self.function.blocks
        found = analysis.compute_use_defs(blocks)
        # For each block, the variables that may be read from there on before they are assigned.
        needed = {label: set(found.usemap[label]) for label in blocks}
        waiting = list(blocks)
        while waiting:
            label = waiting.pop()
            for earlier, _ in graph.predecessors(label):
                more = needed[label] - found.defmap[earlier] - needed[earlier]
                if more:
                    needed[earlier] |= more
                    waiting.append(earlier)
        return sorted(name for name in needed[min(blocks)] if not name.startswith("$"))

    def _long_loops(self, graph: Any) -> list[int]:
        """The first blocks of a user's loops, but for short ones, which are best unrolled."""
        if not self.function.func_id.func.__globals__.get(IS_USERS):
            return []
        return [label for label in graph.loops() if not self._is_short(self.function.blocks[label])]

    def _is_short(self, header: Any) -> bool:
        """Whether a loop is over a `range` of small constants."""
        step = next(header.find_exprs("iternext"), None)
        iterator: Any = step and self._source(step.value)
        if getattr(iterator, "op", None) != "getiter":
            return False
        call = self._source(iterator.value)
        if getattr(call, "op", None) != "call":
            return False
        limits = [self._constant(argument) for argument in call.args]
        small = all(isinstance(limit, int) and abs(limit) <= SHORT_LOOP for limit in limits)
        return small and self._constant(call.func) is checked_function(range)

    def _statement(self, statement: Any) -> None:
        assigns = isinstance(statement, ir.Assign)
        read = statement.list_vars()
        if assigns:
            read.remove(statement.target)
        for variable in read:
            if variable.name in self.flags:
                check = _assigned_check(variable.unversioned_name)
                self._new(self._call(check, self.flags[variable.name]))

        if isinstance(statement, ir.SetAttr):
            self._new(self._call(_assignment(statement.attr), statement.target, statement.value))
            return
        if assigns:
            statement.value = self._expression(statement.value)
        self.body.append(statement)
        if assigns and statement.target.name in self.flags:
            flag = self.flags[statement.target.name]
            self.body.append(ir.Assign(ir.Const(True, self.loc), flag, self.loc))
        is_argument = assigns and isinstance(statement.value, ir.Arg)
        if self.takes_lane and is_argument and statement.value.index == 0:
            self.lane = [self._new(statement.target)]

    def _expression(self, value: Any) -> Any:
        if isinstance(parameter := self._known(value), Parameter):
            return self._call(_parameter(parameter.start, parameter.form))
        if isinstance(value, ir.Const) and type(value.value) is int and abs(value.value) >= 2**63:
            return ir.Const(float(value.value), value.loc)
        if isinstance(value, ir.Global) and _is_operation(value.value):
            # Numba lets nothing but its own `range` go by that name.
            return ir.Global(f"checked_{value.name}", value.value, value.loc)
        if not isinstance(value, ir.Expr):
            return value
        if value.op == "call" and _is_operation(self._constant(value.func)):
            text = self._constant(value.args[0]) if value.args else None
            if isinstance(text, str) and self._constant(value.func) is checked_function(float):
                return ir.Const(float(text), value.loc)  # such as float("inf")
            value.args = [*self.lane, *value.args]
        elif value.op == "unary" and value.fn in _CHECKED:
            return self._call(checked_operator(value.fn), *self.lane, value.value)
        elif value.op == "inplace_binop":
            return self._binary(value, value.immutable_fn, in_place=value.fn)
        elif value.op == "binop" and value.fn in _CHECKED:
            return self._binary(value, value.fn, in_place=None)
        return value

    def _binary(self, value: Any, function: Any, in_place: Any) -> Any:
        exponent = self._constant(value.rhs) if function is operator.pow else None
        small = type(exponent) is int and 0 <= exponent <= 3
        checked = checked_operator(function, in_place, exponent if small else None)
        return self._call(checked, *self.lane, value.lhs, value.rhs)

    def _source(self, variable: Any) -> Any:
        """The expression that gives the variable its value, if there is just one."""
        return ir_utils.guard(ir_utils.get_definition, self.function, variable)

    def _constant(self, variable: Any) -> object:
        """The variable's value if it is a literal, a global or a module's attribute, or `None`."""
        source = self._source(variable)
        return None if isinstance(source, ir.Arg) else self._known(source)

    def _known(self, source: Any) -> object:
        """The same for an expression, which may also be an argument that was left out."""
        if isinstance(source, ir.Arg):
            kind = self.argument_types[source.index]
            return kind.value if isinstance(kind, types.Omitted) else None
        if isinstance(source, ir.Const | ir.Global | ir.FreeVar):
            return source.value
        if isinstance(source, ir.Expr) and source.op == "getattr":
            holder = self._constant(source.value)
            return getattr(holder, source.attr, None) if isinstance(holder, ModuleType) else None
        return None

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        callee = self._new(ir.Global(function.__name__, function, self.loc))
        return ir.Expr.call(callee, list(arguments), (), self.loc)

    def _new(self, value: Any) -> Any:
        variable = self.entry.scope.redefine("$checked", self.loc)
        self.body.append(ir.Assign(value, variable, self.loc))
        return variable


@register_pass(mutates_CFG=False, analysis_only=False)
class PythonsMeaning(FunctionPass):
    _name = "beliefsim_pythons_meaning"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        _Rewriter(state.func_ir, state.args).run()
        # Some of the operations may be newer than this compilation.
        state.typingctx.refresh()
        state.targetctx.refresh()
        return True


class Pipeline(CompilerBase):
    """Numba's usual compiler, with that pass."""

    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(PythonsMeaning, IRProcessing)
        passes.finalize()
        return [passes]
