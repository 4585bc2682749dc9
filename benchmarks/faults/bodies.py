"""Bodies past a limit are refused quickly, by a proxy whose memory is capped."""

import contextlib
import gzip
import http.client
import json
import resource
import select
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path

from foldline._serve.body import zstd

MIB = 2**20
CAP = 768 * MIB
SECONDS = 20
_HEAD, _TAIL = b'{"model":"fake","messages":[{"role":"user","content":"Hello","x":', b"}]}"


def _deflated(piece, times):
    """After a full flush each block is the same, so gigabytes take no time to pack."""
    packer = zlib.compressobj()
    first, block = (packer.compress(piece) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + block * (times - 1)


def _cases():
    """Each with its body, its headers, its status, and how many are sent at once."""
    blanks = b" " * MIB
    zipped = gzip.compress(blanks) * 4096, {"Content-Encoding": "gzip"}
    yield "a stated length of 1 TiB", b"", {"Content-Length": str(2**40)}, 413, 1
    yield "1 GiB in chunks", (blanks for _ in range(1024)), {}, 413, 1
    yield "4 GiB as gzip", *zipped, 413, 1
    yield "4 GiB as deflate", _deflated(blanks, 4096), {"Content-Encoding": "deflate"}, 413, 1
    as_zstd = {"Content-Encoding": "zstd"}
    yield "4 GiB as zstd", zstd.compress(blanks) * 4096, as_zstd, 413, 1
    yield "the same, 16 at once", zstd.compress(blanks) * 4096, as_zstd, 413, 16
    pieces = [_HEAD + b"[", b"[]," * (MIB // 3), b"0]" + _TAIL]
    head, lists, tail = map(zstd.compress, pieces)
    yield "40 million empty lists, as zstd", head + lists * 120 + tail, as_zstd, 413, 1
    yield "101 levels", _HEAD + b"[" * 101 + b"]" * 101 + _TAIL, {}, 400, 1
    yield "a million levels", _HEAD + b"[" * 10**6 + b"]" * 10**6 + _TAIL, {}, 400, 1
    yield "a number of a million digits", _HEAD + b"7" * 10**6 + _TAIL, {}, 400, 1
    many = json.dumps({"messages": [{"role": "user", "content": "Hi"}] * 100_001})
    yield "100,001 messages", many.encode(), {}, 413, 1


def bodies(run, _):
    """Oversized, deeply nested and highly compressed bodies, while conversations go on."""
    proxy = run.add_proxy()
    resource.prlimit(proxy.pid, resource.RLIMIT_DATA, (CAP, CAP))
    run.thinking_time = 0.5
    run.begin()
    run.recovery()
    for name, body, headers, status, copies in _cases():
        Path(f"/proc/{proxy.pid}/clear_refs").write_text("5")  # Resets the peak.
        before, started = proxy.memory("VmRSS"), time.monotonic()
        with ThreadPoolExecutor(copies) as pool:
            sent = [pool.submit(_post, proxy.port, body, headers) for _ in range(copies)]
        seconds, got = time.monotonic() - started, {each.result() for each in sent}
        assert proxy.alive, f"{name} ended the proxy"
        more = (proxy.memory("VmHWM") - before) / MIB
        run.notes.append(f"{name}: {', '.join(map(str, got))} in {seconds:.2f} s, {more:+.0f} MiB")
        run.verdict.require("The limits", got == {status} and seconds < SECONDS, run.notes[-1])
        run.struck["bodies"] += copies


def _post(port, body, headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    if not isinstance(body, bytes):
        body = takewhile(lambda _: not select.select([connection.sock], [], [], 0)[0], body)
    with contextlib.closing(connection):
        # The refusal may come before all is sent.
        with contextlib.suppress(ConnectionError):
            connection.request("POST", "/v1/chat/completions", body, headers)
        try:
            with connection.getresponse() as response:
                return response.status if b"Foldline: " in response.read() else "an unclear error"
        except (OSError, http.client.HTTPException):
            return "no answer"
