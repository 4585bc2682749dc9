"""A request body is unpacked within limits on its size and its number of values."""

import contextlib
import gzip
import tracemalloc
import zlib

import pytest

from foldline import FoldlineError
from foldline._base import jsonutil
from foldline._base.errors import TooLarge
from foldline._serve import body

MIB = 2**20
PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": body.zstd.compress}


@contextlib.contextmanager
def memory_under(most):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("encoding", PACKERS)
def test_a_body_that_unpacks_past_the_cap_is_refused_without_being_held(encoding, monkeypatch):
    monkeypatch.setattr(body, "MAX_BODY_BYTES", 20 * MIB)
    packed = PACKERS[encoding](bytes(21 * MIB))
    with memory_under(10 * MIB), pytest.raises(TooLarge):
        body.decode(packed, encoding)


@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
def test_millions_of_tiny_values_are_refused_before_they_are_parsed(codec):
    text = r'["\\", "\"", [' + "[]," * body.MAX_VALUES + "0]]"
    with pytest.raises(TooLarge, match="values"):
        body.decode(body.zstd.compress(text.encode(codec)), "zstd")


@pytest.mark.parametrize("encoding", ["identity", *PACKERS])
def test_commas_and_brackets_in_a_string_are_no_values(encoding):
    # The unit's odd length puts a piece's end at several places in the escapes.
    data = jsonutil.dumps({"text": '[{,"\\,,,,' * 500_000})
    assert body.decode(PACKERS.get(encoding, bytes)(data), encoding) == data


def test_a_zstd_window_that_would_hold_the_whole_body_is_refused():
    packer = body.zstd.ZstdCompressor(options={body.zstd.CompressionParameter.window_log: 27})
    with pytest.raises(FoldlineError, match="zstd"):
        body.decode(packer.compress(b"{}") + packer.flush(), "zstd")
