"""Read a request's body, compressed or not, under caps on its bytes and on its values."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, islice

from aiohttp import web

from foldline._base.errors import FoldlineError, TooLarge
from foldline._base.jsonutil import marks

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BODY_BYTES = 128 * 2**20
# The three bytes of "[]," take seventy once parsed, and parsing blocks every other call.
MAX_VALUES = 2_000_000
_TOO_LARGE = f"The request body exceeds {MAX_BODY_BYTES // 2**20} MiB."
# No more than MAX_VALUES, so that a body of one piece needs no check.
_PIECE = 2**20
# The decoder holds its window in memory. 8 MiB is enough for every level up to 19.
_ZSTD: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 23}


async def read(request: web.Request) -> bytes:
    """Read under the size cap. aiohttp's own `read` copies the body three times."""
    pieces, size = [], 0
    if (request.content_length or 0) <= MAX_BODY_BYTES:
        async for piece in request.content.iter_any():
            if (size := size + len(piece)) > MAX_BODY_BYTES:
                break
            pieces.append(piece)
        else:
            return b"".join(pieces)
    pieces.clear()  # The refusal's traceback would keep them in memory.
    raise TooLarge(_TOO_LARGE)


def decode(data: bytes, encoding: str) -> bytes:
    """A large body is first checked piece by piece, so that refusing it takes no memory."""
    encoding = encoding.strip().lower() or "identity"
    if encoding not in _DECODERS:
        raise FoldlineError(f"Content-Encoding must be one of {', '.join(_DECODERS)}.")
    pieces = partial(_DECODERS[encoding], data)
    try:
        if len(start := list(islice(pieces(), 2))) < 2:
            return b"".join(start)
        if _size(pieces()) > MAX_VALUES:
            _check_values(pieces)
        return data if encoding == "identity" else b"".join(pieces())
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        # Not the error's own text, which may quote the body into the log.
        raise FoldlineError(f"The body is not valid {encoding}, or is cut short.") from None


def _size(pieces: Iterable[bytes]) -> int:
    size = 0
    for piece in pieces:
        if (size := size + len(piece)) > MAX_BODY_BYTES:
            raise TooLarge(_TOO_LARGE)
    return size


def _check_values(pieces: Callable[[], Iterator[bytes]]) -> None:
    """Refuse too many JSON values, by counting commas and brackets outside strings."""
    if all(count <= MAX_VALUES for count in accumulate(map(marks, pieces()))):
        return
    count, in_string, escape = 0, False, b""
    for piece in pieces():
        plain = (escape + piece).replace(b"\\\\", b"").replace(b'\\"', b"")
        parts, escape = plain.split(b'"'), b"\\" * plain.endswith(b"\\")
        # UTF-16 has other escapes, so there the marks in strings count too.
        count += marks(piece if b"\0" in piece else b"".join(parts[in_string::2]))
        in_string ^= len(parts) % 2 == 0
        if count > MAX_VALUES:
            raise TooLarge(f"The request body holds more than {MAX_VALUES:,} JSON values.")


def _pieces(file: io.BufferedIOBase) -> Iterator[bytes]:
    return iter(partial(file.read, _PIECE), b"")


def _inflated(data: bytes) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    # In pieces, since zlib copies the input that it has not yet used.
    for packed in _pieces(io.BytesIO(data)):
        while not inflater.eof and (piece := inflater.decompress(packed, _PIECE)):
            packed = inflater.unconsumed_tail
            yield piece


_DECODERS: dict[str, Callable[[bytes], Iterator[bytes]]] = {
    "identity": lambda data: _pieces(io.BytesIO(data)),
    "gzip": lambda data: _pieces(gzip.GzipFile(fileobj=io.BytesIO(data))),
    "deflate": _inflated,
    "zstd": lambda data: _pieces(zstd.ZstdFile(io.BytesIO(data), options=_ZSTD)),
}
