"""What can be said of any model: how its groups compare, and what a varied option changes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from .effects import as_option, effects, first_point
from .estimates import ONE_PATH, Estimate, listed
from .findings import Findings, Outcome
from .running import Paths
from .tables import heading

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from beliefsim.simulator import Study

_AIMS = {"loss": "lowest", "payoff": "highest"}
_PARTS = ("spending_rate", "tracking_error", "rt", "accuracy")
_COUNTS = ("n", "wakeups")
_MOST_RECORDS = 5  # panels
_MOST_NAMED, _MOST_DRAWN = 4, 20  # groups in a sentence, and in a figure


def explain(outcome: Outcome) -> Findings:
    """How the groups of any simulation compare, on its leading measures."""
    from beliefsim.simulator.checks import counted

    results, groups = outcome.results, outcome.groups
    measures = _leading(outcome)
    answer = [_ranking(outcome, measure) for measure in measures]
    if outcome.paths == 1 and len(groups) > 1 and answer:
        answer[0] = f"One path cannot rank the groups: t{answer[0][1:]}"
    agents, wakeups = (results.summary[name].sum() if groups else 0 for name in _COUNTS)
    run = (
        f"The run has {counted(agents, 'agent')}, with {counted(wakeups, 'wake-up')} by time "
        f"{results.time:g}."
    )
    figures: dict[str, Callable[[], Figure]] = {}
    if measures and 1 < len(groups) <= _MOST_DRAWN and outcome.paths > 1:
        caption = f"Each group against {groups[0]}, with 95 % intervals. A hollow dot may be luck."
        labels = {measure: heading(measure) or measure for measure in measures}
        absolute = [measure for measure in measures if measure == "payoff"]
        figures[caption] = partial(outcome.plot, labels, groups[0], absolute=absolute)
    if len(results.timeline):
        figures["The first path, over time."] = results.plot
    records = results.records
    if recorded := [name for name in records.select_dtypes("number") if name != "time"]:
        caption = "What the model's hooks recorded on the first path. All of it is in records.csv."
        figures[caption] = partial(_plot_records, records, recorded[:_MOST_RECORDS])
    if not answer:
        return Findings([run, "They have no measures to compare."], figures)
    return Findings(answer, figures, method=[f"{run} Measures are means over wake-ups."])


def _plot_records(records: pd.DataFrame, columns: list[str]) -> Figure:
    from beliefsim.simulator.plots import colour, new_figure, plain

    figure, axes = new_figure(len(columns), height=1.7, sharex=True)
    for each, name in zip(axes, columns, strict=True):
        rows = records.dropna(subset=[name])
        style = "o-" if len(rows) < 40 else "-"
        each.plot(rows.time, rows[name], style, color=colour(0), linewidth=1.2, markersize=3)
        each.set_ylabel(plain(str(name).replace("_", " ")))
    axes[-1].set_xlabel("time")
    figure.align_ylabels()
    return figure


def _leading(outcome: Outcome) -> list[str]:
    """Up to three measures: what agents aim at, a user's own, and the parts of the aim."""
    summary = outcome.results.summary
    finite = (summary.abs() < math.inf).any()
    known = [name for name in summary if name not in _COUNTS and finite[name]]
    own = [name for group in outcome.sim.groups.values() for name in _own_measures(group.template)]
    wanted = [name for name in dict.fromkeys([*_AIMS, *own, *_PARTS]) if name in known]
    return (wanted or known)[:3]


def _own_measures(agent: object) -> list[str]:
    """The measures that a user's own classes declare."""
    own = [kind for kind in type(agent).__mro__ if not kind.__module__.startswith("beliefsim.")]
    return [name for kind in own for name in vars(kind).get("measures", ())]


def _ranking(outcome: Outcome, measure: str) -> str:
    words, aim = f"mean {_words(measure, {})}", _AIMS.get(measure, "highest")
    means = {group: outcome.mean(measure, group) for group in outcome.groups}
    known = [group for group, mean in means.items() if not math.isnan(mean)]
    first, *others = sorted(known, key=means.__getitem__, reverse=aim == "highest")
    level = outcome.estimate(measure, first).words()
    if not others:
        return f"The {words} is {level} for {first}{ONE_PATH * (outcome.paths == 1)}."
    mean = Estimate(means[first]).words()
    unit = "" if measure == "payoff" else None  # a payoff has no natural zero

    def against(group: str) -> str:
        gap = outcome.compare(measure, first, group)
        return gap.than(f"for {group}", "higher", "lower", unit)

    if outcome.paths == 1:
        return f"The {words} is {mean} for {first}, {against(others[-1])}."
    leaders = outcome.best(measure, lowest=aim == "lowest")
    if len(leaders) == 1:
        gaps = listed([against(group) for group in dict.fromkeys([others[0], others[-1]])])
        return f"The {words} is {aim} for {first}, at {mean}: {gaps}."
    if len(leaders) < len(known):
        tied = listed(leaders, "or") if len(leaders) <= _MOST_NAMED else f"one of {len(leaders)}"
        beaten = [group for group in others if group not in leaders][-1]
        return (
            f"The {words} is {aim} for {tied}, which cannot be told apart: for {first} it is "
            f"{against(beaten)}."
        )
    return f"No group stands out in {words}: for {first} it is {mean}, {against(others[-1])}."


def completed(
    findings: Findings, outcome: Outcome, leading: Sequence[str], paths: Paths | None
) -> Findings:
    """A scenario's own findings, with the table of means, the method and what was varied.

    `paths` are those of a plain run, and None for a study.
    """
    study, answer, figures = outcome.study, list(findings.answer), dict(findings.figures)
    method = [*_about_paths(outcome, paths), *findings.method]
    leading = leading or _leading(outcome)
    if study is not None and study.parameters and leading:
        point, words = first_point(study), _words(leading[0], findings.headings)
        changes = [s for name in study.parameters for s in effects(study, name, leading[0], words)]
        answer = [*changes, *(f"With {point}: {first}" for first in answer[:1]), *answer[1:]]
        caption = f"Each group at each value. The other figures are for {point}."
        figures = {caption: partial(_plot_study, study, leading, findings.headings), **figures}
    if outcome.paths == 1:
        answer = _doubted_once(answer)
    name = "intervals" if paths and study else "summary"
    title = f"Means over {outcome.paths} paths, with 95 % intervals"
    table = outcome.results.summary if study is None else study.summary
    return replace(
        findings,
        answer=answer,
        figures=figures,
        method=method,
        tables={name: table, **findings.tables},
        printed=(*findings.printed, name),
        titles={name: title if outcome.paths > 1 else "Means on one path", **findings.titles},
    )


def _doubted_once(answer: list[str]) -> list[str]:
    """The answer with one warning that it is from a single path, in place of one at each number."""
    marked = next((k for k, sentence in enumerate(answer) if ONE_PATH in sentence), None)
    plain = [sentence.replace(ONE_PATH, "") for sentence in answer]
    if marked is not None and "One path" not in plain[marked]:
        plain[marked] = f"{plain[marked].removesuffix('.')}, on a single path, which may be luck."
    return plain


def _plot_study(
    study: Study, measures: Sequence[str], headings: Mapping[str, str | None]
) -> Figure:
    from beliefsim.simulator.plots import plain

    figure = study.plot(measures)
    for axes, measure in zip(figure.axes, measures, strict=True):
        axes.set_ylabel(plain(_words(measure, headings)))
    return figure


def _about_paths(outcome: Outcome, paths: Paths | None) -> list[str]:
    from beliefsim.environments import Replay

    if outcome.paths == 1:
        option = "--replications" if paths is None else "--answer-paths"
        return [f"One path cannot tell a difference from luck. For intervals, add {option} 10."]
    lighter = listed(
        [f"--{as_option(name)} {v}" for name, v in paths.lighter.items()] if paths else []
    )
    allowance = "; rankings and percentage gaps allow for comparing every pair of groups"
    several = allowance * (len(outcome.groups) > 2)
    sentences = [
        f"Numbers are means over {outcome.paths} simulated paths"
        f"{f', each made lighter with {lighter}' * bool(lighter)}. Brackets hold 95 % "
        f"intervals{several}."
    ]
    if outcome.options.get("data") is not None or isinstance(outcome.sim.environment, Replay):
        sentences.append("Every path has the same data, so the intervals do not cover other data.")
    if paths:
        size = " at full size" * bool(lighter)
        sentences.append(f"summary.csv and the other saved tables are the first path{size}.")
    return sentences


def _words(measure: str, headings: Mapping[str, str | None]) -> str:
    """A measure's name within a sentence."""
    words = (heading(measure, headings) or measure).partition(",")[0]
    return words[0].lower() + words[1:]
