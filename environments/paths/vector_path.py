"""Paths of several variables, and the shared part of states that are each agent's own."""

import math

import numpy as np

from beliefsim.simulator.checks import NON_NEGATIVE
from beliefsim.simulator.kernels import generator, one_layout
from beliefsim.simulator.truth import StatePath

from ..gaussian.process import GaussianProcess
from ..linear.variables import Variables, Weights
from ..vector.joint import Joint, Own
from .linear_path import LinearPath, LinearShocks
from .process_path import ProcessPath


class VariablesPath(StatePath):
    """A path that gives its variables on the last axis, and its system's vector x besides."""

    def __init__(self, variables: Variables) -> None:
        self.variables = variables
        self.width = None if variables.scalar else len(variables.names)

    def checked_shock(self, time: float, size: Weights) -> tuple[float, np.ndarray]:
        """The time, and the jump in each variable."""
        sizes = self.variables.weights(size, "A shock")
        if (own := self.variables.own_variables & (sizes != 0)).any():
            raise ValueError(
                f"Each agent has its own {self.variables.names[own.argmax()]!r}, so there is no "
                "shared path of it to shock."
            )
        return NON_NEGATIVE.number("A shock's time", time), sizes


class OwnPath(VariablesPath):
    """Nothing is shared, so there is no state to read: agents draw their own as they wake."""

    def at(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        return np.full((len(times), self.width) if self.width else len(times), math.nan)

    def coordinates(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        return np.zeros((len(times), self.variables.space.dimension))

    def shock(self, time: float, size: Weights) -> None:
        self.checked_shock(time, size)


class SystemPath(VariablesPath):
    """The path of a system whose variables are its coordinates."""

    def __init__(self, variables: Variables, seed: int, *labels: str) -> None:
        super().__init__(variables)
        self._path = LinearPath(variables.space, generator(seed, *labels))
        self._shocks = LinearShocks(variables.space)

    def at(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        return self.coordinates(times, threads)

    def coordinates(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        times = one_layout(times)
        x = self._path.coordinates(times, threads)
        self._shocks.add_to_coordinates(times, x)
        return x

    def shock(self, time: float, size: Weights) -> None:
        self._shocks.add(*self.checked_shock(time, size))


class JointPath(VariablesPath):
    """A path for each variable, picked by its name."""

    def __init__(self, joint: Joint, seed: int, *labels: str) -> None:
        super().__init__(joint.variables)
        self._paths: list[ProcessPath | OwnPath] = []
        for name, process in joint.processes.items():
            if isinstance(process, Own):
                self._paths.append(OwnPath(process.variables))
            elif isinstance(process, GaussianProcess):
                self._paths.append(ProcessPath(process, seed, *labels, "variable", name))
            else:
                raise TypeError(f"Joint's variable {name!r} has no path: it is {process}.")

    def at(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        return np.column_stack([path.at(times, threads) for path in self._paths])

    def coordinates(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        return np.hstack([path.coordinates(times, threads) for path in self._paths])

    def shock(self, time: float, size: Weights) -> None:
        time, sizes = self.checked_shock(time, size)
        for path, part in zip(self._paths, sizes.tolist(), strict=True):
            if part:
                path.shock(time, part)
