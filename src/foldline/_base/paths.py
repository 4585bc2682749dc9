"""The path under which a proxy serves each of its upstreams."""

import hashlib
import re
from collections.abc import Collection
from urllib.parse import urlsplit

PREFIX = "/foldline/"
# `-only` is for an agent whose own automatic compaction is off, so that no fold need come first.
# `-keys` lists the marks of the upstream's keys, for a client whose shell may mean another host.
NAMED = re.compile(r"/foldline(?:(?P<sole>-only)|-keys(?P<marks>[\w.]*))?/(?P<name>[^/?]*)")
# The marks of any key of Anthropic's, and of any Claude login, which changes by itself.
ANTHROPIC, LOGIN = "anthropic", "login"


def name_of(base_url: str) -> str:
    """It follows from the URL, so a path that an agent keeps never comes to mean another host."""
    host = re.sub(r"[^a-z0-9.]", "-", urlsplit(base_url).hostname or "")
    return f"{host}-{_digest(base_url)}"


def through(
    address: str, base_url: str, *, sole: bool = False, marks: Collection[str] | None = None
) -> str:
    """The base URL to give a client. It ends as before, since some clients read that."""
    kind = "-only" * sole if marks is None else ".".join(["-keys", *sorted(marks)])
    return f"{address}/foldline{kind}/{name_of(base_url)}{urlsplit(base_url).path}"


def same_server(one: str, other: str) -> bool:
    def plain(url: str) -> str:
        return url.rstrip("/").removesuffix("/v1").replace("://localhost:", "://127.0.0.1:")

    return plain(one) == plain(other)


def marks_of(key: str) -> list[str]:
    """The marks that admit a key. The first is its own, and too short to give the key away."""
    key = re.sub(r"(?i)^bearer\b", "", key.strip()).strip()
    kinds = ((ANTHROPIC, "sk-ant-"), (LOGIN, "sk-ant-oat"))
    return [_digest(key), *(mark for mark, start in kinds if key.startswith(start))]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
