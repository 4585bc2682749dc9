"""`foldline replay`."""

import gc
import json
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldline._base.errors import FoldlineError
from foldline._cli import options
from foldline._cli.options import Flags, takes
from foldline._cli.output import plain_line, progress_bar
from foldline._cli.replay import places

if TYPE_CHECKING:
    from foldline._base.settings import Settings
    from foldline._cli.replay.policies import Engine
    from foldline._cli.replay.run import ReplayResult

Fail = Callable[[str], None]

Paths = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="FILE_OR_FOLDER",
        help="Logs of agents or chats. Without any, those in the usual folders are offered.",
        # One unreadable file must not stop the others.
        readable=False,
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line, for each log.")]
Show = Annotated[
    int | None, typer.Option(metavar="N", help="Print the view at call N, counting from 1.")
]
Compare = Annotated[
    bool, typer.Option("--compare", help="Put the three modes beside simple baselines.")
]
Inspect = Annotated[bool, typer.Option("--inspect", help="Also open every call in the inspector.")]


@takes("window", "mode")
def replay(
    flags: Flags,
    paths: Paths = None,
    as_json: AsJson = False,
    show: Show = None,
    compare: Compare = False,
    inspecting: Inspect = False,
    port: options.InspectorPort = 0,
    no_browser: options.NoBrowser = False,
) -> None:
    """Show what Foldline would have done to your own logs.

    It needs no key, no model and no network, and leaves your store alone.
    """
    settings = flags.settings(store=":memory:")
    # A large log is millions of live objects, so frequent collections double the time to read it.
    gc.set_threshold(200_000)
    if inspecting and (as_json or compare or show is not None):
        raise FoldlineError("--inspect does not go with --json, --compare or --show.")
    if not inspecting and (port or no_browser):
        raise FoldlineError("--port and --no-browser go with --inspect.")
    paths = paths or places.choose()
    if show is not None and (compare or len(paths) > 1 or paths[0].is_dir()):
        raise FoldlineError("--show takes one file, and does not go with --compare.")

    failures = []

    def fail(cause: str) -> None:
        failures.append(cause)
        print(f"foldline: {plain_line(cause)}", file=sys.stderr)

    if inspecting:
        _inspect(paths, settings, port, not no_browser, fail)
    elif show is None:
        _report(paths, settings, fail, as_json, compare)
    else:
        try:
            _show(paths[0], settings, as_json, show)
        except FoldlineError as error:
            fail(str(error))
    raise typer.Exit(1 if failures else 0)


def _report(
    paths: list[Path],
    settings: "Settings",
    fail: Fail,
    as_json: bool = False,
    compare: bool = False,
    shown: "Engine | None" = None,
) -> "list[ReplayResult]":
    """Replay each log under a progress bar. One failure does not stop the others."""
    from foldline._cli.replay import report
    from foldline._cli.replay.logs.read import logs_in
    from foldline._cli.replay.run import Replay

    results: list[ReplayResult] = []
    for path, log in logs_in(paths, fail):
        try:
            with progress_bar(path.name) as progress:
                result = Replay(log, settings).measure(compare, progress, shown, _title(path))
        except FoldlineError as error:
            fail(f"{path}: {error}")
            continue
        if as_json:
            print(json.dumps(report.as_json(path, result, compare)), flush=True)
        else:
            print(("\n" if results else "") + report.as_text(path, result), flush=True)
        results.append(result)
    if len(results) > 1 and not as_json:
        print("\n" + report.total_text(results))
    return results


def _title(path: Path) -> str:
    """The name comes first, since the inspector cuts a long title at its end."""
    return plain_line(f"{path.name} in {path.parent}" if path.parent.parts else path.name)


def _inspect(paths: list[Path], settings: "Settings", port: int, browser: bool, fail: Fail) -> None:
    from foldline._cli import service
    from foldline._cli.replay.policies import Engine
    from foldline._cli.replay.run import ALONE, offline

    shown = Engine(offline(settings))
    with closing(shown.core):
        results = _report(paths, settings, fail, shown=shown)
        if any(result.tallies[ALONE].calls for result in results):
            print()
            service.show(shown.core, port, browser)
        else:
            fail("There is no call to inspect.")


def _show(path: Path, settings: "Settings", as_json: bool, number: int) -> None:
    from foldline._cli.replay.logs.read import read_log
    from foldline._cli.replay.report import view_text
    from foldline._cli.replay.run import Replay

    with progress_bar(path.name) as progress:
        replayed = Replay(read_log(path), settings)
        body = replayed.view_at(number, progress)
    wire = replayed.script.wire
    text = json.dumps(body) if as_json else view_text(wire, body, number, replayed.calls)
    print(text, flush=True)
