"""`beliefsim explore`: serves the explorer, for a scenario or a user's own file."""

import contextlib
import os
import threading
import webbrowser
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path

import click

from beliefsim.simulator.checks import choices

from ..explorer.recipes import Model, Recipe, new_seed
from ..framework.options import arguments_of, is_default, options_of
from ..framework.terminal import plain_messages
from .built_in import SCENARIOS, scenario_named
from .model_files import load

_GRACE_SECONDS = 1
_INSTALL = (
    "The explorer needs Bokeh, which the extra `explore` brings. In your clone of beliefsim, run:\n"
    '    pip install ".[explore]"'
)


@click.command("explore", context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[SCENARIO | FILE.py] [OPTIONS]")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: a free one]")
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
def command(words: tuple[str, ...], port: int, no_browser: bool) -> None:
    """Serve a page on which to move sliders, and watch the population respond.

    SCENARIO is news (the default), choice, drug-testing, advice or forecasts. FILE.py has a
    function build(seed=None, ...) that returns a Simulation. --seed and the model's own options,
    such as --readers 100000, give the values to start from.
    """
    if find_spec("bokeh") is None:
        raise click.ClickException(_INSTALL)
    from ..explorer.server import Explorer, serve

    is_named = bool(words) and not words[0].startswith("-")
    name, options = (words[0], words[1:]) if is_named else ("news", words)
    start = partial(starting_point, name, options, new_seed())
    with plain_messages():
        start()  # a mistake in the command belongs on the terminal
        with contextlib.suppress(KeyboardInterrupt):
            serve(Explorer(start), port, partial(_announce, opens=not no_browser))
    # Python waits for the thread that runs the model, which may never return.
    last_resort = threading.Timer(_GRACE_SECONDS, os._exit, [0])
    last_resort.daemon = True
    last_resort.start()


def _announce(address: str, opens: bool) -> None:
    click.echo(f"The explorer is at {address}\nPress Ctrl-C to stop it.")
    if opens:
        webbrowser.open(address)


def starting_point(name: str, options: tuple[str, ...], seed: int) -> tuple[Model, Recipe]:
    """The model as it is now on disk, with the values that the command line gives it."""
    model = _model(name)
    own = options_of(model.scenario.build)
    seeds = click.Option(["--seed"], type=click.IntRange(min=0), default=seed)
    parser = click.Command(name, params=[*own.values(), seeds], add_help_option=False)
    values = parser.make_context(f"beliefsim explore {name}", list(options)).params
    for each in arguments_of(model.scenario.build):
        if not each.has_plain_default and is_default(values[each.name], own[each.name]):
            del values[each.name]  # so that it follows edits of the file
    return model, Recipe(values.pop("seed"), values)


def _model(name: str) -> Model:
    if name in SCENARIOS:
        return Model(scenario_named(name))
    file = Path(name)
    if not file.is_file():
        raise ValueError(f"{name!r} is neither a file nor a scenario. {choices(name, SCENARIOS)}")
    return _loaded(file, file.read_bytes())


@lru_cache(maxsize=1)
def _loaded(file: Path, contents: bytes) -> Model:
    """The contents only tell the cache that the file has been edited."""
    scenario, has_added_horizon = load(file)
    return Model(scenario, file, has_added_horizon)
