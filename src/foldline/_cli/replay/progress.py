"""A progress bar, where someone is there to see it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from foldline._serve.inspector.terminal import plain_line


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function that takes the steps done and their number."""
    if not sys.stderr.isatty():
        yield lambda done, steps: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(plain_line(label)[-32:], total=None)
        yield lambda done, steps: bar.update(task, completed=done, total=steps)
