"""The `beliefsim` command. A subcommand's code is imported only when it is run."""

from importlib import import_module

import click

from ..framework.terminal import escape_unprintable
from .built_in import SCENARIOS, scenario_named

_SUMMARIES = {
    **SCENARIOS,
    "explore": "Move sliders in a browser, and watch the population respond.",
    "figures": "Redraw the papers' figures.",
    "run": "Run the build function of your own Python file.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUMMARIES)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_SUMMARIES.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUMMARIES:
            return None
        if cmd_name in SCENARIOS:
            return scenario_named(cmd_name).as_command()
        return import_module(f"beliefsim.scenarios.cli.{cmd_name}").command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="beliefsim")
def main() -> None:
    """Simulate people who pay to learn."""
    escape_unprintable()
