"""Find the Foldline key in a request, and take it out.

Some clients can add a header. The others have only the field for the provider's key, which then
holds `FOLDLINE_KEY:PROVIDER_KEY`, or the Foldline key alone for an upstream that wants none.
"""

import hmac
from collections.abc import Iterator
from itertools import chain

from aiohttp import web
from multidict import CIMultiDict

from foldline._base.errors import FoldlineError
from foldline._serve.tenants.places import SOLE
from foldline._serve.tenants.tenants import Tenants

HEADER = "X-Foldline-Key"
# Where OpenAI's, Anthropic's, Azure's and Google's clients put a key.
_CARRIERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")


class Unauthorized(FoldlineError):
    status = 401
    code = "invalid_foldline_key"


class NoToken(FoldlineError):
    status = 401
    code = "invalid_inspector_token"


def check_token(request: web.Request, token: str | None) -> None:
    """Without keys, this is all that keeps the machine's other accounts from the inspector."""
    given = request.headers.get(HEADER, "").encode(errors="replace")
    if not token or not hmac.compare_digest(given, token.encode()):
        raise NoToken(
            "The inspector needs its token. Open the link that Foldline printed as it started, "
            "or run `foldline inspect`."
        )


def admit(request: web.Request, tenants: Tenants) -> tuple[str, web.Request]:
    """The request's tenant, and the request as the upstream may see it."""
    if not tenants.keyed and HEADER not in request.headers:
        return SOLE, request
    headers, keys = CIMultiDict[str](), tenants.keys
    given: dict[str, str | None] = {}
    for name, value in request.headers.items():
        if name.lower() == HEADER.lower():
            given[value] = keys.tenant(value)
            continue
        if name.lower() in _CARRIERS:
            scheme, key, rest = _parts(value)
            if tenant := keys.tenant(key):
                given[key] = tenant
                if not rest:
                    continue
                value = scheme + rest
        headers.add(name, value)
    if not tenants.keyed:
        return SOLE, request.clone(headers=headers)
    tenant = _agreed(set(given.values()))
    places = (request.path, *chain(*request.query.items(), *headers.items()))
    if any(key in place for key in given for place in places):
        raise FoldlineError(
            "The Foldline key is also in the URL or another header, and would reach the upstream."
        )
    return tenant, request.clone(headers=headers)


def is_operator(request: web.Request, tenants: Tenants) -> bool:
    """Whether it may read everyone's figures."""
    return not tenants.keyed or any(map(tenants.keys.reads_metrics, _offered(request)))


def _agreed(tenants: set[str | None]) -> str:
    if len(tenants) > 1 and None not in tenants:
        raise Unauthorized("The request holds the keys of two tenants.")
    if None in tenants:
        raise Unauthorized(f"The key in {HEADER} is not one of this Foldline's.")
    if not (tenant := next(iter(tenants), None)):
        raise Unauthorized(
            f"A Foldline key is needed, and no known one was sent. Put it in the header {HEADER}, "
            "or give FOLDLINE_KEY:PROVIDER_KEY as the API key."
        )
    return tenant


def _offered(request: web.Request) -> Iterator[str]:
    return (_parts(request.headers.get(name, ""))[1] for name in (HEADER, *_CARRIERS))


def _parts(value: str) -> tuple[str, str, str]:
    scheme = value[:7] if value.lower().startswith("bearer ") else ""
    key, _, rest = value.removeprefix(scheme).partition(":")
    return scheme, key.strip(), rest.strip()
