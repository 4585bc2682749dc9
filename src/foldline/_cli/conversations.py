"""`foldline list` and `foldline forget`."""

from contextlib import closing

from foldline._cli import options
from foldline._cli.tables import commit_row, local_time, print_table


def list_conversations(
    store: options.StorePath = None, tenant: options.Tenant = None, config: options.Config = None
) -> None:
    """Show the stored conversations, newest first."""
    from foldline._fold.markup import one_line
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
    conversation: options.Conversation,
    store: options.StorePath = None,
    memory: options.MemoryFolder = None,
    tenant: options.Tenant = None,
    config: options.Config = None,
) -> None:
    """Remove a conversation for good.

    Its folds, summaries and threads go with it, and every message that no other one holds.
    The memory commits that cite it stay, and are listed.
    """
    from foldline._store import Store, erase
    from foldline._store.names import had_memory
    from foldline._tenants.places import require_store

    settings = options.tenant_settings(config, tenant, store=store, memory=memory)
    require_store(settings)
    with closing(Store(settings.store)) as opened:
        remembered = had_memory(opened, conversation)
        id, removed, sharers = erase.forget(opened, conversation)
    print(f"Forgot {id} and the {removed} messages that it alone held.")
    if sharers:
        print(f"Its start is still stored, as part of {', '.join(sharers)}.")
    if settings.memory:
        from foldline.memory import Memory

        if commits := Memory(settings.memory).citing(id):
            print("These memory commits cite it. `foldline memory revert ID` undoes one:")
            print_table([commit_row(commit)[:4] for commit in commits])
    elif remembered:
        print("It had a memory. `foldline memory log --memory FOLDER` shows what cites it.")
