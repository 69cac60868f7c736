"""Means and paired comparisons over paths, and the words that they support."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

ONE_PATH = " on this one path"

_ROUNDING = 1e-9  # a smaller share of a number is no difference


@dataclass(frozen=True)
class Estimate:
    """A value and its 95 % interval, whose ends are NaN if there is only one path.

    >>> error = Estimate.of([0.52, 0.48, 0.51, 0.49])
    >>> error.words(), error.words("days"), error.words("%")
    ('0.50 (0.47 to 0.53)', '0.50 days (0.47 to 0.53)', '50 % (47 to 53 %)')
    """

    value: float
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def of(cls, values: ArrayLike, among: int = 1) -> Self:
        """The mean of a value for each path. The intervals of `among` such means hold together."""
        import numpy as np

        known = np.asarray(values, float)
        known = known[np.isfinite(known)]
        if len(known) < 2:
            return cls(float(known[0]) if len(known) else math.nan)
        mean, error = float(known.mean()), float(known.std(ddof=1)) / math.sqrt(len(known))
        return cls.around(mean, error, len(known) - 1, among)

    @classmethod
    def around(cls, value: float, error: float, degrees: float, among: int = 1) -> Self:
        """From a standard error, which is known with so many degrees of freedom."""
        value, half = float(value), _quantile(degrees, among) * float(error)
        return cls(value, value - half, value + half)

    @property
    def sign(self) -> int:
        """1 if the interval is above 0, -1 if it is below, and otherwise 0."""
        return int(self.low > 0) - int(self.high < 0)

    def words(self, unit: str = "") -> str:
        """The value in a unit, and the interval, to the digits that it warrants. "%" is a share."""
        value, interval = self._parts(unit)
        return f"{value} ({interval})" if interval else value

    def _parts(self, unit: str) -> tuple[str, str]:
        if math.isnan(self.value):
            return "unknown", ""
        scale = 100 if unit == "%" else 1
        value, low, high = (scale * end for end in (self.value, self.low, self.high))
        half = (high - low) / 2
        is_wide = half > _ROUNDING * abs(value)
        places = _places(value, 2 if is_wide or unit == "%" else 3)
        if is_wide:  # enough to tell the ends from the value, and no end looks like 0 unless it is
            places = _places(half, 1) if half > abs(value) else max(places, _places(2 * half, 1))
            places = min(places, _places(value, 3)) if half < abs(value) else places
            while any(
                abs(end) > _ROUNDING * half and not round(end, places) for end in (low, high)
            ):
                places += 1
        middle, least, most = (f"{end:z,.{places}f}" for end in (value, low, high))
        interval = f"{least} to {most}{' %' * (unit == '%')}" if is_wide and least != most else ""
        return f"{middle} {unit}".strip(), interval


@dataclass(frozen=True)
class Comparison:
    """How far one thing is above another on the same paths.

    Attributes:
        gap: The difference of their means.
        share: That as a share of the second, or None unless both are amounts above 0.

    >>> mine, yours = [0.80, 1.62, 1.18, 0.97], [1.0, 2.0, 1.5, 1.2]
    >>> f"I lose {Comparison.of(mine, yours).than('you')}."
    'I lose 20 % less than you (18 to 22 %).'
    >>> Comparison.of([1, 3, 2], [2, 2, 2]).than("yours", "longer", "shorter", unit="days")
    'neither clearly longer nor shorter than yours (-2 to 2 days)'
    """

    gap: Estimate
    share: Estimate | None

    @classmethod
    def of(cls, values: ArrayLike, baseline: ArrayLike, among: int = 1) -> Self:
        """From each one's value on each path. The intervals of `among` comparisons hold together.

        The share's interval is Fieller's, which leaves out 0 just when the gap's does.
        """
        import numpy as np

        both = np.array([values, baseline], float)
        own, base = both[:, np.isfinite(both).all(axis=0)]
        gaps = np.where(np.isclose(own, base, rtol=_ROUNDING, atol=0), 0, own - base)
        gap = Estimate.of(gaps, among)
        if not len(base) or base.min() <= 0 or own.min() < 0:
            return cls(gap, None)
        share = gap.value / float(base.mean())
        if len(base) == 1:
            return cls(gap, Estimate(share))
        # The shares s at which the mean of gaps - s base is just not told from 0 solve a quadratic.
        rest = gaps - share * base
        spread = np.cov(rest, base) * _quantile(len(base) - 1, among) ** 2 / len(base)
        leading = base.mean() ** 2 - spread[1, 1]
        if leading <= 0:
            return cls(gap, None)
        centre = float(share - spread[0, 1] / leading)
        half = float(math.sqrt(spread[0, 1] ** 2 + leading * spread[0, 0]) / leading)
        return cls(gap, Estimate(share, max(centre - half, -1.0), centre + half))

    @property
    def sign(self) -> int:
        """1 if it is clearly above, -1 if it is clearly below, and otherwise 0."""
        return self.gap.sign

    def than(
        self, whom: str, more: str = "more", less: str = "less", unit: str | None = None
    ) -> str:
        """What the paths support, such as "20 % less than `whom` (18 to 22 %)".

        Args:
            whom: What it is compared with. If it is empty, "than" is left out.
            unit: Gives the gap in this unit, which may be "", in place of a percentage. The gap
                between two shares is in "points".
        """
        than, size = f" than {whom}" if whom else "", self.gap
        if unit is None and self.share is not None:
            size, unit = self.share, "%"
        elif unit == "points":
            size = Estimate(100 * size.value, 100 * size.low, 100 * size.high)
        unit, is_single = unit or "", math.isnan(size.low)
        # So that it is "more nor less attention", with the noun once.
        up = more.split()[0] if more.split()[1:] == less.split()[1:] else more
        if math.isnan(size.value):
            return f"an unknown amount {up} or {less}{than}"
        if size.value == 0 and not size.high > 0:
            return f"no {up} and no {less}{than}{ONE_PATH * is_single}"
        if not self.sign and not is_single:
            ends = size._parts(unit)[1] + ("" if unit == "%" else f" {unit}")
            return f"neither clearly {up} nor {less}{than} ({ends.strip()})"
        way = more if size.value > 0 else less
        size = size if size.value > 0 else Estimate(-size.value, -size.high, -size.low)
        amount, interval = size._parts(unit)
        doubt = ONE_PATH if is_single else f" ({interval})" if interval else ""
        return f"{amount} {way}{than}{doubt}"


def listed(words: list[str], last: str = "and") -> str:
    """Words joined as in a sentence.

    >>> listed(["naive", "average", "bayes"])
    'naive, average and bayes'
    """
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _quantile(degrees: float, among: int) -> float:
    """Student's t, with Bonferroni's allowance for several intervals."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 1 - 0.025 / max(among, 1)))


def _places(number: float, digits: int) -> int:
    """The decimal places that show so many digits of a number."""
    return max(0, digits - 1 - math.floor(math.log10(abs(number)))) if number else 0
