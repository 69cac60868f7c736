"""Every kind of stopping rule, behind one interface."""

from .looks import Looks
from .passage.curves import Boundary, Function
from .problems import Problem
from .stopping import CurveStopping, LookStopping, Stopping, evidence_noise

Rule = float | Function | Looks | Problem


def stopping(rule: Rule, alpha: float = 1.0, least_difference: float = 0.0) -> Stopping:
    """`rule` made ready for evidence whose true noise is √2·`alpha`, whatever the rule assumes.

    A function takes about a millisecond to prepare, so keep the result. It must be sure to be
    reached at differences as small as `least_difference`. It then also serves noisier evidence.

    Raises ValueError or TypeError for a bad rule, as `DDM` does for a bad boundary.
    """
    noise = evidence_noise(alpha)
    if isinstance(rule, Looks):
        return LookStopping(rule.times, rule.thresholds, noise)
    boundary, start = (rule.boundary, rule.start) if isinstance(rule, Problem) else (rule, 0.0)
    if not isinstance(boundary, Boundary):
        boundary = Boundary.of(boundary, noise, least_difference)
    return CurveStopping.on(boundary, noise, start)
