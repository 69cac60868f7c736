"""Command-line options, read off a function's signature."""

import ast
import inspect
import re
import shlex
import types
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Union, Unpack, get_args, get_origin, get_type_hints

import click

FOLDER = click.Path(file_okay=False, path_type=Path)

_OPPOSITES = {"day-first": "month-first"}


class _Literal(click.ParamType):
    """For an argument of unknown type: a Python literal if it is one, and otherwise text."""

    name = "value"

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        if isinstance(param.default, int | float) and re.fullmatch(r"[-\d.]+,[-\d.,]+", str(value)):
            self.fail(f"write one number, with a point for decimals, not {value}.", param, ctx)
        try:
            return ast.literal_eval(value) if isinstance(value, str) else value
        except (ValueError, SyntaxError):
            return value


def named_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Its parameters, with one for each key of a `**keywords: Unpack[SomeTypedDict]`."""
    named = []
    for each in inspect.signature(function, eval_str=True).parameters.values():
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            named.append(each)
        elif each.kind == each.VAR_KEYWORD and get_origin(each.annotation) is Unpack:
            hints = get_type_hints(get_args(each.annotation)[0], include_extras=True)
            named += [
                inspect.Parameter(name, each.KEYWORD_ONLY, default=None, annotation=hint)
                for name, hint in hints.items()
            ]
    return named


@dataclass(frozen=True)
class Argument:
    """What a function's signature says of one argument.

    Attributes:
        kind: Its type: the first, if there are several. `None` if nothing tells.
        marks: What else its `Annotated[...]` holds.
    """

    name: str
    kind: Any
    default: Any
    marks: tuple[object, ...]
    is_required: bool

    @property
    def has_plain_default(self) -> bool:
        return isinstance(self.default, int | float | str | None)

    @property
    def help(self) -> str | None:
        return next((mark for mark in self.marks if isinstance(mark, str)), None)


def arguments_of(function: Callable[..., Any]) -> list[Argument]:
    """The named arguments of `function`, apart from its seed."""
    return [_argument(each) for each in named_parameters(function) if each.name != "seed"]


def _argument(parameter: inspect.Parameter) -> Argument:
    hint, marks = parameter.annotation, []
    if get_origin(hint) is Annotated:
        hint, *marks = get_args(hint)
    if get_origin(hint) in (Union, types.UnionType):
        hint = get_args(hint)[0]
    default = None if parameter.default is parameter.empty else parameter.default
    if hint is parameter.empty:
        hint = type(default) if isinstance(default, str | bool) else None
    return Argument(
        parameter.name, hint, default, tuple(marks), parameter.default is parameter.empty
    )


def check_given(build: Callable[..., Any], values: Mapping[str, Any]) -> None:
    """Refuse values that leave out an argument which has no default."""
    missing = [a.name for a in arguments_of(build) if a.is_required and values.get(a.name) is None]
    if missing:
        raise ValueError(
            f"build has no default for {' or '.join(missing)}. Give a value, such as "
            f"--{missing[0].replace('_', '-')} 1, or write a default in build."
        )


def options_of(function: Callable[..., Any]) -> dict[str, click.Option]:
    """An option for each named argument of `function`, apart from its seed."""
    return {each.name: _option(each) for each in arguments_of(function)}


def _option(argument: Argument) -> click.Option:
    hint = argument.kind
    flag = argument.name.replace("_", "-")
    kind: Any = hint if hint in (int, float, str, bool) else _Literal()
    if get_origin(hint) is Literal:
        kind = click.Choice(get_args(hint), case_sensitive=False)
    elif hint is Path:
        kind = click.Path(exists=True, dir_okay=False, path_type=Path)
    opposite = f"/--{_OPPOSITES.get(flag, f'no-{flag}')}" if hint is bool else ""
    names = [f"--{flag}{opposite}", argument.name]
    default = argument.default
    if callable(default):  # such as a class, which click would call
        default = partial(getattr, argument, "default")
    return click.Option(names, type=kind, default=default, help=argument.help, show_default=True)


def parse_grid(
    requests: Iterable[str], options: Mapping[str, click.Option]
) -> dict[str, list[Any]]:
    """The values of each `--vary OPTION=V1,V2`, by the argument's name."""
    from beliefsim.simulator.checks import choices

    by_flag = {option.opts[0][2:]: name for name, option in options.items()}
    grid = {}
    for request in requests:
        flag, equals, values = request.partition("=")
        flag = flag.strip().lstrip("-").replace("_", "-")
        if not equals or not values.strip():
            raise ValueError(f"--vary needs OPTION=V1,V2,..., but was given {request!r}.")
        if flag not in by_flag:
            raise ValueError(f"--vary cannot vary {flag!r}. {choices(flag, by_flag)}")
        if by_flag[flag] in grid:
            raise ValueError(f"--vary names {flag} twice. Give all its values at once.")
        option = options[by_flag[flag]]
        parsed = [option.type.convert(value.strip(), option, None) for value in values.split(",")]
        grid[by_flag[flag]] = [str(v) if isinstance(v, Path) else v for v in parsed]
    return grid


def is_default(value: object, option: click.Parameter) -> bool:
    default = option.default() if callable(option.default) else option.default
    return value is default or (value == default) is True  # arrays compare item by item


def as_typed(options: Iterable[click.Parameter], values: Mapping[str, Any]) -> str:
    """The words that give these values, leaving out defaults."""
    words = []
    for option in options:
        value = values.get(str(option.name))
        if value is None or is_default(value, option):
            continue
        if isinstance(value, bool):
            words.append((option.opts if value else option.secondary_opts)[0])
        else:
            for each in value if option.multiple else [value]:
                words += [option.opts[0], str(each)]
    return shlex.join(words)
