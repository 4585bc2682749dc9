"""`foldline export`."""

import os
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldline._base.errors import FoldlineError, NotFound
from foldline._cli import options

if TYPE_CHECKING:
    from foldline._base.settings import Settings
    from foldline._store import Conversation, Store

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


def export(
    conversations: Names = None,
    folder: Folder = None,
    to: Target = None,
    store: options.StorePath = None,
    tenant: options.Tenant = None,
    config: options.Config = None,
) -> None:
    """Print conversations' originals as JSON lines, or copy the store.

    A proxy may be using it meanwhile.
    """
    from foldline._serve.tenants import chosen, require_store, stored
    from foldline._store import Store

    settings = options.load_settings(config, store=store)
    if to is not None:
        if conversations or folder:
            raise FoldlineError("--to copies the whole store: give no conversation or --folder.")
        _copy(stored(settings, tenant), to)
        return
    own = chosen(settings, tenant)
    require_store(own)
    with closing(Store(own.store)) as opened:
        known = {each.id: each for each in reversed(opened.conversations())}
        # Every name is checked before anything is written.
        wanted = [(name, opened.resolve(name)) for name in conversations or ()]
        count = 0
        for name, id in wanted or [(id, id) for id in known]:
            with suppress(NotFound, KeyError):  # It was forgotten, or forked, just now.
                _write(_line(opened, name, known[id]), folder, name.strip().lower())
                count += 1
    if folder:
        print(f"Wrote {count:,} conversations to {folder}.")


def _line(store: "Store", name: str, about: "Conversation") -> bytes:
    """The shape of a request, which `foldline replay` reads."""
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
            path.chmod(0o600)  # One that was there keeps its mode otherwise.
            file.write(line)
    except OSError as error:
        raise FoldlineError(f"Cannot write in {folder}: {error.strerror}.") from None


def _copy(tenants: "dict[str, Settings]", to: str) -> None:
    from foldline._base import settings as _settings
    from foldline._serve.tenants import settings_of
    from foldline._store import Store
    from foldline._store.copy import copy

    there = _settings.validate({"store": to}, {"store": "--to"})
    for name, own in tenants.items():
        with (
            closing(Store(own.store)) as old,
            closing(Store(settings_of(there, name).store)) as new,
        ):
            print(f"{new.path}: copied {copy(old, new):,} conversations", flush=True)
