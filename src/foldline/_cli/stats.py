"""`foldline stats`."""

import json
import time
from contextlib import closing
from typing import Annotated

import typer

from foldline._cli import options
from foldline._cli.output import stats_report

Days = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=100_000, help="Count only the last N days.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def stats(
    days: Days = None,
    as_json: AsJson = False,
    store: options.StorePath = None,
    tenant: options.Tenant = None,
    config: options.Config = None,
) -> None:
    """Show the totals of calls, folds, cache hits and money.

    The bill is given with and without Foldline.
    """
    from foldline._store import Store, totals

    address = options.tenant_settings(config, tenant, store=store).store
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
