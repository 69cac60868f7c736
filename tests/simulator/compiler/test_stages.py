"""The compiler by itself: stages run on a small block, against the same methods in plain Python."""

import itertools
import math
import threading
import traceback
from functools import cache

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from beliefsim.simulator.compiler import (
    Call,
    CompileError,
    Reading,
    Reporting,
    Result,
    Settable,
    Slot,
)
from beliefsim.simulator.compiler.stages import compile_call
from beliefsim.simulator.kernels import break_loops, call, kernel, pointer

WIDTH = 8  # lanes in a column
REPORTING = Reporting(agent_id=0, busy=0, refused=WIDTH)


def column(k, **details):
    return Slot(k * WIDTH, **details)


@kernel
def _run(stage, cells, work, size):
    call(stage, pointer(cells), pointer(work), size, pointer(0))


class Block:
    def __init__(self, cls, known, method_call=None, method="step"):
        self.stage = compile_call(Reading(cls, method, known), method_call or Call(), REPORTING)
        self.cells, self.work = np.zeros((2, 16, WIDTH))
        self.cells[0] = 100 + np.arange(WIDTH)

    def run(self, size=WIDTH):
        self.work[0] = 0
        _run(self.stage, self.cells.ctypes.data, self.work.ctypes.data, size)

    def blamed(self):
        (busy,) = self.work[0][self.work[0] != 0]
        return busy - 1


def helper(x, *, scale=2, then=math.sqrt):
    return then(x) * scale


FLOATS = [0.0, 1.0, -1.0, 0.15, 2.5, -3.5, 1000.0, 1e19, math.inf, -math.inf, math.nan]
INTEGERS = [0, 1, -1, 2, -7, 25, 64, 171, 2**40, -(2**53), 2**53]
ONE_ARGUMENT = "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf exp exp2 expm1 floor gamma"
ONE_ARGUMENT += " lgamma log log10 log1p log2 sin sinh sqrt tan tanh trunc"
# Each group is one method. Only in one with a loop does a check raise at once.
GROUPS = {
    "math": (float, [f"math.{name}(a)" for name in ONE_ARGUMENT.split()]),
    "floats": (
        float,
        """int(a); round(a); round(a, 1); round(a, -2); abs(a); -a; bool(a); a ** b; a // b; a % b
        divmod(a, b)[1]; min(a, b); max(a, b, 0); max((a, b)); math.log(a, b); math.pow(a, b)
        math.fmod(a, b); math.hypot(a, b, 1); math.modf(a)[0]; math.isclose(a, b, abs_tol=1)
        helper(a); helper(a, scale=b); min(a, float('inf'))""",
    ),
    "integers": (
        int,
        """a // b; a % b; divmod(a, b)[0]; a * b % 11; (a * 1000 + b * 1000) % 11; ~(a > b); -a
        (a * 1000 - b * 1000) % 11; a ** 3 % 11; (a << b % 99 - 2) % 11; a >> b; (a > 0) + (b > 0)
        pow(2, a % 99 - 9); 3 ** (a % 99) % 11; (10**20 + a) % 11; round(a, -1); math.floor(a)
        math.gcd(a, b, 12); math.lcm(a, b) % 11; math.isqrt(a); math.ldexp(1.5, a); (1, 2)[a]""",
    ),
    "loops": (
        int,
        """a // b; math.sqrt(a); int(a / 3 * math.inf); len(range(0, 9, a)); len(range(a % 5 / 2))
        math.factorial(min(a, 200)) * 1.0; math.comb(a % 70, b); math.perm(a % 30, b)
        math.prod((a, b, 3)) % 11; math.dist((a, 1), (b, 2))""",
    ),
}
#: Where Python has an answer that machine code cannot reach, it must raise OverflowError.
MAY_OVERFLOW = ("% 11", "int(", "round(", "ceil", "floor", "trunc", "a % b", "divmod")


@cache
def group(name):
    kind, listed = GROUPS[name]
    if isinstance(listed, str):
        listed = [part.strip() for line in listed.splitlines() for part in line.split(";")]
    lines = [f"    if case == {k}: return float({text})" for k, text in enumerate(listed)]
    names = {"math": math, "helper": helper}
    exec("\n".join(["def step(self, case, a, b):", *lines, "    return 0.0"]), names)
    # The result goes to a field, where it may be NaN.
    names["inner"] = names.pop("step")
    exec("def step(self, case, a, b): self.out = inner(self, case, a, b)", names)
    arguments = column(1, kind=int), column(2, kind=kind), column(3, kind=kind)
    cls = type("Table", (), {"step": names["step"]})
    return listed, names["inner"], Block(cls, {"out": column(4, writable=True)}, Call(arguments))


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (ArithmeticError, ValueError, TypeError, IndexError) as error:
        return type(error)


def disagreements(name, a, b):
    listed, plain, block = group(name)
    for case, text in enumerate(listed):
        block.cells[1:4, 0] = case, a, b
        expected = outcome(plain, None, case, a, b)
        found = outcome(block.run, 1) or block.cells[4, 0]
        if isinstance(found, type):
            agrees = found is expected or (
                text == "a ** b" and expected in (TypeError, OverflowError)
            )
            agrees |= found is OverflowError and any(part in text for part in MAY_OVERFLOW)
        elif isinstance(expected, type):
            agrees = (
                expected is ZeroDivisionError and isinstance(a, float) and not np.isfinite(found)
            )
            agrees |= text == "len(range(a % 5 / 2))" and found == a % 5 / 2
        else:
            agrees = np.isclose(found, expected, rtol=1e-12, atol=0, equal_nan=True)
        if not agrees:
            yield f"{text} at {a}, {b}: {found}, not {expected}"


@pytest.mark.filterwarnings("ignore:Bitwise inversion")
@pytest.mark.parametrize("name", GROUPS)
def test_compiled_code_gives_pythons_answer_or_an_error(name):
    values = FLOATS if GROUPS[name][0] is float else INTEGERS
    pairs = itertools.product(values, [0.0] if name == "math" else values)
    assert [line for a, b in pairs for line in disagreements(name, a, b)] == []


@pytest.mark.filterwarnings("ignore:Bitwise inversion")
@settings(phases=[Phase.generate])
@given(st.integers(-(10**5), 10**5), st.integers(-99, 99), st.floats(-50, 50))
def test_and_so_it_does_on_ordinary_numbers(a, b, x):
    assert [*disagreements("integers", a, b), *disagreements("floats", a / 100, x)] == []


def test_an_error_raised_after_the_loop_names_the_first_agent_and_its_line():
    class Sharing:
        def step(self):
            self.count += 1
            self.count = 2**60 // self.count

    block = Block(Sharing, {"count": column(1, kind=int, writable=True)})
    block.cells[1] = [999, 999, -1, 999, 0, -1, 999, 999]
    with pytest.raises(ZeroDivisionError) as caught:
        block.run()
    assert block.blamed() == 102
    assert "2**60 //" in traceback.extract_tb(caught.value.__traceback__)[-1].line
    block.cells[1] = [999, 0, *[999] * 6]
    with pytest.raises(OverflowError, match="count is an int field"):
        block.run()
    assert block.blamed() == 101


def test_a_variable_that_was_not_assigned_is_an_error():
    class Forgetful:
        def step(self):
            if self.x > 0:
                first = 1.0
            for k in range(int(self.x) - 1):
                last = k
            self.x = first + last

    block = Block(Forgetful, {"x": column(1, writable=True)})
    for x, name in (0, "first"), (1, "last"):
        block.cells[1] = x
        with pytest.raises(UnboundLocalError, match=name):
            block.run()
    block.cells[1] = 5
    block.run()
    assert list(block.cells[1]) == [4] * WIDTH


def test_an_endless_loop_can_be_broken():
    class Stuck:
        def step(self):
            while self.x >= 0:
                self.x = 1.0

    block = Block(Stuck, {"x": column(1, writable=True)})
    block.run(0)
    threading.Timer(0.05, break_loops, [True]).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            block.run()
    finally:
        break_loops(False)


def test_a_call_takes_several_arguments_and_checks_each_result():
    class Updating:
        def update(self, signal, index, shift):
            return signal + shift, (1, 0, -4, 2)[index]

    results = Result(column(3), "a mean"), Result(column(2, work=True), "a variance", 0, 1)
    method_call = Call((column(1), column(2, kind=int), 10), results, guard=column(4))
    block = Block(Updating, {}, method_call, "update")
    block.cells[1], block.cells[4, 1:], block.work[2, 0] = np.arange(WIDTH), 1, -1
    block.run()
    assert list(block.cells[3]) == [0, *range(11, 18)]
    assert list(block.work[2]) == [-1, *[1] * 7]
    for index, refused in (2, -4), (3, 2):
        block.cells[2, 5] = index
        with pytest.raises(ValueError, match="a variance"):
            block.run()
        assert (block.blamed(), block.work[1, 5]) == (105, refused)
    with pytest.raises(CompileError, match="update must return a number"):
        Block(Updating, {}, method_call._replace(results=results[:1]), "update")


VECTORS = {
    "mean": column(1, shape=(2,), stride=WIDTH),
    "covariance": column(3, shape=(2, 3), stride=WIDTH),
    "x": column(9, writable=True),
}


def test_each_agent_has_its_own_vectors_and_matrices():
    class Vectors:
        def step(self, state, i):
            total = len(self.mean) + self.covariance.shape[1] * self.covariance[i, -1]
            for item in state:
                total += item
            self.x = total + self.mean[-1] * state[i] + self.covariance[1][0]

    state = column(2, work=True, shape=(3,), stride=2 * WIDTH)
    block = Block(Vectors, VECTORS, Call((state, column(10, kind=int))))
    block.cells[1:9], block.work[2:10] = np.random.default_rng(1).normal(size=(2, 8, WIDTH))
    block.cells[10] = [0, 1, -1, -2] * 2
    block.run()
    for lane in range(WIDTH):
        agent, cells = Vectors(), block.cells[:, lane]
        agent.mean, agent.covariance = cells[1:3], cells[3:9].reshape(2, 3)
        agent.step(block.work[2:8:2, lane], int(cells[10]))
        assert cells[9] == pytest.approx(agent.x)
    for outside in 2, -3:
        block.cells[10, 3] = outside
        with pytest.raises(IndexError):
            block.run()
        assert block.blamed() == 103


def test_an_assignment_can_call_a_setter():
    @kernel
    def write(cells, value):
        cells[WIDTH] = value

    def set_level(self, value):
        write(self._cells_address, 2 * value)

    class Setting:
        @property
        def half(self):
            return self.level / 2

        @half.setter
        def half(self, value):
            self.level = 2 * value

        def step(self):
            self.level = 3
            self.half += 1

    block = Block(Setting, {"level": Settable(column(1), set_level)})
    block.run()
    assert list(block.cells[1]) == [16] * WIDTH


def tries(self):
    try:
        self.x = 1 / self.x
    except ZeroDivisionError:
        self.x = 0


def enters(self):
    with self.x:
        pass


def adds_in_place(self):
    mean = self.mean
    mean += 1


def divides_a_row_in_place(self):
    row = self.covariance[0]
    row /= 2


def sums_exactly(self):
    self.x = math.fsum(self.mean)


def has_an_array_by_default(self, table=np.zeros(3)):  # noqa: B008
    self.x = table[1]


def recurses(self):
    self.step()


def takes_the_root_of_a_vector(self):
    self.x = math.sqrt(self.mean)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (tries, "`try`.*\n.*\n +except ZeroDivisionError"),
        (enters, "`with`.*\n.*\n +with self.x"),
        (adds_in_place, "read-only array.*\n.*\n +mean \\+= 1"),
        (divides_a_row_in_place, "read-only array"),
        (sums_exactly, "math.fsum, one of the few"),
        (has_an_array_by_default, "the default of table is an array"),
        (recurses, "calls itself"),
        (takes_the_root_of_a_vector, "where a number is needed"),
    ],
)
def test_what_machine_code_cannot_honour_is_refused(step, reason):
    with pytest.raises(CompileError, match=reason):
        Block(type("Odd", (), {"step": step}), VECTORS)


SOURCE = """
import types
LIMIT = 1
settings = types.ModuleType("settings")
settings.FEE = 2.0
def helper(x, scale=1.0, *, shift=0.0): return x * scale + shift + LIMIT
class Base:
    TAX, BANDS = 0.1, (1, 2)
    def income(self): return self.TAX + self.BANDS[0]
    def bonus(self): return 1.0
class Child(Base):
    def income(self): return super().income() + settings.FEE
    def step(self): self.x = helper(self.income()) + self.bonus() + abs(self.x)
"""


@pytest.mark.parametrize(
    "change",
    [
        "LIMIT = 1.0",
        "settings.FEE = 3.0",
        "settings = types.ModuleType('other'); settings.FEE = 3.0",
        "Base.TAX = 0.2",
        "Child.TAX = 0.2",
        "Base.BANDS = (2, 2)",
        "Base.income = lambda self: 0.0",
        "Base.bonus = lambda self: 2.0",
        "Child.bonus = lambda self: 2.0",
        "Child.step = lambda self: None",
        "helper = lambda x: x",
        "abs = lambda x: x",
        "helper.__defaults__ = (2.0,)",
        "helper.__kwdefaults__['shift'] = 2.0",
        "helper.__code__ = (lambda x, scale, *, shift: x).__code__",
    ],
)
def test_a_reading_notices_any_change_to_what_it_holds(change):
    names = {}
    exec(SOURCE, names)
    before = Reading(names["Child"], "step", VECTORS)
    exec("settings.FEE = float('2'); Base.OTHER = 1", names)
    assert not any(constant.changed() for constant in before.constants)
    exec(change, names)
    assert any(constant.changed() for constant in before.constants)
    after = Reading(names["Child"], "step", VECTORS)
    values = [[parameter.value for parameter in each.parameters] for each in (before, after)]
    assert after.key != before.key or values[0] != values[1]


def test_a_script_beside_the_packages_files_is_not_built_in():
    names = {"__name__": "__main__"}
    exec(compile(SOURCE, Reading.__init__.__code__.co_filename, "exec"), names)
    reading = Reading(names["Child"], "step", VECTORS)
    assert "LIMIT" in [constant.label for constant in reading.constants]
