"""`foldline list` and `foldline forget`."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from foldline._base.errors import FoldlineError, NotFound
from foldline._cli import options
from foldline._cli.output import commit_row, local_time, print_table

if TYPE_CHECKING:
    from foldline._base.settings import Settings
    from foldline._store import Store


def list_conversations(
    store: options.StorePath = None, tenant: options.Tenant = None, config: options.Config = None
) -> None:
    """Show the stored conversations, newest first."""
    from foldline._base.markup import one_line
    from foldline._store import Store
    from foldline._wire import WIRES

    address = options.tenant_settings(config, tenant, store=store).store
    found = []
    if Store.exists(address):
        with closing(Store(address)) as opened:
            found = opened.conversations()
    if not found:
        print(f"No conversations in {Store.shown(address)}.")
        return
    rows = [("ID", "UPDATED", "MODEL", "MESSAGES", "CALLS", "FOLDS", "OPENING")]
    for each in found:
        opening = one_line(WIRES[each.wire].read(each.opening).text, 50)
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


def forget(
    conversation: Annotated[
        str | None,
        typer.Argument(metavar="CONVERSATION", help="Its id from `foldline list`, or a point."),
    ] = None,
    user: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Erase all of this end user's conversations and memory."),
    ] = None,
    store: options.StorePath = None,
    memory: options.MemoryFolder = None,
    tenant: options.Tenant = None,
    config: options.Config = None,
) -> None:
    """Erase a conversation, or an end user, for good.

    A conversation's folds, summaries and threads go with it, and every message that no other one
    holds. The memory commits that cite it stay, and are listed.
    """
    from foldline._serve.tenants import require_store
    from foldline._store import Store

    if (conversation is None) == (user is None):
        raise FoldlineError("Give either a conversation's id or --user ID.")
    settings = options.tenant_settings(config, tenant, store=store, memory=memory)
    require_store(settings)
    with closing(Store(settings.store)) as opened:
        if conversation is not None:
            _forget_conversation(opened, settings, conversation)
        elif user is not None:
            _forget_user(opened, settings, user)


def _forget_conversation(store: "Store", settings: "Settings", name: str) -> None:
    from foldline._store import erase, names
    from foldline.memory import Memory
    from foldline.memory._people import Memories

    people, user = names.remembered_by(store, name), store.end_user(name)
    id, removed, sharers = erase.forget(store, name)
    print(f"Forgot {id} and the {removed} messages that it alone held.")
    if sharers:
        print(f"Its start is still stored, as part of {', '.join(sharers)}.")
    if not settings.memory:
        if people:
            print("It had a memory. `foldline memory log --memory FOLDER` shows what cites it.")
        return
    memories = Memories(Memory(settings.memory))
    for memory in dict.fromkeys(map(memories.of, [user, *people])):
        if commits := memory.citing(id):
            where = "" if memory is memories.main else f" --memory {memory.folder}"
            print(f"These memory commits cite it. `foldline memory revert ID{where}` undoes one:")
            print_table([commit_row(commit)[:4] for commit in commits])


def _forget_user(store: "Store", settings: "Settings", user: str) -> None:
    from foldline._base import people
    from foldline._store import erase, names
    from foldline.memory import Memory
    from foldline.memory._people import Memories

    person = people.named(user)
    conversations = store.conversations_of(person)
    if not settings.memory and any(names.remembered_by(store, id) for id in conversations):
        raise FoldlineError("That user has a memory too. Name its folder with --memory.")
    erase.forget_all(store, conversations)
    had_memory = bool(settings.memory and Memories(Memory(settings.memory)).erase(person))
    if not conversations and not had_memory:
        raise NotFound(f"Nothing is stored for the user {user[:60]!r}.")
    count = f"{len(conversations):,} conversation{'s' * (len(conversations) != 1)}"
    print(f"Forgot that user's {count}{' and memory' * had_memory}.")
