"""An environment whose state is one path of a process."""

from dataclasses import dataclass, field

from beliefsim.simulator.checks import brief
from beliefsim.simulator.truth import BaseEnvironment, StatePath

from .gaussian.process import GaussianProcess, checked_process
from .paths.process_path import ProcessPath


@dataclass(frozen=True)
class Environment(BaseEnvironment):
    """One path of `process`, fixed by the simulation's seed and by `name`.

    The process is also the agents' default prior. Give environments different names for
    independent paths.
    """

    process: GaussianProcess = field()  # no default, though the base class has one
    name: str = "state"

    def __post_init__(self) -> None:
        checked_process("Environment's process", self.process)
        if not isinstance(self.name, str):
            raise TypeError(f"Environment's name must be text, but is {brief(self.name)}.")

    def realise(self, seed: int) -> StatePath:
        return ProcessPath(self.process, int(seed), "environment", self.name)
