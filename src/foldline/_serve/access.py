"""Who may use the server: keys, the inspector's token, and checks on a request's origin.

Some clients can add a header for their Foldline key. The others have only the field for the
provider's key, which then holds `FOLDLINE_KEY:PROVIDER_KEY`, or the Foldline key alone if the
upstream needs none.
"""

import asyncio
import hashlib
import hmac
import ipaddress
import os
import re
from collections.abc import Mapping
from itertools import chain
from weakref import WeakKeyDictionary, WeakSet

from aiohttp.web import Request
from multidict import CIMultiDict
from pydantic import SecretStr

from foldline._base import paths
from foldline._base.errors import FoldlineError, Forbidden
from foldline._base.settings import Settings
from foldline._serve import peers
from foldline._store.tenants import SOLE

HEADER = "X-Foldline-Key"
# Where OpenAI's, Anthropic's, Azure's and Google's clients put an API key.
_API_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
# A gateway's key may be in a header of any such name. The client's own headers hold none.
_CREDENTIAL = re.compile(
    r"(?i)(?!(x-)?(anthropic|claude|stainless|idempotency|proxy)-).*(auth|key|token|secret|cookie)"
)
# Printable ASCII, except the colon that separates it from the provider's key.
_VALID_KEY = re.compile(r"[!-9;-~]+")
_HOST = re.compile(r"(?:\[(.+)\]|([^:]+))(?::\d+)?")
# On these paths llama.cpp and vLLM show every user's prompts and figures, without a key.
_SHARED_PATHS = {"slots", "metrics"}
_owners_connections: "WeakSet[asyncio.Transport]" = WeakSet()
_SHELL_URL = "ANTHROPIC_BASE_URL"
_shell_urls: "WeakKeyDictionary[asyncio.Transport, str]" = WeakKeyDictionary()


class Unauthorized(FoldlineError):
    status = 401
    code = "invalid_foldline_key"


class NoToken(FoldlineError):
    status = 401
    code = "invalid_inspector_token"


class Keys:
    """Foldline's own keys. They are looked up by hash, which prevents timing attacks."""

    def __init__(self, settings: Settings, *, required: bool = False) -> None:
        self.required = required or bool(settings.keys)
        self._tenants = {
            _hash(_checked(key, f"A key of {tenant}")): tenant
            for tenant, keys in settings.keys.items()
            for key in keys
        }
        key = settings.metrics_key
        self._metrics = _hash(_checked(key, "metrics_key")) if key else None
        if self._metrics in self._tenants:
            raise FoldlineError("metrics_key must differ from every tenant's key.")

    def admit(self, request: Request) -> tuple[str, Request]:
        """The request's tenant, and a copy of the request without its Foldline key."""
        if not self.required and HEADER not in request.headers:
            return SOLE, request
        headers = CIMultiDict[str]()
        given: dict[str, str | None] = {}
        for name, value in request.headers.items():
            if name.lower() == HEADER.lower():
                given[value] = self._tenants.get(_hash(value))
                continue
            if name.lower() in _API_KEY_HEADERS:
                scheme, key, rest = _split(value)
                if tenant := self._tenants.get(_hash(key)):
                    given[key] = tenant
                    if not rest:
                        continue
                    value = scheme + rest
            headers.add(name, value)
        if not self.required:
            return SOLE, request.clone(headers=headers)
        tenant = _only_tenant(set(given.values()))
        places = (request.path, *chain(*request.query.items(), *headers.items()))
        if any(key in place for key in given for place in places):
            raise FoldlineError(
                "The Foldline key is also in the URL or another header, "
                "and would reach the upstream."
            )
        return tenant, request.clone(headers=headers)

    def is_operator(self, request: Request) -> bool:
        """Whether the request may read every tenant's metrics."""
        offered = (_split(request.headers.get(name, ""))[1] for name in (HEADER, *_API_KEY_HEADERS))
        return not self.required or any(_hash(key) == self._metrics for key in offered)


def check_token(request: Request, token: str | None) -> None:
    """Without keys, only the token keeps the machine's other accounts out of the inspector."""
    given = request.headers.get(HEADER, "").encode(errors="replace")
    if not token or not hmac.compare_digest(given, token.encode()):
        raise NoToken(
            "The inspector needs its token. Open the link that Foldline printed as it started, "
            "or run `foldline inspect`."
        )


async def check_meant_for(request: Request, marks: str, upstream: str) -> None:
    """`setup claude` outranks the client's shell. Refuse a call that was meant for another host."""
    if (transport := request.transport) and transport not in _shell_urls:
        ports = _ports(transport)
        _shell_urls[transport] = await asyncio.to_thread(peers.variable, *ports, _SHELL_URL)
    shell = _shell_urls[transport] if transport else ""
    if paths.same_server(shell, upstream):
        return  # Its key would have gone there anyway, however often it rotates.
    keys = (value for name, value in request.headers.items() if value and _CREDENTIAL.match(name))
    # What Claude Code starts inherits our base URL, which says nothing of its key.
    if shell and f"/{paths.name_of(upstream)}" not in shell:
        cause = f"{_SHELL_URL} in your shell names another server"  # It may hold a password.
    elif any(set(marks.split(".")).isdisjoint(paths.marks_of(key)) for key in keys):
        cause = "its key may be another provider's"
    else:
        return
    # Claude Code shows its own words for a 401, or for any error that says "x-api-key".
    raise FoldlineError(
        f"This call was not sent to {upstream}, where `foldline setup claude` sends every call: "
        f"{cause}. To follow your shell, use `foldline run -- claude`. If you do mean that "
        f"upstream, set {_SHELL_URL} to it. `foldline setup claude` in that shell records its key."
    )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_host(headers: Mapping[str, str]) -> None:
    """Refuse DNS rebinding: such a page reaches 127.0.0.1, but sends its own name as the Host."""
    match = _HOST.fullmatch(headers.get("Host", ""))
    if not match or not is_loopback(match[1] or match[2]):
        raise Forbidden("The Host header must name 127.0.0.1 or localhost.")


def check_origin(headers: Mapping[str, str]) -> None:
    """Refuse cross-site requests. A browser's plain GET has no Origin, but has Sec-Fetch-Site."""
    if "Origin" in headers or headers.get("Sec-Fetch-Site", "none") != "none":
        raise Forbidden("Requests from web pages are refused (Origin or Sec-Fetch-Site is set).")


def check_private(path: str) -> None:
    """Refuse to relay a tenant's request to a path that shows other tenants' data."""
    if shared := _SHARED_PATHS.intersection(re.split(r"[/\\;]", path.lower())):
        raise Forbidden(f"The upstream's /{min(shared)} tells of other tenants, so is not relayed.")


async def check_owner(request: Request) -> None:
    """Without keys, every call gets the owner's memory, so admit only that OS account and root.

    Only Linux says which account opened a connection.
    """
    transport = request.transport
    if not peers.SOCKET_TABLES[0].exists() or transport in _owners_connections:
        return
    if transport:
        accounts = await asyncio.to_thread(peers.accounts, *_ports(transport))
        if accounts and accounts <= {0, os.geteuid()}:
            _owners_connections.add(transport)
            return
    raise Forbidden(
        "This Foldline has a memory, so it serves only the OS account that runs it. "
        "To share it, give each account a key with the setting `keys`."
    )


def _ports(transport: asyncio.Transport) -> tuple[int, int]:
    return transport.get_extra_info("peername")[1], transport.get_extra_info("sockname")[1]


def _only_tenant(tenants: set[str | None]) -> str:
    if None in tenants:
        raise Unauthorized(f"The key in {HEADER} is not one of this Foldline's.")
    if len(tenants) > 1:
        raise Unauthorized("The request holds the keys of two tenants.")
    if not (tenant := next(iter(tenants), None)):
        raise Unauthorized(
            f"A Foldline key is needed, and no known one was sent. Put it in the header {HEADER}, "
            "or give FOLDLINE_KEY:PROVIDER_KEY as the API key."
        )
    return tenant


def _split(value: str) -> tuple[str, str, str]:
    """An API key header's scheme, its Foldline key and its provider key."""
    scheme = value[:7] if value.lower().startswith("bearer ") else ""
    key, _, rest = value.removeprefix(scheme).partition(":")
    return scheme, key.strip(), rest.strip()


def _checked(key: SecretStr, name: str) -> str:
    if not _VALID_KEY.fullmatch(key.get_secret_value()):
        raise FoldlineError(f"{name} holds a space, a colon or a character outside ASCII.")
    return key.get_secret_value()


def _hash(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
