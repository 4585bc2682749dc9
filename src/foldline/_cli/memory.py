"""`foldline memory`: see what is remembered, give consent, and undo."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from foldline._base.errors import FoldlineError, NotFound
from foldline._cli.options import Flags, takes
from foldline._cli.output import commit_row, plain_line, print_table, spelled_out

if TYPE_CHECKING:
    from foldline.memory import Memory

app = typer.Typer(
    help="See what is remembered, accept a model's change, or undo one.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

User = Annotated[str | None, typer.Option(metavar="ID", help="Use this end user's own memory.")]
Ids = Annotated[
    list[str],
    typer.Argument(metavar="ID", help="A commit's id from `foldline memory log`, or its start."),
]


@app.command("list")
@takes("memory", "tenant")
def list_files(flags: Flags, user: User = None) -> None:
    """Show the files, any cuts, and what waits for consent."""
    opened = _open(flags, user)
    rows = [
        (file.name, str(file.tokens), "pinned" * file.pinned, file.description)
        for file in opened.files()
        if not file.problem
    ]
    if rows:
        print_table([("NAME", "TOKENS", "", "DESCRIPTION"), *rows])
    else:
        print(f"No Markdown files in {opened.folder}.")
    for cut in opened.pinned().cuts:
        print(plain_line(cut))
    if waiting := opened.waiting():
        print("\nWaiting for your consent (`foldline memory show|accept|revert ID`):")
        print_table([commit_row(commit) for commit in waiting])


@app.command()
@takes("memory", "tenant")
def show(
    flags: Flags,
    what: Annotated[
        str | None, typer.Argument(metavar="NAME|ID", help="A file's name, or a commit's id.")
    ] = None,
    user: User = None,
) -> None:
    """Print a file, a commit, or what a new conversation is told."""
    opened = _open(flags, user)
    if what is None:
        text = opened.pinned().text
    else:
        try:
            text = opened.read(what)
        except NotFound:
            if not re.fullmatch(r"[\da-fA-F]{4,64}", what.strip()):
                raise
            text = opened.diff(what)
    print(spelled_out(text.removesuffix("\n")))


@app.command()
@takes("memory", "tenant")
def log(
    flags: Flags,
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Only the commits to this file.")
    ] = None,
    limit: Annotated[
        int,
        typer.Option(
            "--limit", "-n", min=1, max=10**9, metavar="N", help="The most commits to show."
        ),
    ] = 50,
    user: User = None,
) -> None:
    """Show the commits, and the messages that each one cites."""
    opened = _open(flags, user)
    commits = ([] if name else opened.waiting()[::-1]) + opened.log(name, limit)
    if commits:
        print_table([("ID", "TIME", "BY", "CHANGE", "EVIDENCE"), *map(commit_row, commits)])
    else:
        print(f"No commits{f' to {name}' if name else ''} in {opened.folder}.")


@app.command()
@takes("memory", "tenant")
def accept(flags: Flags, ids: Ids, user: User = None) -> None:
    """Let a model's change to system/ take effect."""
    opened = _open(flags, user)
    for id in ids:
        if commit := opened.accept(id):
            print(plain_line(f"Accepted {id}: {', '.join(commit.names)} changed in {commit.id}."))
        else:
            print(f"Accepted {id}, which the memory already said.")


@app.command()
@takes("memory", "tenant")
def revert(flags: Flags, ids: Ids, user: User = None) -> None:
    """Undo one commit, or decline a change that waits."""
    opened = _open(flags, user)
    for id in ids:
        if commit := opened.revert(id):
            print(plain_line(f"Reverted {id}: {', '.join(commit.names)} changed in {commit.id}."))
        else:
            print(f"Declined {id}.")


def _open(flags: Flags, user: str | None) -> "Memory":
    from foldline.memory._memory import configured

    settings = flags.tenant_settings()
    if not settings.memory:
        raise FoldlineError("Memory is off. Name a folder with --memory or the setting `memory`.")
    memory = configured(settings.memory, settings)
    return memory if user is None else memory.for_user(user)
