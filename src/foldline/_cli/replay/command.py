"""`foldline replay`."""

import gc
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from foldline._base.errors import FoldlineError
from foldline._cli import options
from foldline._cli.options import Flags, takes
from foldline._cli.output import Progress, plain_line, progress_bar

if TYPE_CHECKING:
    from foldline._base.settings import Settings
    from foldline._cli.replay.run import Replay, ReplayResult

T = TypeVar("T")
Fail = Callable[[str], None]

Paths = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE_OR_FOLDER",
        help="Logs of Claude Code, Codex, pi or mini-swe-agent, or plain message lists.",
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
Inspect = Annotated[
    bool, typer.Option("--inspect", help="Open every call in the inspector, in place of a report.")
]


@takes("window", "mode")
def replay(
    flags: Flags,
    paths: Paths,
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
    if show is not None and (compare or len(paths) > 1 or paths[0].is_dir()):
        raise FoldlineError("--show takes one file, and does not go with --compare.")
    if inspecting and (as_json or compare or show is not None):
        raise FoldlineError("--inspect does not go with --json, --compare or --show.")
    if not inspecting and (port or no_browser):
        raise FoldlineError("--port and --no-browser go with --inspect.")

    failures = []

    def fail(cause: str) -> None:
        failures.append(cause)
        print(f"foldline: {plain_line(cause)}", file=sys.stderr)

    if inspecting:
        _inspect(paths, settings, port, not no_browser, fail)
    elif show is None:
        _report(paths, settings, as_json, compare, fail)
    else:
        try:
            _show(paths[0], settings, as_json, show)
        except FoldlineError as error:
            fail(str(error))
    raise typer.Exit(1 if failures else 0)


def _each_log(
    paths: list[Path], settings: "Settings", fail: Fail, work: "Callable[[Replay, Progress], T]"
) -> "Iterator[tuple[Path, Replay, T]]":
    """Run `work` on each log under a progress bar. One failure does not stop the others."""
    from foldline._cli.replay.logs.read import logs_in
    from foldline._cli.replay.run import Replay

    for path, log in logs_in(paths, fail):
        try:
            with progress_bar(path.name) as progress:
                replayed = Replay(log, settings)
                result = work(replayed, progress)
        except FoldlineError as error:
            fail(f"{path}: {error}")
        else:
            yield path, replayed, result


def _report(
    paths: list[Path], settings: "Settings", as_json: bool, compare: bool, fail: Fail
) -> None:
    from foldline._cli.replay import report

    results: list[ReplayResult] = []
    measured = _each_log(paths, settings, fail, lambda each, bar: each.measure(compare, bar))
    for path, _, result in measured:
        if as_json:
            print(json.dumps(report.as_json(path, result, compare)), flush=True)
        else:
            print(("\n" if results else "") + report.as_text(path, result), flush=True)
        results.append(result)
    if len(results) > 1 and not as_json:
        print("\n" + report.total_text(results))


def _inspect(paths: list[Path], settings: "Settings", port: int, browser: bool, fail: Fail) -> None:
    from foldline._cli import service
    from foldline._cli.replay import report
    from foldline._cli.replay.run import Recording

    recording, calls = Recording(settings), 0
    with closing(recording.core):
        for path, replayed, notes in _each_log(paths, settings, fail, recording.add):
            calls += replayed.calls
            print(report.without_figures(path, replayed, notes) + "\n", flush=True)
        if calls:
            service.show(recording.core, port, browser)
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
    print(json.dumps(body) if as_json else view_text(wire, body, number, replayed.calls))
