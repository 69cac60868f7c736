"""An agent class's fields: reading them off its annotations, and checking their values."""

import inspect
import math
import sys
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Annotated, Any, ClassVar, Final, Union, get_args, get_origin

import numpy as np

from .checks import (
    BELOW_ONE,
    NON_NEGATIVE,
    NUMBER,
    POSITIVE,
    UP_TO_INFINITY,
    WHOLE,
    Check,
    as_floats,
    brief,
)
from .links import Link

REQUIRED: Any = inspect.Parameter.empty
#: Marks a field that holds one value for the whole group, fixed when the group is added.
SETTING = "setting"

Positive = Annotated[float, POSITIVE]
NonNegative = Annotated[float, NON_NEGATIVE]
Limit = Annotated[float, UP_TO_INFINITY]
DiscountFactor = Annotated[float, BELOW_ONE]

_TRUTH = Check("true or false", lambda x: (x == 0) | (x == 1))
ANY_NUMBER = Check("a number", lambda x: True)
_OF_KIND: dict[object, tuple[Check, ...]] = {float: (), int: (WHOLE,), bool: (_TRUTH,)}


@dataclass(frozen=True)
class Field:
    """One annotated attribute. `kind` is float, int, bool, `np.ndarray`, `SETTING` or object.

    >>> Field("Reader", "cost", float, checks=(POSITIVE,)).accept(-1)
    Traceback (most recent call last):
    ValueError: Reader.cost must be positive and finite, but is -1.
    """

    owner: str
    name: str
    kind: Any
    default: Any = REQUIRED
    checks: tuple[Check, ...] = ()
    optional: bool = False

    def __str__(self) -> str:
        return f"{self.owner}.{self.name}"

    def is_numeric(self, value: Any) -> bool:
        """Whether a group made with this value has a number for each agent."""
        return self.kind in _OF_KIND and value is not None

    def accept(self, value: Any, ids: np.ndarray | None = None) -> Any:
        """The value as it is kept, after all the checks that can be made before it is used."""
        if isinstance(value, Link):
            if self.kind not in _OF_KIND:
                raise TypeError(f"{self} cannot be {value}, which needs a field annotated float.")
            return value
        if self.kind not in _OF_KIND or (value is None and self.optional) or is_random(value):
            return value
        if isinstance(value, float | int) or np.ndim(value) == 0:
            for check in self._checks():
                value = check.number(str(self), value)
            return self.kind(value)
        array = as_floats(str(self), value)
        if ids is None:  # it is to be kept, and not written to these agents at once
            array = array.copy()
        if array.ndim != 1:
            raise ValueError(f"{self} must be a flat array, but has shape {array.shape}.")
        if ids is None or len(ids) != len(array):
            return self._checked(array, range(len(array)), "")
        return self._checked(array, ids, "")

    def spread(self, value: Any, ids: np.ndarray, rng: Callable[[], np.random.Generator]) -> Any:
        """An accepted value as one number for all the agents with these ids, or an array."""
        if isinstance(value, Link):
            raise TypeError(f"{self} can be linked only in the template that is given to sim.add.")
        if is_random(value):
            hint = "\nUse a distribution without such values, such as scipy.stats.lognorm."
            try:
                draws = _draws(value, len(ids), rng())
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"{self} cannot be drawn from its distribution: {error}"
                ) from error
            return self._checked(np.asarray(draws, float).reshape(len(ids)), ids, hint)
        if isinstance(value, np.ndarray) and len(value) != len(ids):
            raise ValueError(
                f"{self} has {len(value):,} values, but there are {len(ids):,} agents. "
                "Give one for each agent, or a single number."
            )
        return value

    def _checks(self) -> tuple[Check, ...]:
        # A field may be NaN, for "not known yet", only if that is its default.
        unknown = isinstance(self.default, float) and math.isnan(self.default)
        return (*self.checks, *_OF_KIND[self.kind]) or (ANY_NUMBER if unknown else NUMBER,)

    def _checked(
        self, values: np.ndarray, ids: np.ndarray | Sequence[int], hint: str
    ) -> np.ndarray:
        for check in self._checks():
            at = check.first_breach(values)
            if at is not None:
                raise ValueError(
                    f"{self} must be {check.wording}, "
                    f"but agent {ids[at]:.0f} has {values[at]:.6g}.{hint}"
                )
        return values


def fields_of(cls: type) -> dict[str, Field]:
    """The public annotated attributes of a class and its bases, those of the bases first."""
    fields: dict[str, Field] = {}
    for base in reversed(cls.__mro__):
        for name, written in annotations_of(base).items():
            hint = _evaluated(written, base)
            if name.startswith("_") or ClassVar in (hint, get_origin(hint)):
                continue
            if name not in ("compiled", "measures"):
                fields[name] = _field(cls, name, hint, fields.get(name))
    return fields


def annotations_of(cls: type) -> dict[str, Any]:
    """A class's own annotations, even if they name something that is not defined yet."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(cls)


def shared_array(field: Field, value: Any) -> np.ndarray:
    """A read-only copy of an array that all agents of a group index."""
    floats = as_floats(str(field), value)
    if not 1 <= floats.ndim <= 3:
        raise TypeError(
            f"{field} must be an array of numbers with 1 to 3 axes, not {brief(value)}."
        )
    if not np.isnan(floats).any() and np.asarray(value).dtype.kind in "biu":
        array = np.array(value, np.int64, order="C")
    else:
        array = np.array(floats, order="C")
    array.flags.writeable = False
    return array


def described(value: Any) -> Any:
    """A field's value as JSON can hold it: itself if it is simple, and otherwise a short text."""
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if hasattr(value, "dist") and hasattr(value, "kwds"):  # its repr is only an address
        arguments = [*map(brief, value.args), *(f"{k}={brief(v)}" for k, v in value.kwds.items())]
        return f"{value.dist.name}({', '.join(arguments)})"
    if isinstance(value, np.ndarray):
        return brief(value.ravel()[:30].tolist())
    return brief(value, 500)


def _draws(distribution: Any, size: int, rng: np.random.Generator) -> np.ndarray:
    """One draw for each agent, from a SciPy distribution of the old style or the new."""
    if hasattr(distribution, "rvs"):
        return distribution.rvs(size=size, random_state=rng)
    # Given arrays as parameters, `sample(size)` would draw `size` times for each of their items.
    shape = np.shape(distribution.support()[0])
    if math.prod(shape) == 1:
        return distribution.sample(size, rng=rng)
    if shape != (size,):
        raise ValueError(f"its parameters have shape {shape}, but there are {size:,} agents.")
    return distribution.sample(rng=rng)


def _field(cls: type, name: str, hint: Any, inherited: Field | None) -> Field:
    optional = False
    marks: list[Any] = []
    while get_origin(hint) in (Annotated, Final, Union, types.UnionType):
        parts = get_args(hint)
        if get_origin(hint) in (Annotated, Final):
            hint, marks = parts[0], [*marks, *parts[1:]]
            continue
        kinds = [part for part in parts if part is not types.NoneType]
        optional = optional or len(kinds) < len(parts)
        # Beside a number, an array or a distribution is only another way to give it.
        numbers = [kind for kind in (float, int) if kind in map(_plain, kinds) and str not in kinds]
        hint = kinds[0] if len(kinds) == 1 else numbers[0] if numbers else object
    kind = _plain(hint)
    if SETTING in marks or (inherited and inherited.kind == SETTING):
        kind = SETTING
    elif kind not in (float, int, bool, np.ndarray):
        kind = object
    # Restating `cost: float = 1` to give a default must not lift the inherited check.
    checks = tuple(m for m in marks if isinstance(m, Check)) or (inherited and inherited.checks)
    default = getattr(cls, name, None if kind is np.ndarray else REQUIRED)
    return Field(cls.__name__, name, kind, default, checks or (), optional or default is None)


def _plain(hint: Any) -> Any:
    """A hint without its parameters, and Python's own type for any kind of number."""
    kind = get_origin(hint) or hint
    for bases, plain in ((bool, np.bool_), bool), (Integral, int), (Real, float):
        if isinstance(kind, type) and issubclass(kind, bases):
            return plain
    return kind


def _evaluated(hint: Any, owner: type) -> Any:
    if not isinstance(hint, str):
        return hint
    module = sys.modules.get(owner.__module__)
    names = {**globals(), **(vars(module) if module else {})}
    try:
        return eval(hint, names)
    except NameError:  # a local class, or one imported only for type checking: not a number
        outermost = hint.partition("[")[0]
        return ClassVar if outermost.endswith("ClassVar") else object


def is_random(value: Any) -> bool:
    return hasattr(value, "rvs") or hasattr(value, "icdf")
