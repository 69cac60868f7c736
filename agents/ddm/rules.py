"""Every kind of stopping rule, behind one interface."""

from typing import Any

import numpy as np

from .curves import Boundary, Function
from .looks import Looks
from .problems import Problem
from .stopping import CurveStopping, LookStopping, Stopping, evidence_noise

Rule = float | Function | Looks | Problem


def stopping(rule: Rule, alpha: Any = 1.0, least_difference: float = 0.0) -> Stopping:
    """`rule` made ready for evidence whose true noise is √2·`alpha`, whatever the rule assumes.

    For `Stopping.many`, `alpha` may be an array with one for each decision. A function takes about
    a millisecond to prepare, so keep the result. It must be sure to be reached at differences as
    small as `least_difference`.

    Raises ValueError or TypeError for a bad rule, as `DDM` does for a bad boundary.
    """
    noise = evidence_noise(alpha)
    if isinstance(rule, Looks):
        return LookStopping(rule.times, rule.thresholds, noise)
    boundary, start = (rule.boundary, rule.start) if isinstance(rule, Problem) else (rule, 0.0)
    # The quietest evidence is the last to stop, so its curve reaches far enough for all.
    if not isinstance(boundary, Boundary):
        boundary = Boundary.of(boundary, float(np.min(noise)), least_difference)
    return CurveStopping.on(boundary, noise, start)
