"""Independent named variables, and states of which each agent has its own path."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import brief

from ..gaussian.process import GaussianProcess, checked_process
from ..linear.draws import sample_system
from ..linear.statespace import StateSpace
from ..linear.variables import Variables
from ..process import Process, check_is_process
from .systems import VectorProcess


@dataclass(frozen=True)
class Own(Process):
    """Each agent has an independent path of `process`, which needs a state-space form.

    Each of the paths of `sample` is one agent's.

    >>> from beliefsim.environments import ARMA
    >>> Own(ARMA(ar=[0.4])).variables.own
    array([ True])
    """

    process: Process

    def __post_init__(self) -> None:
        if isinstance(self.process, Own):
            raise TypeError(f"{self.process} is each agent's own already.")
        _variables_of("Own's process", self.process)

    @cached_property
    def variables(self) -> Variables:
        shared = _variables_of("Own's process", self.process)
        return replace(shared, own=np.ones(shared.space.dimension, bool))

    def sample(self, times: ArrayLike, n: int = 1, seed: int | None = None) -> np.ndarray:
        return self.process.sample(times, n, seed)

    def __add__(self, other: object) -> NoReturn:
        raise TypeError(
            f"{self} cannot be a term of a sum. Write Own(a + b) or, for a shared part beside each "
            "agent's own, Joint(shared=a, own=Own(b)) with a target that weighs both."
        )

    __radd__ = __add__

    def __repr__(self) -> str:
        return f"Own({self.process})"


class Joint(VectorProcess):
    """Independent named variables, each a process with a state-space form, or the `Own` of one.

    A variable's path depends on its name, and not on the other variables.

    >>> from beliefsim.environments import ARMA, BrownianMotion
    >>> world = Joint(demand=ARMA(ar=[0.9, -0.2]), costs=BrownianMotion())
    >>> world.variables.names, world.variables.loadings.tolist()
    (('demand', 'costs'), [[1.0, 0.0, 0.0], [0.0, 0.0, 1.0]])
    """

    def __init__(self, /, **processes: Process) -> None:
        if not processes:
            raise ValueError("Joint needs a variable, as in Joint(demand=ARMA(ar=[0.9])).")
        for name, process in processes.items():
            if not _variables_of(f"Joint's variable {name!r}", process).scalar:
                raise TypeError(
                    f"Joint's variable {name!r} must be one number, but is {brief(process)}. "
                    "Put all the variables that move together in one system."
                )
        self._processes = tuple(processes.items())

    @property
    def processes(self) -> dict[str, Process]:
        """Each variable's process, by name."""
        return dict(self._processes)

    @property
    def names(self) -> tuple[str, ...]:
        """The variables, in their order on the last axis."""
        return tuple(self.processes)

    @cached_property
    def variables(self) -> Variables:
        space = StateSpace([c for part in self._parts for c in part.space.components])
        loadings, first = np.zeros((len(self._parts), space.dimension)), 0
        for row, part in zip(loadings, self._parts, strict=True):
            row[first : first + part.space.dimension] = part.space.loading
            first += part.space.dimension
        return Variables(
            self.names,
            space,
            loadings,
            levels=np.concatenate([part.levels for part in self._parts]),
            drifts=np.concatenate([part.drifts for part in self._parts]),
            own=np.concatenate([part.own for part in self._parts]),
        )

    @cached_property
    def _parts(self) -> list[Variables]:
        return [_variables_of(name, process) for name, process in self._processes]

    def _fill(self, paths: np.ndarray, times: np.ndarray, rng: np.random.Generator) -> None:
        for k, part in enumerate(self._parts):
            paths[:, :, k] = sample_system(part.space, times, len(paths), rng)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Joint) and other._processes == self._processes

    def __hash__(self) -> int:
        return hash(self._processes)

    def __repr__(self) -> str:
        return f"Joint({', '.join(f'{name}={process}' for name, process in self._processes)})"


def _variables_of(name: str, process: Process) -> Variables:
    check_is_process(name, process)
    if isinstance(process, GaussianProcess):
        checked_process(name, process)
    if (variables := process.variables) is None:
        raise ValueError(
            f"{name} must be Gaussian, with a state-space form, such as ARMA, OrnsteinUhlenbeck or "
            f"Matern(2.5, length), but is {brief(process)}."
        )
    return variables
