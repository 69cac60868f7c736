"""Run the benchmarks, and print the tables of docs/performance.md in Markdown.

python benchmarks/run.py [MODULE[,MODULE...] [TEXT]] runs only some modules, or the rows that hold
TEXT. Progress goes to standard error. A row whose answers disagree is listed, and fails the run.
"""

import importlib
import json
import subprocess
import sys
import tempfile
import time
import traceback
from dataclasses import asdict, dataclass
from pathlib import Path

from harness import Limit

HERE = Path(__file__).parent

# A module that is not named here gets a section to itself, after these.
SECTIONS = {
    "Populations": ["populations"],
    "Agent frameworks, start-up and memory": ["frameworks"],
    "Links and beliefs of one's own": ["links"],
    "Forks, questions and other operations": ["operations"],
    "Jumps and other priors": ["jumps"],
    "Several variables, and attention": ["variables", "attention"],
    "Planning": ["planning"],
    "Paths": ["processes"],
    "Files and calibration": ["data", "files"],
    "Drift-diffusion models": ["diffusion", "experiments", "samplers"],
    "Estimation": ["pooling", "moments"],
    "Advice": ["networks"],
    "Studies": ["studies"],
    "The command line": ["commands"],
    "The explorer": ["explorer"],
}


@dataclass
class Outcome:
    """A row that was run. It has figures unless it was `skipped` or `failed`, which say why."""

    job: str
    peer: str
    target: float
    unit: str
    note: str
    is_race: bool
    ours: float = 0.0
    theirs: float = 0.0
    skipped: str = ""
    failed: str = ""

    @property
    def ratio(self):
        return self.theirs / self.ours

    @property
    def measured(self):
        return not (self.skipped or self.failed)

    def line(self, mark=""):
        """Its line of a table."""
        if self.measured:
            figures = [shown(self.ours, self.unit), shown(self.theirs, self.unit)]
            figures.append(f"{rounded(self.ratio)}×")
            verdict = "**missed**" if self.ratio < self.target else ""
        else:
            figures, verdict = ["", "", ""], "skipped" if self.skipped else "**failed**"
        cells = [self.job + mark, self.peer, *figures, f"{rounded(self.target)}×", verdict]
        return f"| {' | '.join(cells)} |"


def rounded(value):
    return f"{float(f'{value:.3g}'):,g}"


def shown(value, unit):
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return f"{rounded(value)} {unit}"


def measure(row):
    outcome = Outcome(row.job, row.peer, row.target, row.unit, row.note, not isinstance(row, Limit))
    start = time.perf_counter()
    try:
        outcome.ours, outcome.theirs = map(float, row.measure())
    except (ModuleNotFoundError, FileNotFoundError) as missing:
        outcome.skipped = str(missing)
    except Exception as error:  # the other rows are still worth their minutes
        traceback.print_exc()
        outcome.failed = type(error).__name__
    print(f"{outcome.line()} took {time.perf_counter() - start:.0f} s", file=sys.stderr, flush=True)
    return outcome


def measure_module(module, text, file):
    rows = [row for row in importlib.import_module(module).rows() if text in row.job]
    Path(file).write_text(json.dumps([asdict(measure(row)) for row in rows]), "utf-8")


def in_own_process(module, text):
    """A module's outcomes. No peer's threads or garbage are left to slow a later module."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "outcomes.json")
        command = [sys.executable, __file__, "--measure", module, text, file]
        if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
            return [
                Outcome(f"All of {module}.py", "", 1, "", "", False, failed="its process ended")
            ]
        return [Outcome(**fields) for fields in json.loads(file.read_text("utf-8"))]


def table(outcomes, against="Against"):
    """The paragraphs of a table, and of its numbered notes. There are none for no rows."""
    if not outcomes:
        return []
    notes = list(dict.fromkeys(outcome.note for outcome in outcomes if outcome.note))
    marks = {note: f" ({number})" for number, note in enumerate(notes, 1)}
    lines = [
        f"| Job | {against} | Ours | Theirs | Ratio | Target | |",
        "|---|---|--:|--:|--:|--:|---|",
        *(outcome.line(marks.get(outcome.note, "")) for outcome in outcomes),
    ]
    listed = [f"{number}. {note}" for number, note in enumerate(notes, 1)]
    return ["\n".join(block) for block in (lines, listed) if block]


def page(sections):
    """The Markdown for a dict from each section's title to its outcomes."""
    paragraphs = []
    for title, outcomes in sections.items():
        if outcomes:
            paragraphs += [f"## {title}", *table([o for o in outcomes if o.is_race], "Peer")]
            paragraphs += table([o for o in outcomes if not o.is_race], "Limit, or our own job")
    everything = [outcome for outcomes in sections.values() for outcome in outcomes]
    measured = [o for o in everything if o.measured]
    lost = sorted((o for o in measured if o.is_race and o.ratio < 1), key=lambda o: o.ratio)
    missed = sorted((o for o in measured if o.ratio < o.target), key=lambda o: o.ratio / o.target)
    paragraphs += ["## Where a peer is faster", *(table(lost, "Peer") or ["Nowhere."])]
    paragraphs += ["## Missed targets", *(table(missed) or ["None."])]
    if unmeasured := [f"- {o.job}: {o.skipped or o.failed}" for o in everything if not o.measured]:
        paragraphs += ["## Not measured", "\n".join(unmeasured)]
    return "\n\n".join(paragraphs)


def main(modules=None, text=""):
    files = sorted(HERE.glob("*.py"))
    found = [file.stem for file in files if "\ndef rows(" in file.read_text("utf-8")]
    wanted = modules.split(",") if modules else found
    if unknown := [module for module in wanted if module not in found]:
        sys.exit(f"There is no benchmark {unknown[0]!r}. There are {', '.join(found)}.")
    named = {module for members in SECTIONS.values() for module in members}
    layout = SECTIONS | {module.capitalize(): [module] for module in found if module not in named}
    sections = {title: [] for title in layout}
    for title, members in layout.items():
        for module in members:
            if module in wanted:
                sections[title] += in_own_process(module, text)
    print(page(sections))
    if any(outcome.failed for outcomes in sections.values() for outcome in outcomes):
        sys.exit(1)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure_module(*sys.argv[2:])
    else:
        main(*sys.argv[1:])
