"""The token that opens a keyless inspector, and the links that give it to its owner alone.

A token expires with its process, so it is useless to the next listener on the port. It travels in
a link's fragment, which browsers never send, and then in a header: a cookie would go to every port
of the host.
"""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from html import escape
from typing import TextIO

import platformdirs

from foldline._serve.inspector import PREFIX

_REDIRECT = (
    '<!doctype html><meta charset="utf-8"><title>Foldline</title>'
    '<meta http-equiv="refresh" content="0;url={0}"><a href="{0}">Open the inspector</a>\n'
)


@dataclass(frozen=True)
class Link:
    address: str
    # Only for the owner: it holds the token, if there is one.
    direct: str
    # For a log or a command line, which other accounts may read.
    public: str

    def for_stream(self, stream: TextIO) -> str:
        return self.direct if _is_private(stream) else self.public


@contextmanager
def published(address: str, token: str | None) -> Iterator[Link]:
    """Within this context, a file that only its owner can read redirects to the inspector."""
    page = f"{address}{PREFIX}/"
    if token is None:
        yield Link(address, page, page)
        return
    direct = f"{page}#token={token}"
    text = _REDIRECT.format(escape(direct))
    file = platformdirs.user_state_path("foldline") / f"inspector-{address.rpartition(':')[2]}.html"
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
            draft.write(text.encode())
        os.replace(draft.name, file)
        public = file.absolute().as_uri()
    except OSError:  # A service may have no home, and must start all the same.
        public = page
    try:
        yield Link(address, direct, public)
    finally:
        with suppress(OSError):
            # A new process may have taken the port while this process finished its calls.
            if file.read_bytes() == text.encode():
                file.unlink()


def _is_private(stream: TextIO) -> bool:
    """A terminal or an owner-only file. A pipe may lead to a log that everyone can read."""
    if stream.isatty():
        return True
    try:
        mode = os.fstat(stream.fileno()).st_mode
    except OSError:
        return False
    return stat.S_ISREG(mode) and not mode & 0o077
