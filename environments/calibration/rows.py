"""A series in the standard units in which it is fitted."""

import numpy as np

from beliefsim.simulator.checks import brief

from ..units import Series, timed_rows


class Rows:
    """A series with its first value at 0, in units of its `spread`.

    `gap` is the mean time between rows, and `shortest` the least, as a share of that.
    """

    def __init__(self, series: Series, noise: bool, unit: str | None) -> None:
        if not isinstance(noise, bool | np.bool_):
            raise TypeError(f"noise must be True or False, but is {brief(noise)}.")
        times, values = timed_rows(series, unit)
        distinct, first, rows = np.unique(times, return_index=True, return_counts=True)
        # Repeats that all agree are copies of a row. They would prove that there is no noise.
        if not noise or np.array_equal(values, np.repeat(values[first], rows)):
            times, values = distinct, np.add.reduceat(values, first) / rows
        if len(distinct) < 2:
            raise ValueError("A series needs two different times to be calibrated, but has one.")
        if np.ptp(values) == 0:
            raise ValueError(f"A series must vary to be calibrated, but is always {values[0]}.")
        if not 1e-90 < np.ptp(values) < 1e90:
            raise ValueError(f"The series spans {np.ptp(values):.3g}. Give it in other units.")
        self.noise = bool(noise)
        self.first, self.mean = float(values[0]), float(values.mean())
        self.spread = float(values.std(ddof=1))
        self.times, self.values = np.array(times), (values - self.first) / self.spread
        self.span, self.steps = float(times[-1]), len(distinct) - 1
        self.gap = self.span / self.steps
        self.shortest = max(float(np.diff(distinct).min()) / self.gap, 1e-6)

    def __len__(self) -> int:
        return len(self.times)
