"""The commands that read or change the store: list, pins, forget, compact, stats, export and gc."""

import json
import os
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldline._base.errors import FoldlineError, NotFound
from foldline._cli.options import Flags, takes
from foldline._cli.output import commit_row, counted, local_time, print_table
from foldline._cli.savings import stats_report

if TYPE_CHECKING:
    from foldline._base.settings import Settings
    from foldline._store import Conversation, Store

_NAME = typer.Argument(metavar="CONVERSATION", help="Its id from `foldline list`, or a point.")
Names = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="CONVERSATION", help="Ids from `foldline list`, or points. By default, all."
    ),
]
Folder = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="Write one file for each, in this folder.")
]
Target = Annotated[
    str | None,
    typer.Option(
        metavar="STORE", help="Copy the whole store to a new SQLite file or postgresql:// URL."
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only count what would go.")]
Days = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=100_000, help="Count only the last N days.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def _open(settings: "Settings") -> "closing[Store]":
    """Open a store that must exist already."""
    from foldline._store import Store
    from foldline._store.tenants import require_store

    require_store(settings)
    return closing(Store(settings.store))


@takes("store", "tenant")
def list_conversations(flags: Flags) -> None:
    """Show the stored conversations, newest first."""
    from foldline._base.markup import one_line
    from foldline._store import Store, browse, titles

    address = flags.tenant_settings().store
    found, named = [], {}
    if Store.exists(address):
        with closing(Store(address)) as opened:
            found = opened.conversations()
            about = browse.overviews(opened, [each.id for each in found])
            named = {each.id: titles.of_conversation(opened, each) for each in about}
    if not found:
        print(f"No conversations in {Store.shown(address)}.")
        return
    rows = [("ID", "UPDATED", "MODEL", "MESSAGES", "CALLS", "FOLDS", "OPENING")]
    for each in found:
        opening = one_line(named.get(each.id, ""), 50)
        rows.append(
            (
                each.id,
                local_time(each.updated),
                one_line(each.model, 30),
                str(each.messages),
                str(each.calls),
                str(each.folds),
                (f"(fork of {each.parent}) " if each.parent else "") + opening,
            )
        )
    print_table(rows)


@takes("store", "tenant")
def pins(flags: Flags, conversation: Annotated[str | None, _NAME] = None) -> None:
    """Show what you have pinned in a conversation, or in the 20 newest.

    To take a pin back, send the agent a message of "unpin:" and its handle or some of its words.
    """
    from foldline._base.markup import one_line
    from foldline._fold.brief.pins import marked
    from foldline._wire import WIRES
    from foldline._wire.request import read_items

    rows = []
    with _open(flags.tenant_settings()) as opened:
        for name in [conversation] if conversation else [c.id for c in opened.conversations()[:20]]:
            wire, items, _ = opened.originals(name)
            found = marked(read_items(WIRES[wire], items))
            rows += [(name, pin.quote.handle, one_line(pin.quote.text, 200)) for pin in found]
    if rows:
        print_table([("CONVERSATION", "HANDLE", "PIN"), *rows])
    else:
        print('Nothing is pinned. To pin a message, start it with "pin:".')


@takes("store", "memory", "tenant")
def forget(
    flags: Flags,
    conversation: Annotated[str | None, _NAME] = None,
    user: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Erase all of this end user's conversations and memory."),
    ] = None,
) -> None:
    """Erase a conversation, or an end user, for good.

    A conversation's folds, summaries, threads and automatic notes go with it, and every message
    that no other one holds.
    """
    if (conversation is None) == (user is None):
        raise FoldlineError("Give either a conversation's id or --user ID.")
    flags.require_certain("store", "memory")
    settings = flags.tenant_settings()
    with _open(settings) as opened:
        if conversation is not None:
            _forget_conversation(opened, settings, conversation)
        elif user is not None:
            _forget_user(opened, settings, user)


def _forget_conversation(store: "Store", settings: "Settings", name: str) -> None:
    from foldline._engine import forgetting
    from foldline.memory import Memory

    forgotten = forgetting.forget(store, settings.memory, name)
    print(f"Forgot {forgotten.id} and the {forgotten.messages} messages that it alone held.")
    if forgotten.relatives:
        print(f"That includes its branches and subagents: {', '.join(forgotten.relatives)}.")
    if forgotten.sharers:
        print(f"Its start is still stored, as part of {', '.join(forgotten.sharers)}.")
    for warning in forgotten.warnings:
        print(warning)
    for folder in forgotten.folders:
        ids = forgotten.id, *forgotten.relatives
        if saved := [c for id in ids for c in Memory(folder).citing(id) if c.source.by == "model"]:
            undo = f"foldline memory revert ID --memory {folder}"
            print(f"What the model saved on purpose stays. `{undo}` undoes one:")
            print_table([commit_row(commit)[:4] for commit in saved])


def _forget_user(store: "Store", settings: "Settings", user: str) -> None:
    from foldline._base import people
    from foldline._engine import forgetting

    conversations, had_memory = forgetting.forget_user(store, settings.memory, people.named(user))
    if not conversations and not had_memory:
        raise NotFound(f"Nothing is stored for the user {user[:60]!r}.")
    count = counted(conversations, "conversation")
    print(f"Forgot that user's {count}{' and memory' * had_memory}.")


@takes("window", "summarizer", "summarizer_model", "store", "tenant")
def compact(
    flags: Flags,
    conversation: Annotated[str, _NAME],
    focus: Annotated[
        str, typer.Option(metavar="TEXT", help="What the brief should keep most of.")
    ] = "",
) -> None:
    """Fold a conversation now. Its next request gets the shorter view."""
    from foldline._engine import Core
    from foldline._store.tenants import require_store

    settings = flags.tenant_settings(run_jobs=False)
    require_store(settings)
    with closing(Core(settings)) as core:
        compacted = core.compact(conversation, focus)
    if compacted.outcome == "failed":
        raise FoldlineError(compacted.message)
    print(compacted.message)


@takes("store", "tenant")
def stats(flags: Flags, days: Days = None, as_json: AsJson = False) -> None:
    """Show the totals of calls, folds, cache hits and money.

    The bill is set against that of the agent alone, compacting as it would.
    """
    from foldline._store import Store, totals

    address = flags.tenant_settings().store
    since = time.time() - days * 86_400 if days else 0
    whole, models = totals.Totals(), {}
    if Store.exists(address):
        with closing(Store(address)) as opened:
            whole, models = totals.totals(opened, since), totals.by_model(opened, since)
    if as_json:
        by_model = {name: each.as_json() for name, each in models.items()}
        print(json.dumps(whole.as_json() | {"models": by_model}))
    elif models:
        print(stats_report(whole, models))
    else:
        print(f"No calls in {Store.shown(address)}{' in that time' if days else ''}.")


@takes("store", "tenant")
def export(
    flags: Flags, conversations: Names = None, folder: Folder = None, to: Target = None
) -> None:
    """Print conversations' originals as JSON lines, or copy the store.

    A proxy may be using it meanwhile.
    """
    from foldline._store.tenants import chosen, stored

    settings = flags.settings()
    if to is not None:
        if conversations or folder:
            raise FoldlineError("--to copies the whole store: give no conversation or --folder.")
        _copy(stored(settings, flags.tenant), to)
        return
    with _open(chosen(settings, flags.tenant)) as opened:
        known = {each.id: each for each in reversed(opened.conversations())}
        # Every name is checked before anything is written.
        wanted = [(name, opened.resolve(name)) for name in conversations or ()]
        count = 0
        for name, id in wanted or [(id, id) for id in known]:
            with suppress(NotFound, KeyError):  # Another process forgot or forked it.
                _write(_line(opened, name, known[id]), folder, name.strip().lower())
                count += 1
    if folder:
        print(f"Wrote {count:,} conversations to {folder}.")


def _line(store: "Store", name: str, about: "Conversation") -> bytes:
    """One conversation in the shape of a request body, which `foldline replay` reads."""
    from foldline._base import jsonutil
    from foldline._wire import WIRES

    wire, messages, times = store.originals(name)
    fields = {"id": about.id, "parent": about.parent, "wire": wire, "model": about.model}
    return jsonutil.dumps(fields | {WIRES[wire].history_field: messages, "times": times}) + b"\n"


def _write(line: bytes, folder: Path | None, name: str) -> None:
    if folder is None:
        sys.stdout.buffer.write(line)
        return
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = folder / f"{name}.json"
        with open(path, "wb", opener=lambda p, f: os.open(p, f, 0o600)) as file:
            path.chmod(0o600)  # An existing file would keep its old mode.
            file.write(line)
    except OSError as error:
        raise FoldlineError(f"Cannot write in {folder}: {error.strerror}.") from None


def _copy(tenants: "dict[str, Settings]", to: str) -> None:
    from foldline._base import settings as _settings
    from foldline._store.store import Store, copy
    from foldline._store.tenants import settings_of

    there = _settings.validate({"store": to}, {"store": "--to"})
    for name, own in tenants.items():
        with _open(own) as old, closing(Store(settings_of(there, name).store)) as new:
            print(f"{new.path}: copied {copy(old, new):,} conversations", flush=True)


@takes("retention_days", "store", "tenant")
def gc(flags: Flags, dry_run: DryRun = False) -> None:
    """Forget the conversations that have been idle too long.

    It covers every tenant, unless --tenant names one.
    """
    from foldline._store import erase
    from foldline._store.tenants import stored

    flags.require_certain("store")
    settings = flags.settings()
    if (days := settings.retention_days) is None:
        raise FoldlineError("Say how long to keep conversations, with --retention-days.")
    since = time.time() - days * 86400
    for own in stored(settings, flags.tenant).values():
        with _open(own) as opened:
            if dry_run:
                outcome = f"would forget {len(erase.idle(opened, since)):,} conversations"
            else:
                conversations, messages = erase.expire(opened, since)
                outcome = f"forgot {conversations:,} conversations and {messages:,} messages"
            print(f"{opened.path}: {outcome}", flush=True)
