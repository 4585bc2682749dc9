"""The path under which a proxy serves each of its upstreams."""

import hashlib
import re
from urllib.parse import urlsplit

PREFIX = "/foldline/"
# For an agent whose own automatic compaction is off, so that no fold need come before it.
SOLE_PREFIX = "/foldline-only/"
NAMED = re.compile(rf"(?P<prefix>{PREFIX}|{SOLE_PREFIX})(?P<name>[^/?]*)")


def name_of(base_url: str) -> str:
    """It follows from the URL, so a path that an agent keeps never comes to mean another host."""
    host = re.sub(r"[^a-z0-9.]", "-", urlsplit(base_url).hostname or "")
    return f"{host}-{hashlib.sha256(base_url.encode()).hexdigest()[:8]}"


def through(address: str, base_url: str, *, sole: bool = False) -> str:
    """The base URL to give a client. It ends as before, since some clients read that."""
    return address + (SOLE_PREFIX if sole else PREFIX) + name_of(base_url) + urlsplit(base_url).path
