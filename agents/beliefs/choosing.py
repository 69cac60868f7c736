"""Picks the fastest exact way to hold a prior."""

from beliefsim.environments import (
    ChangePoints,
    Constant,
    GaussianProcess,
    JumpProcess,
    Jumps,
    Process,
    Regimes,
)

from .base import Beliefs
from .conditioned import Conditioned
from .mixture import MixtureFilter
from .recalling import Reconditioned, Refiltered
from .regimes import RegimeFilter
from .scalar import ScalarFilter
from .vector import VectorFilter


def beliefs_for(prior: Process, memory: int | None) -> Beliefs:
    """The beliefs of a Bayesian with this prior, who remembers so many signals, or all.

    >>> from beliefsim.environments import BrownianMotion
    >>> type(beliefs_for(BrownianMotion(), None)).__name__
    'ScalarFilter'
    """
    if isinstance(prior, JumpProcess):
        return _beliefs_about_jumps(prior, memory)
    if not isinstance(prior, GaussianProcess):
        raise TypeError(f"A Learner cannot hold {prior} as its prior. Give it another, as prior=.")
    space = prior.state_space
    if space is None:
        return Reconditioned(prior, memory) if memory else Conditioned(prior)
    kalman = ScalarFilter(prior, space) if space.dimension == 1 else VectorFilter(prior, space)
    return Refiltered(prior, memory, kalman) if memory else kalman


def _beliefs_about_jumps(prior: JumpProcess, memory: int | None) -> Beliefs:
    term, space = prior.jumps[0], (prior.base or Constant(sigma0=0)).state_space
    if memory:
        reason = "it cannot be combined with memory"
    elif isinstance(prior, Regimes):
        return RegimeFilter(prior)
    elif len(prior.jumps) > 1:
        reason = "a prior may have only one term that jumps"
    elif not isinstance(term, ChangePoints | Jumps):
        reason = "a prior may be Regimes alone, but not their sum with another process"
    elif space is None or space.dimension > 1:
        reason = (
            "its Gaussian terms must add up to a one-dimensional Markov process, such as "
            "BrownianMotion or OrnsteinUhlenbeck"
        )
    else:
        return MixtureFilter(prior, term, space)
    raise ValueError(
        f"A Learner cannot hold {prior} as its prior: {reason}. For the best linear filter, give "
        "it the process's .gaussian, as prior=."
    )
