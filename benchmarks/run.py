"""Run the benchmarks and print a Markdown table: python benchmarks/run.py [MODULE [TEXT]]."""

import importlib
import sys
from pathlib import Path


def main(module=None, text=""):
    files = sorted(Path(__file__).parent.glob("*.py"))
    names = [module] if module else [f.stem for f in files if "\ndef rows(" in f.read_text()]
    print("| Job | Against | Ours | Theirs | Ratio | Target | |\n|---|---|--:|--:|--:|--:|---|")
    for name in names:
        for row in importlib.import_module(name).rows():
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
