"""What a user may ask `calibrate` for: names, classes, processes, functions, and sums of them."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from beliefsim.simulator.checks import brief, choices

from ..gaussian import built_in
from ..gaussian.arma import ARMA
from ..gaussian.process import Constant, GaussianProcess, Scaled, Sum
from . import terms
from .own import Maker, Ranges, own_term
from .rows import Rows
from .terms import Term

Part = str | GaussianProcess | Maker
Wanted = Part | Sequence[Part]
#: Given the rows, and whether it is a model's only term, the variants of a term to choose among.
Variants = Callable[[Rows, bool], list[Term]]

#: Not a process, but a straight line whose slope is fitted and then known.
TREND = "trend"

_ORDERS = [(1, 0), (2, 0), (0, 1), (1, 1), (2, 1), (1, 2), (2, 2)]
_ARMA = re.compile(r"ar\(?(\d)\)?|ma\(?(\d)\)?|arma\((\d),(\d)\)")

_BUILT_IN: dict[str, tuple[type[GaussianProcess], Variants]] = {
    "brownian": (built_in.BrownianMotion, terms.brownian),
    "ou": (built_in.OrnsteinUhlenbeck, terms.reverting),
    "matern32": (built_in.Matern, partial(terms.matern, [1.5])),
    "matern52": (built_in.Matern, partial(terms.matern, [2.5])),
    "linear": (built_in.LinearTrend, terms.linear),
    "constant": (Constant, terms.constant),
    "matern": (built_in.Matern, partial(terms.matern, [0.5, 1.5, 2.5])),
    "squared-exponential": (built_in.SquaredExponential, terms.squared_exponential),
    "periodic": (built_in.Periodic, terms.periodic),
    "fractional": (built_in.FractionalBrownianMotion, terms.fractional),
    "arma": (ARMA, partial(terms.arma, _ORDERS, None)),
}
PROCESS_NAMES = {name: kind for name, (kind, _) in _BUILT_IN.items()}
_CLASS_NAMES: dict[object, str] = {kind: name for name, kind in PROCESS_NAMES.items()}


def parts(wanted: object) -> list[Part]:
    """The terms of a model, with the built-in ones by their names."""
    if isinstance(wanted, str):
        return [_known(word) for word in wanted.split("+")]
    if isinstance(wanted, Sum):
        return parts(wanted.terms)
    if isinstance(wanted, Scaled):
        return parts(wanted.process)
    if isinstance(wanted, list | tuple) and wanted:
        return [part for each in wanted for part in parts(each)]
    if type(wanted) is built_in.Matern:
        return [{1.5: "matern32", 2.5: "matern52"}.get(wanted.nu, wanted)]
    if type(wanted) is ARMA:
        return [wanted]
    if isinstance(wanted, GaussianProcess):
        return [_CLASS_NAMES.get(type(wanted), wanted)]
    if wanted is Sum:
        raise TypeError("Say what the sum is of, as in calibrate('brownian + ou', series).")
    if isinstance(wanted, type) and wanted in _CLASS_NAMES:
        return [_CLASS_NAMES[wanted]]
    is_other_class = isinstance(wanted, type) and GaussianProcess not in wanted.__mro__[1:]
    if is_other_class or not callable(wanted):
        raise TypeError(
            f"calibrate fits the built-in processes, their sums, and subclasses of "
            f"GaussianProcess, not {brief(wanted)}. The names are: {', '.join(PROCESS_NAMES)}."
        )
    return [wanted]


def label(wanted: Wanted) -> str:
    """A model's name in a table."""
    return " + ".join(map(_label, parts(wanted)))


def _label(part: Part) -> str:
    if type(part) is ARMA:
        return f"arma({len(part.ar)},{len(part.ma)})"
    return part if isinstance(part, str) else getattr(part, "__name__", type(part).__name__)


def variants(wanted: Wanted, rows: Rows, bounds: Ranges | None) -> tuple[list[list[Term]], bool]:
    """For each term of the model, its variants; and whether the model has a trend."""
    if bounds is not None:
        if isinstance(wanted, str | Sum) or not (
            isinstance(wanted, GaussianProcess) or callable(wanted)
        ):
            raise TypeError(
                "bounds name the arguments of one class or function. For a sum, give a function "
                "that makes it."
            )
        return [[own_term(wanted, rows, bounds)]], False
    listed = parts(wanted)
    random = [part for part in listed if part != TREND] or ["constant"]
    return [_variants(part, rows, len(random) == 1) for part in random], TREND in listed


def _variants(part: Part, rows: Rows, alone: bool) -> list[Term]:
    if isinstance(part, str) and (orders := _ARMA.fullmatch(part)):
        p, q = orders[1] or orders[3] or 0, orders[2] or orders[4] or 0
        return terms.arma([(int(p), int(q))], None, rows, alone)
    if type(part) is ARMA:
        return terms.arma([(len(part.ar), len(part.ma))], part.step, rows, alone)
    if isinstance(part, str):
        return _BUILT_IN[part][1](rows, alone)
    if type(part) is built_in.Matern:
        return terms.matern([part.nu], rows, alone)
    return [own_term(part, rows, None)]


def _known(word: str) -> str:
    """The name of a built-in term, from its own or its class's in any letter case."""
    known = {kind.__name__.lower(): name for name, kind in PROCESS_NAMES.items()}
    known |= {name.replace("-", ""): name for name in [*PROCESS_NAMES, TREND]}
    if name := known.get("".join(filter(str.isalnum, word.lower()))):
        return name
    word = word.strip()
    if _ARMA.fullmatch(name := word.lower().replace(" ", "")):
        return name
    raise ValueError(f"There is no process {word!r}. {choices(word, [*PROCESS_NAMES, TREND])}")
