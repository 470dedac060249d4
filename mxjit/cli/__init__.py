"""The command line: one file per command. A command imports what it needs when it runs, so start-up stays short."""

from __future__ import annotations

from collections.abc import Sequence

import typer

from mxjit.cli import ask, bench, compare, export, ir, predict, serve, train
from mxjit.cli.terminal import run

app = typer.Typer(
    help="From a formula to a fitted model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command()(train.train)
app.command()(predict.predict)
app.command()(ask.ask)
app.command()(export.export)
app.command()(compare.compare)
app.command()(ir.ir)
app.command()(bench.bench)
app.command()(serve.serve)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, by default that of `sys.argv`, and exit."""
    run(lambda: app(args=arguments, prog_name="mxjit"))
