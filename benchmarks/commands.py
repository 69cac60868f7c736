"""The command line and the scripts, from launch to exit, against stated limits."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
from harness import Limit, timed

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
COMMAND = [sys.executable, "-c", "from beliefsim.scenarios.cli import main; main()"]
FEW_SECONDS = 5


def launch(*words, start=COMMAND, **options):
    subprocess.run([*start, *map(str, words)], check=True, stdout=subprocess.DEVNULL, **options)


def warm(limit, *words, **options):
    return timed(lambda: launch(*words, **options), repeats=1)[0], limit


def help_page():
    return warm(0, "--help")[0], warm(0, start=[sys.executable, "-c", "import numba"])[0]


def first_ever():
    with tempfile.TemporaryDirectory() as empty:
        start = time.perf_counter()
        launch("news", env={**os.environ, "NUMBA_CACHE_DIR": empty})
        return time.perf_counter() - start, 9


def with_report(readers, *words):
    """The seconds taken, and the size of the report in megabytes."""
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        launch("news", "--readers", readers, "--seed", 1, "--out", out, *words)
        seconds = time.perf_counter() - start
        assert pd.read_csv(Path(out, "summary.csv")).n.sum() == readers
        return seconds, Path(out, "report.html").stat().st_size / 1e6


def real_series():
    views = (DATA / "wikipedia_log_views.csv").resolve(strict=True)
    launch("news", "--readers", 4, "--data", views)  # compiles
    return with_report(10**5, "--data", views)[0], 30


def survey():
    return warm(60, "forecasts", "--data", (DATA / "spf_inflation.csv").resolve(strict=True))


def rows():
    limit = f"{FEW_SECONDS} s"
    for name in ("news", "choice", "drug-testing", "advice", "forecasts"):
        yield Limit(f"`beliefsim {name}`", limit, 1, partial(warm, FEW_SECONDS, name))
    script = [sys.executable, "-m", "beliefsim.scenarios.news"]
    yield Limit("The news scenario as a script", limit, 1, partial(warm, FEW_SECONDS, start=script))
    yield Limit("`beliefsim --help`", "`import numba`", 1, help_page)
    yield Limit("`beliefsim news`, the first ever run", "9 s", 1, first_ever)
    yield Limit("The Wikipedia series, 10⁵ readers", "30 s", 1, real_series)
    yield Limit("`beliefsim forecasts --data` on the survey", "60 s", 1, survey)
    yield Limit("A report on 10⁶ readers", "5 MB", 1, lambda: (with_report(10**6)[1], 5), "MB")
