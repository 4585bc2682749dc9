"""`foldline gc`."""

import time
from contextlib import closing
from typing import Annotated

import typer

from foldline._base.errors import FoldlineError
from foldline._cli import options

Days = Annotated[
    str | None,
    typer.Option(
        metavar="N",
        help="Keep what was used in the last N days. By default, the setting `retention_days`.",
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only count what would go.")]


def gc(
    retention_days: Days = None,
    dry_run: DryRun = False,
    store: options.StorePath = None,
    tenant: options.Tenant = None,
    config: options.Config = None,
) -> None:
    """Forget the conversations that have been idle too long.

    It covers every tenant, unless --tenant names one.
    """
    from foldline._serve.tenants import stored
    from foldline._store import Store, erase

    options.require_certain_store(config, store)
    settings = options.load_settings(config, store=store, retention_days=retention_days)
    if (days := settings.retention_days) is None:
        raise FoldlineError("Say how long to keep conversations, with --retention-days.")
    since = time.time() - days * 86400
    for own in stored(settings, tenant).values():
        with closing(Store(own.store)) as opened:
            if dry_run:
                outcome = f"would forget {len(erase.idle(opened, since)):,} conversations"
            else:
                outcome = "forgot {:,} conversations and {:,} messages".format(
                    *erase.expire(opened, since)
                )
            print(f"{opened.path}: {outcome}", flush=True)
