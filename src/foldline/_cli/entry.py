"""The program's entry point: the root command, `--version`, and how errors are printed."""

import io
import os
import sys
from typing import Annotated

import typer

from foldline._base.errors import FoldlineError

app = typer.Typer(
    name="foldline",
    help="Keep a long LLM conversation inside the window, with a stable prefix and nothing lost.",
    epilog="Start with `foldline run -- AGENT`, or `foldline serve --upstream URL`. "
    "Each command has its own --help.",
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # A pretty traceback would print local variables, and those hold conversations and keys.
    pretty_exceptions_enable=False,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"foldline {version('foldline')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Python gives None for a stream that was closed, as by `<&-`.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A conversation or a path may hold any character, whatever the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="foldline")
    except FoldlineError as error:
        print(f"foldline: {error}", file=sys.stderr)
        sys.exit(1)
