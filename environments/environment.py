"""An environment whose state is one path of a process."""

from dataclasses import dataclass, field

from beliefsim.simulator.checks import brief
from beliefsim.simulator.truth import BaseEnvironment, StatePath

from .gaussian.process import GaussianProcess, checked_process
from .jumps.process import JumpProcess
from .paths.jump_path import JumpPath
from .paths.process_path import ProcessPath
from .paths.vector_path import JointPath, OwnPath, SystemPath
from .process import Process, check_is_process
from .vector.joint import Joint, Own
from .vector.systems import VectorProcess


class _DefaultName(str):
    """A name that the user did not choose. It is still one after a copy, or `replace`."""


_DEFAULT_NAME = _DefaultName("state")


@dataclass(frozen=True)
class Environment(BaseEnvironment):
    """One path of `process`, fixed by the simulation's seed and by `name`.

    The process is also the agents' default prior. Give environments different names for
    independent paths.

    >>> from beliefsim.environments import BrownianMotion
    >>> first, second = Environment(BrownianMotion()), Environment(BrownianMotion(), name="other")
    >>> first.realise(seed=1).at_one(5) == second.realise(seed=1).at_one(5)
    False
    """

    process: Process = field()  # no default, though the base class has one
    name: str = _DEFAULT_NAME

    def __post_init__(self) -> None:
        label, process = "Environment's process", self.process
        check_is_process(label, process)
        if not isinstance(process, GaussianProcess | JumpProcess | VectorProcess | Own):
            raise TypeError(
                f"{label} has no path: it is {brief(process)}. Subclass GaussianProcess or, for a "
                "truth of another kind, StatePath."
            )
        gaussian = process.base if isinstance(process, JumpProcess) else process
        if isinstance(gaussian, GaussianProcess):
            checked_process(label, gaussian)
        if not isinstance(self.name, str):
            raise TypeError(f"Environment's name must be text, but is {brief(self.name)}.")

    @property
    def stream(self) -> str | None:
        """The shocks that it shares with every other environment that was given no name."""
        return str(self.name) if isinstance(self.name, _DefaultName) else None

    def realise(self, seed: int) -> StatePath:
        process, seed, labels = self.process, int(seed), ("environment", self.name)
        if isinstance(process, GaussianProcess):
            return ProcessPath(process, seed, *labels)
        if isinstance(process, JumpProcess):
            return JumpPath(process, seed, *labels)
        if isinstance(process, Joint):
            return JointPath(process, seed, *labels)
        if isinstance(process, Own):
            return OwnPath(process.variables)
        assert isinstance(process, VectorProcess)
        return SystemPath(process.variables, seed, *labels)
