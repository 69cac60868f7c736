"""Picks the fastest exact way to hold a prior."""

from beliefsim.environments import GaussianProcess, Process

from .base import Beliefs
from .conditioned import Conditioned
from .recalling import Reconditioned, Refiltered
from .scalar import ScalarFilter
from .vector import VectorFilter


def beliefs_for(prior: Process, memory: int | None) -> Beliefs:
    """The beliefs of a Bayesian with this prior, who remembers so many signals, or all."""
    if not isinstance(prior, GaussianProcess):
        raise TypeError(f"A Learner cannot hold {prior} as its prior. Give it another, as prior=.")
    space = prior.state_space
    if space is None:
        return Reconditioned(prior, memory) if memory else Conditioned(prior)
    kalman = ScalarFilter(prior, space) if space.dimension == 1 else VectorFilter(prior, space)
    return Refiltered(prior, memory, kalman) if memory else kalman
