"""Times one peer in its own environment: python -m peers NAME AGENTS STEPS [once]."""

import importlib
import json
import sys

from harness import timed

name, n, steps, *once = sys.argv[1:]
simulate = importlib.import_module(f"peers.with_{name}").simulate


def run():
    return simulate(int(n), int(steps))


print(json.dumps(run() if once else timed(run)))
