"""`wrap`: drive an exchange for each model call, under an SDK client's HTTP layer."""

import sys
from typing import Any, TypeVar

from foldline._base.errors import FoldlineError
from foldline._engine.api import Engine
from foldline.integrations._sdk.shared import WrappedClient

Client = TypeVar("Client")


def wrap(client: Client, engine: Engine | None = None, **settings: Any) -> Client:
    """A copy of an `openai` or `anthropic` client, sync or async, that acts as the proxy does.

    Give an `Engine` to share, or the keyword settings that one takes. The copy sends through the
    original's own HTTP client, and closing it leaves the original and a given engine open.
    """
    sdk: Any = client
    inner = getattr(sdk, "_client", None)
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in type(inner).__mro__}
    # The SDK brought its HTTP library, under either name, so Foldline need not depend on it.
    name = next((name for name, _ in bases if name in ("httpx2", "httpx")), None)
    if not name or not hasattr(sdk, "with_options"):
        raise FoldlineError(f"Give an openai or anthropic client, not {type(client).__name__}.")
    if isinstance(getattr(inner, "shared", None), WrappedClient):
        raise FoldlineError("This client is already wrapped.")
    if engine is not None and (settings or not isinstance(engine, Engine)):
        raise FoldlineError("Give either an Engine or keyword settings.")
    if "upstream" in settings:
        raise FoldlineError("A wrapped client's upstream is its own base_url.")

    if (name, "AsyncClient") in bases:
        from foldline.integrations._sdk.awaited import http_client
    else:
        from foldline.integrations._sdk.blocking import http_client
    owned, engine = engine is None, engine or Engine(**settings)
    shared = WrappedClient(sys.modules[name], inner, engine, owned, str(sdk.base_url))
    wrapped: Client = sdk.with_options(http_client=http_client(shared))
    return wrapped
