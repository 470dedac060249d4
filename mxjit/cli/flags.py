"""The options of `fit` as flags, and the arguments that several commands have."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

from mxjit.fitting.kinds import SWITCH
from mxjit.fitting.options import Option

Command: TypeAlias = Callable[..., None]

Formula = Annotated[str, typer.Argument(metavar="FORMULA", help="LaTeX, Unicode or ASCII.")]
Data = Annotated[str, typer.Argument(metavar="DATA", help="A table's file, or - for standard input.")]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `mxjit train --out`.")]
ShowProgress = Annotated[bool, typer.Option(help="Show a bar on a terminal.", show_default=False)]


def with_flags(options: Collection[Option]) -> Callable[[Command], Command]:
    """Give a command these flags. Those that were used reach it as the dict `options`, ready for `fit`."""

    def decorated(command: Command) -> Command:
        @functools.wraps(command)
        def flagged(**given: Any) -> None:
            used = [(each, value) for each in options if (value := given.pop(each.name)) not in (None, [], ())]
            command(**given, options={each.name: _value(each, value) for each, value in used})

        own = inspect.signature(command, eval_str=True).parameters
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for name, each in own.items() if name != "options"]
        flagged.__dict__["__signature__"] = inspect.Signature([*parameters, *map(_parameter, options)])
        return flagged

    return decorated


def _value(option: Option, given: Any) -> object:
    return given if option.kind is SWITCH else option.parsed(given if option.kind.repeats else [given])


def _parameter(option: Option) -> inspect.Parameter:
    kind, is_switch = option.kind, option.kind is SWITCH
    # Typer itself names a switch --name/--no-name.
    flags, metavar = ((), None) if is_switch else (option.flags, kind.metavar)
    flag = typer.Option(*flags, metavar=metavar, help=option.description, show_default=False)
    annotation: Any = bool | None if is_switch else list[str] | None if kind.repeats else str | None
    return inspect.Parameter(
        option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[annotation, flag]
    )
