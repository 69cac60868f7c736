"""A sampler's columns, and the stages that begin and end its decisions.

A decision begins in three stages: its difference is dealt, its rule is scaled to the agent's own
fields, and its evidence is followed until the rule stops. Each kind of rule brings the last two.
"""

import math

from beliefsim.environments.choice_task import deal
from beliefsim.simulator.engine import AGENT, ID, NOW, Layout, matrix_at, vector_at
from beliefsim.simulator.kernels import Pointer, Word, bits, kernel

from ..ddm.optimal.universal import REACH, unchecked_units
from ..ddm.passage.walk import walk_looks
from ..ddm.problems import wald_log_odds
from ..ddm.stopping import on_curve

SAMPLER = Layout(AGENT)

# The fields. If `sigma0` or `prior_gap` is left out, its cell holds the environment's.
COST, SIGMA0, ALPHA = SAMPLER.cell("cost"), SAMPLER.cell("sigma0"), SAMPLER.cell("alpha")
PRIOR_GAP, TRIALS = SAMPLER.cell("prior gap"), SAMPLER.cell("trials")

# The latest finished decision.
STARTED, RT, CHOICE = SAMPLER.cell("started"), SAMPLER.cell("rt"), SAMPLER.cell("choice")
DIFFERENCE, ACCURACY = SAMPLER.cell("difference"), SAMPLER.cell("accuracy")
PAYOFF = SAMPLER.cell("payoff")

# The decision under way, which is drawn whole when it begins, and how many came before it.
NEXT_STARTED, NEXT_RT = SAMPLER.cell("next started"), SAMPLER.cell("next rt")
NEXT_CHOICE, NEXT_DIFFERENCE = SAMPLER.cell("next choice"), SAMPLER.cell("next difference")
NEXT_COST, BEGUN = SAMPLER.cell("next cost"), SAMPLER.cell("begun")

# Its rule, as `CurveStopping` holds it.
ORIGIN, LENGTH, DURATION = SAMPLER.work("origin"), SAMPLER.work("length"), SAMPLER.work("duration")
NOISE, START = SAMPLER.work("noise"), SAMPLER.work("start")

TASK_KEY, EVIDENCE_KEY = SAMPLER.constant("task key"), SAMPLER.constant("evidence key")
TASK_SIGMA0, TASK_DIFFERENCES = SAMPLER.constant("task sigma0"), SAMPLER.array("task differences")
#: For a rule that is the same for all: its origin, length, duration and start.
UNITS = SAMPLER.array("units")
WALD_SIZE = SAMPLER.constant("size of the difference")
WALD_ODDS = SAMPLER.constant("prior log odds")
#: A boundary's polynomials; or the times of some looks, and their thresholds.
CURVE = SAMPLER.array("curve")

_NARROWEST, _WIDEST = math.exp(REACH), math.exp(-REACH)


@kernel
def deal_difference(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    sigma0, listed = constants[TASK_SIGMA0], vector_at(constants, TASK_DIFFERENCES)
    for i in range(size):
        agent, number = Word(cells[ID + i]), Word(cells[BEGUN + i])
        cells[NEXT_DIFFERENCE + i] = deal(sigma0, listed, bits(constants[TASK_KEY]), agent, number)


@kernel(inline=True)
def _checked_noise(cells: Pointer, work: Pointer, i: int) -> float:
    """A method may have changed the fields since they were checked."""
    cost, alpha = cells[COST + i], cells[ALPHA + i]
    has_prior = cells[SIGMA0 + i] >= 0 and abs(cells[PRIOR_GAP + i]) < math.inf
    if not (0 < cost < math.inf and 0 < alpha < math.inf and has_prior):
        raise ValueError("A sampler's cost, sigma0 and alpha must be positive, and its gap finite.")
    work[NOISE + i] = math.sqrt(2) * alpha
    return work[NOISE + i]


@kernel
def scale_optimal(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    for i in range(size):
        noise = _checked_noise(cells, work, i)
        origin, length = unchecked_units(cells[COST + i], cells[SIGMA0 + i], noise)
        if origin < _WIDEST:
            raise ValueError("A sampler's cost·alpha²/sigma0³ must be at least 1e-32.")
        origin = min(origin, _NARROWEST)  # a narrower prior also decides at once, to rounding
        work[ORIGIN + i], work[LENGTH + i] = origin, length
        work[DURATION + i] = (length / noise) ** 2
        work[START + i] = cells[PRIOR_GAP + i] * origin * work[DURATION + i]


@kernel
def scale_wald(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    for i in range(size):
        noise, alpha, gap = _checked_noise(cells, work, i), cells[ALPHA + i], constants[WALD_SIZE]
        length = wald_log_odds(cells[COST + i], gap, alpha) * alpha**2 / gap
        work[ORIGIN + i], work[LENGTH + i], work[DURATION + i] = 0.0, length, (length / noise) ** 2
        work[START + i] = constants[WALD_ODDS] * alpha**2 / gap


@kernel
def scale_alike(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    units = vector_at(constants, UNITS)
    for i in range(size):
        _checked_noise(cells, work, i)
        work[ORIGIN + i], work[LENGTH + i] = units[0], units[1]
        work[DURATION + i], work[START + i] = units[2], units[3]


@kernel(inline=True)
def _keep(cells: Pointer, work: Pointer, i: int, rt: float, choice: int) -> None:
    cells[NEXT_STARTED + i], cells[NEXT_COST + i] = work[NOW + i], cells[COST + i]
    cells[NEXT_RT + i], cells[NEXT_CHOICE + i] = rt, choice
    cells[BEGUN + i] += 1


@kernel
def stop_on_curve(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    curve, key = matrix_at(constants, CURVE), bits(constants[EVIDENCE_KEY])
    for i in range(size):
        units = work[ORIGIN + i], work[LENGTH + i], work[DURATION + i]
        rule = (curve, *units, work[NOISE + i], work[START + i])
        agent, number, no_times = Word(cells[ID + i]), Word(cells[BEGUN + i]), curve[0, :0]
        rt, choice, _ = on_curve(rule, cells[NEXT_DIFFERENCE + i], key, agent, number, no_times)
        _keep(cells, work, i, rt, choice)


@kernel
def stop_at_looks(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    looks, key = matrix_at(constants, CURVE), bits(constants[EVIDENCE_KEY])
    for i in range(size):
        rule = looks[0], looks[1], work[NOISE + i]
        agent, number, no_times = Word(cells[ID + i]), Word(cells[BEGUN + i]), looks[0, :0]
        rt, choice, _ = walk_looks(rule, cells[NEXT_DIFFERENCE + i], key, agent, number, no_times)
        _keep(cells, work, i, rt, choice)


@kernel
def conclude(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    """The stage that makes the decision under way the latest."""
    for i in range(size):
        rt, choice = cells[NEXT_RT + i], cells[NEXT_CHOICE + i]
        difference = cells[NEXT_DIFFERENCE + i]
        cells[STARTED + i], cells[RT + i] = cells[NEXT_STARTED + i], rt
        cells[CHOICE + i], cells[DIFFERENCE + i] = choice, difference
        cells[PAYOFF + i] = (choice - 0.5) * difference - cells[NEXT_COST + i] * rt
        cells[ACCURACY + i] = (choice == 1) == (difference > 0) if difference else math.nan
