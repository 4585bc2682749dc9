"""`foldline compact`."""

from contextlib import closing
from typing import Annotated

import typer

from foldline._base.errors import FoldlineError
from foldline._cli import options


def compact(
    conversation: options.Conversation,
    focus: Annotated[
        str, typer.Option(metavar="TEXT", help="What the brief should keep most of.")
    ] = "",
    window: options.Window = None,
    summarizer: options.Summarizer = None,
    summarizer_model: options.SummarizerModel = None,
    store: options.StorePath = None,
    tenant: options.Tenant = None,
    config: options.Config = None,
) -> None:
    """Fold a conversation now. Its next request gets the shorter view."""
    from foldline._engine import Core
    from foldline._serve.tenants import require_store

    settings = options.tenant_settings(
        config,
        tenant,
        window=window,
        summarizer=summarizer,
        summarizer_model=summarizer_model,
        store=store,
        run_jobs=False,
    )
    require_store(settings)
    with closing(Core(settings)) as core:
        compacted = core.compact(conversation, focus)
    if compacted.outcome == "failed":
        raise FoldlineError(compacted.message)
    print(compacted.message)
