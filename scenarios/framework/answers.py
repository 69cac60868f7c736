"""What can be said of any model: how its groups compare, and what a varied option changes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from .estimates import ONE_PATH, Comparison, Estimate, listed
from .findings import Findings, Outcome, by_path
from .running import Paths
from .tables import heading

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from beliefsim.simulator import Study

_AIMS = {"loss": "lowest", "payoff": "highest"}
_PARTS = ("spending_rate", "tracking_error", "rt", "accuracy")
_COUNTS = ("n", "wakeups")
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
    if not answer:
        return Findings([run, "They measure nothing else."], figures)
    return Findings(answer, figures, method=[f"{run} Measures are means over wake-ups."])


def _leading(outcome: Outcome) -> list[str]:
    """Up to three measures: what agents aim at, a user's own, and the parts of the aim."""
    summary = outcome.results.summary
    known = [name for name in summary if name not in _COUNTS and summary[name].notna().any()]
    own = [name for group in outcome.sim.groups.values() for name in _own_measures(group.template)]
    wanted = [name for name in dict.fromkeys([*_AIMS, *own, *_PARTS]) if name in known]
    return (wanted or known)[:3]


def _own_measures(agent: object) -> list[str]:
    """The measures that a user's own classes declare."""
    own = [kind for kind in type(agent).__mro__ if not kind.__module__.startswith("beliefsim.")]
    return [name for kind in own for name in vars(kind).get("measures", ())]


def _ranking(outcome: Outcome, measure: str) -> str:
    words, aim = _words(measure, {}), _AIMS.get(measure, "highest")
    means = {group: outcome.mean(measure, group) for group in outcome.groups}
    known = [group for group, mean in means.items() if not math.isnan(mean)]
    first, *others = sorted(known, key=means.__getitem__, reverse=aim == "highest")
    level = outcome.estimate(measure, first).words()
    if not others:
        return f"The {words} of {first} is {level}{ONE_PATH * (outcome.paths == 1)}."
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
        point = listed([_setting(study.runs, name, 0) for name in study.parameters])
        effects = [_effect(study, name, leading[0], findings.headings) for name in study.parameters]
        answer = [*filter(None, effects), *(f"With {point}: {s}" for s in answer[:1]), *answer[1:]]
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
    lighter = listed([f"{_flag(name)} {v}" for name, v in paths.lighter.items()] if paths else [])
    several = ", which allow for comparing every pair of groups" * (len(outcome.groups) > 2)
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


def _effect(study: Study, name: str, measure: str, headings: Mapping[str, str | None]) -> str:
    """What an option's last value changes against its first, with the others at their first."""
    runs = study.runs
    for other in study.parameters:
        if other != name:
            runs = runs[runs[other].factorize(use_na_sentinel=False)[0] == 0]
    levels = runs[name].factorize(use_na_sentinel=False)[0]
    if not levels.any():
        return ""
    before, after = (by_path(runs[levels == k], [measure])[measure] for k in (0, levels.max()))
    before, after = before.align(after, join="inner")
    among = len(before.columns) * len(study.parameters)
    gaps = {group: Comparison.of(after[group], before[group], among) for group in before}
    gaps = {group: gap for group, gap in gaps.items() if not math.isnan(gap.gap.value)}
    if not gaps:
        return ""
    unit = "" if measure == "payoff" else None
    parts: list[str] = []
    same: dict[str, list[str]] = {"not clearly changed": [], "unchanged": []}
    for group, gap in gaps.items():
        size, bracket, interval = gap.than("", "higher", "lower", unit).partition(" (")
        if gap.gap.value == 0 and not gap.gap.high > 0:
            same["unchanged"].append(group)
        elif not gap.sign and not math.isnan(gap.gap.low):
            same["not clearly changed"].append(group)
        else:
            parts.append(f"{size} for {group}{bracket}{interval}")
    parts += [f"{words} for {listed(groups)}" for words, groups in same.items() if groups]
    if len(gaps) > _MOST_NAMED + 1:
        signs = [gap.sign for gap in gaps.values()]
        parts = [f"clearly higher for {signs.count(1)} of {len(signs)} groups"]
        parts.append(f"clearly lower for {signs.count(-1)}")
    return (
        f"With {_setting(runs, name, -1)} in place of {_level(runs, name, 0)}, the "
        f"{_words(measure, headings)} is {listed(parts)}."
    )


def _setting(runs: pd.DataFrame, name: str, place: int) -> str:
    return f"{_flag(name).removeprefix('--')} {_level(runs, name, place)}"


def _level(runs: pd.DataFrame, name: str, place: int) -> str:
    level: Any = runs[name].unique()[place]
    return f"{level:.12g}" if isinstance(level, float) else str(level)


def _flag(name: str) -> str:
    return "--" + name.removesuffix("_parameter").replace("_", "-")


def _words(measure: str, headings: Mapping[str, str | None]) -> str:
    """A measure's name within a sentence."""
    words = (heading(measure, headings) or measure).partition(",")[0]
    return words[0].lower() + words[1:]
