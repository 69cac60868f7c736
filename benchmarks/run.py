"""Run the benchmarks and print a Markdown table: python benchmarks/run.py [MODULE [TEXT]]."""

import importlib
import subprocess
import sys
from pathlib import Path


def main(module=None, text=""):
    if module is None:  # a process each, so that no peer's threads or garbage slow a later row
        for file in sorted(Path(__file__).parent.glob("*.py")):
            if "\ndef rows(" in file.read_text("utf-8"):
                print(f"\n### {file.stem}\n", flush=True)
                subprocess.run([sys.executable, __file__, file.stem], check=True)
        return
    print("| Job | Against | Ours | Theirs | Ratio | Target | |\n|---|---|--:|--:|--:|--:|---|")
    for row in importlib.import_module(module).rows():
        if text in row.job:
            print(f"| {row.job} | {row.peer} | {outcome(row)} |", flush=True)


def outcome(row):
    try:
        ours, theirs = row.measure()
    except (ModuleNotFoundError, FileNotFoundError) as missing:
        return f"| | | {row.target:.3g}× | skipped: {missing}"
    verdict = "" if theirs / ours >= row.target else "**missed**"
    cells = f"{shown(ours, row.unit)} | {shown(theirs, row.unit)}"
    return f"{cells} | {shown(theirs / ours, '').strip()}× | {row.target:.3g}× | {verdict}"


def shown(value, unit):
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return f"{float(f'{value:.3g}'):,g} {unit}"


if __name__ == "__main__":
    main(*sys.argv[1:])
