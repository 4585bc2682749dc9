"""`foldline doctor`: check the settings, the upstream, the window and the store."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from yarl import URL

from foldline._base import settings as _settings
from foldline._base.errors import FoldlineError
from foldline._base.settings import Settings
from foldline._cli.options import Flags
from foldline._engine.models.limits import listed_window
from foldline._engine.models.probes import Search, is_local
from foldline._serve.access import Keys
from foldline._serve.server import check_address
from foldline._serve.upstream import Upstream
from foldline._store import Store
from foldline._store.database import MEMORY, is_postgres
from foldline._store.tenants import SOLE, settings_of

# "ok", "note" or "FAULT"; what was checked; what was seen, and what to do about it.
Finding = tuple[str, str, str]


def doctor(flags: Flags, model: str) -> int:
    """Print each finding, and return the exit status."""
    faults = 0
    for verdict, subject, text in _check(flags, model):
        print(f"{verdict:<6}{subject}: {text}", flush=True)
        faults += verdict == "FAULT"
    return 1 if faults else 0


def _check(flags: Flags, model: str) -> Iterator[Finding]:
    try:
        settings = flags.settings()
    except FoldlineError as error:
        yield "FAULT", "settings", str(error)
        return
    yield "ok", "settings", str(_settings.Files.find(flags.config))
    if not settings.enabled:
        yield "note", "settings", "`enabled` is false, so requests pass untouched."
    urls = list(filter(None, (settings.upstream, *settings.upstreams.values())))
    for url in urls:
        yield from asyncio.run(_upstream(settings, url, model))
    if not urls:
        presets = ", ".join(_settings.PRESETS)
        yield "FAULT", "upstream", f"none is set. Give --upstream a base URL or one of {presets}."
    yield from _tenants(settings)


def _tenants(settings: Settings) -> Iterator[Finding]:
    try:
        Keys(settings)
        check_address(settings.host, settings.port, settings.upstream, keyed=bool(settings.keys))
    except FoldlineError as error:
        yield "FAULT", "serving", str(error)
    for name in settings.keys or [SOLE]:
        yield _store(settings_of(settings, name).store)


async def _upstream(settings: Settings, url: str, model: str) -> list[Finding]:
    upstream, search = Upstream(url), Search(url, model)
    try:
        listing = upstream.url(URL("/v1/models"))
        async with asyncio.timeout(15), upstream.request("GET", listing) as answer:
            reached = _judge_response(url, answer.status, answer.content_type)
        await upstream.ask(search)
    except (FoldlineError, TimeoutError) as error:
        cause = str(error) or f"{url} does not answer."
        return [("FAULT", "upstream", f"{cause} Start the server, or correct the URL.")]
    finally:
        await upstream.aclose()
    return [reached, _window(settings, url, model, search)]


def _judge_response(url: str, status: int, content_type: str) -> Finding:
    if status in (401, 403):
        return "ok", "upstream", f"{url} answers, and wants a key, which your client sends."
    if status >= 500:
        return "FAULT", "upstream", f"{url} answers {status}. Let it load, or look in its log."
    if 300 <= status < 400 or (status == 200 and content_type == "text/html"):
        return "FAULT", "upstream", f"{url} gives a redirect or a web page. Use the API's base URL."
    if status != 200:
        advice = "If calls fail too, check the URL's path, such as /v1."
        return "note", "upstream", f"{url} answers {status} when asked for its models. {advice}"
    return "ok", "upstream", f"{url} answers."


def _window(settings: Settings, url: str, model: str, search: Search) -> Finding:
    configured, found = settings.for_model(model).window or settings.window, search.window
    if configured and found and found.tokens < configured:
        advice = "Remove the setting, or restart the server with more."
        return "FAULT", "window", f"{configured} is set, but the server has {found}. {advice}"
    if configured or found:
        return "ok", "window", f"{configured} (config)" if configured else str(found)
    if search.probe:
        advice = "It is asked again before each call. Load the model, or give --model."
        return "note", "window", f"{search.probe.server} does not say yet. {advice}"
    if model and not is_local(url) and (listed := listed_window(model)):
        return "ok", "window", f"{listed}, unless the upstream states another."
    advice = "Set `window`." if model else "Give --model, or set `window`."
    return "note", "window", f"unknown, so it may be learnt only from an overflow error. {advice}"


def _store(address: str) -> Finding:
    if address == MEMORY:
        return "note", "store", "in memory, so folds are lost when Foldline stops."
    path = None if is_postgres(address) else Path(address).expanduser().absolute()
    if path:
        address = str(path)
        # SQLite writes its log beside the file.
        folder = next(parent for parent in path.parents if os.path.exists(parent))
        if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
            return "FAULT", "store", f"{folder} is not a folder that you can write. Give --store."
    try:
        if not Store.exists(address):
            return "ok", "store", f"{Store.shown(address)} will be made at the first start."
        with closing(Store(address)) as store:
            count = len(store.conversations())
    except FoldlineError as error:
        return "FAULT", "store", f"{error} Move it away, or give --store." if path else str(error)
    if path and not os.access(path, os.W_OK):
        return "FAULT", "store", f"{path} is read-only. Run: chmod 600 {path}"
    if path and os.name == "posix" and path.stat().st_mode & 0o077:
        return "FAULT", "store", f"others can read your conversations. Run: chmod 600 {path}"
    return "ok", "store", f"{store.path}, conversations: {count}"
