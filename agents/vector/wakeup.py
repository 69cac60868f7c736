"""What the wake-ups of all vector learners have in common."""

from collections.abc import Collection
from typing import Any, Protocol

import numpy as np

from beliefsim.environments import Process
from beliefsim.simulator import Agent
from beliefsim.simulator.checks import check_memory
from beliefsim.simulator.engine import (
    ESTIMATE,
    NOW,
    STATE,
    Column,
    GroupSetup,
    Hook,
    Layout,
    Result,
    Routine,
    Shaped,
    Stage,
    Table,
    pointers,
)

from ..beliefs.columns import (
    EVIDENCE,
    EVIDENCE_PRECISION,
    LOSS,
    NOISE_WIDTH,
    SPENDING,
    SQUARED_ERROR,
)
from ..beliefs.vector import VectorFilter
from ..learners.own import advance_own, expect_own, own_paths
from . import columns, filtering, stages
from .sources import Sources, Target, named_targets
from .truth import checked_prior

UNSETTABLE = "a belief about several variables changes only by signals, so use `receive`"


class Template(Protocol):
    """What a routine needs of the `VectorLearner` from which its group is made."""

    sources: Sources
    target: Target
    prior: Process | None

    @classmethod
    def overridden(cls) -> Collection[str]:
        """Which of the methods that a routine can do without the class has its own of."""


class VectorLearning(Routine):
    """Predict, take in some signals, act. A subclass says which signals, in `signalling`.

    Attributes:
        variables: The prior's k variables, in the order of the truth's, with their d coordinates.
        targets, target_loadings: Each target's loadings on the variables, and on the coordinates.
        filter: Gives agents' `covariances` of the coordinates, as of the time `since`.
        signal_count: The most signals that a wake-up can have.
        columns: The columns that `allocate` made, by the constants that hold them.
    """

    layout = columns.VECTOR_LEARNER
    signal_count: int

    def __init__(self, setup: GroupSetup, template: Template) -> None:
        super().__init__(setup)
        if setup.has_process or getattr(setup.kind, "step", None) is not Agent.step:
            raise TypeError(
                f"{setup.kind.__name__} is a VectorLearner, which takes signals at the wake-ups "
                "of a schedule, so it can have no `step` or `run`."
            )
        self.prior, self.variables = checked_prior(setup, template.prior)
        self.filter = VectorFilter(self.prior, self.variables.space)
        targets = named_targets(self.variables, template.target, f"{setup.kind.__name__}.target")
        self.targets = np.array(list(targets.values()))
        self.target_loadings = self.targets @ self.variables.loadings
        self.columns: dict[int, Column] = {}
        self.overridden, self._own = template.overridden(), own_paths(setup)

        self.predict, self.estimate = filtering.predict, filtering.estimate
        self.outcomes = {"squared_error": SQUARED_ERROR, "spending": SPENDING, "loss": LOSS}
        self.outcomes["information"] = columns.INFORMATION
        self.traced = {"state": STATE, "mean": ESTIMATE}
        self.rates, self.shares = ("spending",), {"never_bought": "precision"}
        self.unplotted = ("variance", "squared_error", "spending")
        self.substitutes = {
            "receive": _compiled_receive,
            "forecast": "forecast is for plain agents",
        }
        self.unsettable = dict.fromkeys(("mean", "covariance", "variance"), UNSETTABLE)

    def signalling(self) -> list[Stage | Hook]:
        """The stages that choose signals, pay for them, and take them in."""
        raise NotImplementedError

    def allocate(self, layout: Layout) -> None:
        (k, d), made = self.variables.loadings.shape, self.columns
        self.filter.allocate(layout)
        read = (self.path and self.path.width) or 1
        extra = self._own.space.dimension if self._own else 0
        truth = made[columns.TRUTH] = layout.work("truth", read + extra)
        self.state = truth.part(0, read)
        if self._own:
            made[columns.ASSESSED] = self._own.allocate(layout, truth, truth.part(read, extra))
        else:
            made[columns.ASSESSED] = layout.work("assessed", 2)
        self.assess = stages.assess, made[columns.ASSESSED]
        made |= {
            columns.VARIABLE_MEANS: layout.work("mean", k),
            columns.VARIABLE_COVARIANCES: layout.work("covariance", k * k),
            columns.ERRORS: layout.work("errors", k),
            columns.GAINS: layout.work("gains", d),
            columns.SCALES: layout.work("scales", d),
            columns.STREAMS: layout.work("streams", NOISE_WIDTH * self.signal_count),
            columns.RECEIVED_WEIGHTS: layout.work("received weights", k),
            columns.RECEIVED_LOADINGS: layout.work("received loadings", d),
        }
        needed = 8 * (layout.cell_size + layout.work_size * (1 + self.setup.threads))
        check_memory(f"A belief of {d:,} dimensions", needed, "Use a smaller prior.")
        self._show(truth.part(0, k))

    def _show(self, truth: Column) -> None:
        """Say what the agents' methods and the trace see."""
        names, means = self.variables.names, self.columns[columns.VARIABLE_MEANS]
        covariances = self.columns[columns.VARIABLE_COVARIANCES]
        self.attributes["mean"] = Shaped(means, (len(names),))
        self.attributes["covariance"] = Shaped(covariances, (len(names), len(names)))
        for v, name in enumerate(names if len(names) > 1 else ()):
            self.traced |= {f"state_{name}": truth.part(v), f"mean_{name}": means.part(v)}

    def arrange(self) -> None:
        """Put the stages in order, once all columns have been allocated."""
        k, acts = len(self.variables.names), "action_loss" in self.overridden
        self.stages = [stages.begin, *self.signalling(), stages.score]
        if self._own:
            self.stages.insert(0, advance_own)
        if acts or not self.setup.compiled:  # a plain agent goes on reading its work columns
            self.stages.append(filtering.show_covariances)
        if acts:
            state = Shaped(self.state.part(0, k), (k,))
            self.stages.append(Hook("action_loss", (state,), (Result(LOSS),)))
        self.stages.append(stages.add_spending)

    def attach(self, table: Table) -> None:
        super().attach(table)
        self.arrange()
        self.filter.attach(table)
        variables, space = self.variables, self.variables.space
        fixed = [part.initial.diagonal() * (not part.has_shocks) for part in space.components]
        weights = self.target_loadings.T @ self.target_loadings
        a, b = np.tril_indices(space.dimension)
        # The first signal has the noise of an ordinary learner's.
        streams = ["signals", *(f"signals {j}" for j in range(1, self.signal_count))]
        constants: dict[int, Column | np.ndarray] = {
            **self.columns,
            columns.VARIABLE_LOADINGS: variables.loadings.astype(float),
            columns.VARIABLE_LEVELS: variables.levels.astype(float),
            columns.VARIABLE_DRIFTS: variables.drifts.astype(float),
            columns.COVARIANCE_TERMS: _covariance_terms(variables.loadings),
            columns.FIXED_VARIANCES: np.concatenate(fixed).astype(float),
            columns.TARGET_WEIGHTS: self.targets,
            columns.TARGET_LOADINGS: self.target_loadings,
            columns.VARIANCE_WEIGHTS: np.where(a == b, 1, 2) * weights[a, b],
            columns.SIGNAL_KEYS: np.array(list(map(self.setup.key, streams))).view(float),
        }
        for index, value in constants.items():
            table.set_constant(index, value)
        if self._own:
            self._own.attach(table, self.targets)
            table.set_constant(columns.EXPECTING, expect_own)

    def joined(self, rows: np.ndarray) -> None:
        self.filter.joined(rows)
        if self._own:
            self._own.joined(rows)

    def forecast(self, rows: np.ndarray, at: float) -> tuple[np.ndarray, np.ndarray]:
        """These agents' means and covariances of the variables at a time."""
        shown = [self.columns[columns.VARIABLE_MEANS], self.columns[columns.VARIABLE_COVARIANCES]]
        means, covariances = self.table.run([filtering.predict], rows, [(NOW, at)], shown)
        k = len(self.variables.names)
        return means.reshape(-1, k), covariances.reshape(-1, k, k)

    def receive(
        self, rows: np.ndarray, signals: np.ndarray, precisions: np.ndarray, weights: np.ndarray
    ) -> None:
        """These agents take in checked evidence about now, of `weights` @ the variables."""
        precisions = np.where(np.isnan(signals), 0.0, precisions)
        for batch, part in self.table.batches(rows):
            batch[NOW] = self.setup.clock.now
            batch[EVIDENCE], batch[EVIDENCE_PRECISION] = signals[part], precisions[part]
            batch[self.columns[columns.RECEIVED_WEIGHTS]] = weights
            self.table.apply(filtering.take_evidence, batch)


def _covariance_terms(loadings: np.ndarray) -> np.ndarray:
    """The terms of loadings @ P @ loadingsᵀ that are not zero, as `COVARIANCE_TERMS` has them."""
    used = loadings != 0
    used[~used.any(axis=1), 0] = True  # a variable that is always at its mean still needs a term
    variables, coordinates = np.nonzero(used)
    values = loadings[variables, coordinates]
    high = np.maximum.outer(coordinates, coordinates)
    low = np.minimum.outer(coordinates, coordinates)
    places = np.add.outer(variables * len(loadings), variables)
    terms = np.stack([places, high * (high + 1) // 2 + low, np.outer(values, values)], axis=-1)
    return terms.reshape(-1, 3)[np.argsort(places.ravel(), kind="stable")]


def _compiled_receive(self: Any, signal: float, precision: float, loadings: np.ndarray) -> None:
    cells, work, constants = pointers(self)
    filtering.receive_lane(
        cells, work, constants, self.now, float(signal), float(precision), loadings
    )
