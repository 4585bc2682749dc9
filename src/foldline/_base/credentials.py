"""Find keys and passwords in text, so that none is stored."""

import re
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from foldline._base import jsonutil
from foldline._base.jsonutil import as_dict, as_text
from foldline._base.markup import one_line

_SECRET = re.compile(
    r"\b(?:[sr]k[-_](?=[\w-]{0,200}[A-Za-z\d]{20})|gh[pousr]_\w{30}|github_pat_\w{20}|hf_\w{30}"
    r"|xox[abp]-\d|AKIA[A-Z\d]{16}|AIza[\w-]{35}|eyJ[\w-]{10,2000}\.eyJ)"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY|://[^\s:/@]{1,100}:[^\s/@$<{*]{3,200}@",
    re.ASCII,
)
_WHOLE_SECRET = re.compile(
    rf"-----BEGIN [A-Z ]{{0,20}}PRIVATE KEY.*?(?:-----END|\Z)|(?:{_SECRET.pattern})\S*",
    re.ASCII | re.DOTALL,
)
# In an error, these may also be the credentials with which a gateway called its own upstream.
_LABELLED = re.compile(r"(?i)(://(?=[^\s/]{1,300}@)|\bbearer |[?&][\w-]{0,30}(?:key|token)=)\S+")
# Any other header or parameter of a request may hold a credential.
_PUBLIC = re.compile(
    r"(?i)accept.*|content-.*|user-agent|x-stainless-.*|.*-(version|beta|access)|beta"
    r"|host|connection|.*referer|x-title"
)
_SHORTEST_KEY = 4
_ERROR_WIDTH = 600


def has_secret(text: str) -> bool:
    """Whether the text has a credential of a well-known format, which git would keep for good."""
    return bool(_SECRET.search(text))


def without_secrets(text: str) -> str:
    return _WHOLE_SECRET.sub("[secret]", text)


def error_message(body: bytes, url: str, headers: Mapping[str, str]) -> str:
    """The message in a server's error, on one short line, less the credentials of the request."""
    text = body[: 2**16].decode(errors="replace")
    if value := jsonutil.parsed(text):
        # Gemini's endpoint wraps its error in a list.
        outer = as_dict(value[0] if isinstance(value, list) else value)
        error = outer.get("error") or outer.get("detail") or outer
        said = as_text(error) or as_text(as_dict(error).get("message"))
        text = said or jsonutil.dumps(value).decode()
    for key in sorted(_keys(url, headers), key=len, reverse=True):
        # A placeholder such as "none" is masked only as a whole word.
        edge = r"\b" if len(key) < 8 and key.isalnum() else ""
        text = re.sub(edge + re.escape(key) + edge, "[secret]", text)
    return one_line(without_secrets(_LABELLED.sub(r"\1[secret]", text)), _ERROR_WIDTH)


def _keys(url: str, headers: Mapping[str, str]) -> set[str]:
    """Each word of a request's headers and URL that may be a credential."""
    parts = urlsplit(url)
    fields = [*headers.items(), *(pair.partition("=")[::2] for pair in parts.query.split("&"))]
    values = [parts.password or "", *(v for name, v in fields if not _PUBLIC.fullmatch(name))]
    words = {word for v in values for word in re.findall(r'[^\s,;=:"]+', f"{v} {unquote(v)}")}
    return {word for word in words if len(word) >= _SHORTEST_KEY} - {"Bearer", "bearer", "Basic"}
