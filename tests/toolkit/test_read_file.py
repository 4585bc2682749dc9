import io
import os
import re
import tracemalloc
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foldline import FoldlineError
from foldline._base import tokenizer
from foldline.toolkit import Limits, _reading
from tests.fake import Say

from .conftest import WIRES, Loop

LINES = "".join(f"line {n} of the file\n" for n in range(1, 101))


@pytest.mark.parametrize(
    "saved",
    [
        "één\n\n二\n",
        "één\r\n\r\n二\r\n",
        "één\r\r二\r",
        "\ufefféén\n\n二\n",
        "één\n\n二",
        "\ufefféén\r\n\r\n二",
    ],
)
def test_every_way_of_saving_a_file_gives_the_same_lines(kit, root, saved):
    (root / "a.txt").write_bytes(saved.encode())
    assert kit.read_file("a.txt") == "1\téén\n2\t\n3\t二"
    assert kit.read_file("a.txt", limit=1) == "1\téén\n[Lines 1-1 of 3. Go on with offset=2.]"
    assert kit.read_file("a.txt", offset=3) == "3\t二\n[Lines 3-3 of 3. That is the end.]"


@given(st.text("ab\n", max_size=30), st.integers(0, 12), st.integers(1, 7))
@settings(max_examples=120)
def test_lines_are_right_wherever_the_chunks_end(text, skipped, chunk):
    lines, file = text.splitlines(), io.StringIO(text)
    line = lines[skipped] if skipped < len(lines) else None
    with patch.object(_reading, "_CHUNK", chunk):
        assert _reading._skip_lines(file, skipped) == min(skipped, len(lines))
        assert _reading._take_line(file, 3) == (None if line is None else (line[:3], len(line)))
        assert _reading._skip_lines(file, 99) == len(lines[skipped + 1 :])


def test_the_size_gate_holds_only_without_a_range(kit, root):
    (root / "big.log").write_bytes(b"123456789\n" * 30_000)
    with pytest.raises(FoldlineError, match=r"300,000 bytes.*262,144.*offset=1 and limit="):
        kit.read_file("big.log")
    assert kit.read_file("big.log", offset=1).endswith(
        "2000\t123456789\n[Lines 1-2000 of 30000. Go on with offset=2001.]"
    )


@pytest.mark.parametrize("tokens", [100, 333])
def test_following_the_offsets_gives_every_line_once(kit, root, tokens):
    (root / "a.txt").write_text(LINES)
    kit.limits.read_tokens = tokens
    seen, offset = [], 1
    while offset:
        page = kit.read_file("a.txt", offset)
        assert tokenizer.count(page) <= tokens
        *lines, note = page.split("\n")
        assert note.startswith(f"[Lines {offset}-{offset + len(lines) - 1} of 100.")
        seen += lines
        offset = (found := re.search(r"offset=(\d+)", note)) and int(found[1])
    assert seen == [f"{n}\t{line}" for n, line in enumerate(LINES.splitlines(), 1)]


def test_a_long_line_is_cut_by_characters_and_then_by_tokens(kit, root):
    (root / "a.js").write_text("漢" * 5000 + "\nend", "utf-8")
    assert kit.read_file("a.js") == f"1\t{'漢' * 2000} [3000 more characters]\n2\tend"
    kit.limits.read_tokens = 100
    page = kit.read_file("a.js")
    assert tokenizer.count(page) <= 100
    assert re.fullmatch(r"1\t漢+ \[49\d\d more characters\]\n.*offset=2.\]", page)


@pytest.mark.parametrize("line", [b"0123456789" * 6 + b"\n", b"one endless line "])
def test_memory_does_not_grow_with_the_file(kit, root, line):
    (root / "huge").write_bytes(line * (32 * 2**20 // len(line)) + b"\nlast")
    tracemalloc.start()
    try:
        kit.read_file("huge", offset=1, limit=2)
        assert tracemalloc.get_traced_memory()[1] < 8 * 2**20
    finally:
        tracemalloc.stop()


def test_refusals_name_their_cause(kit, root):
    (root.parent / "secret").write_text("no")
    (root / "link").symlink_to(root.parent / "secret")
    (root / "up").symlink_to(root.parent)
    (root / "loop").symlink_to("loop")
    (root / "folder").mkdir()
    (root / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    (root / "wide.txt").write_text("from PowerShell", "utf-16")
    (root / "a.txt").write_text("one\n")
    os.mkfifo(root / "pipe")
    for arguments, cause in [
        (["../secret"], "outside the workspace"),
        ([str(root.parent / "secret")], "outside the workspace"),
        (["link"], "outside the workspace"),
        (["up/secret"], "outside the workspace"),
        (["loop/../link"], "outside the workspace|Cannot read"),
        (["~/.profile"], "outside the workspace"),
        (["loop"], "Cannot read loop"),
        (["folder"], "is a folder"),
        (["pipe"], "a pipe"),
        (["a.png"], "binary"),
        (["wide.txt"], "UTF-16"),
        (["none"], "no file none"),
        (["a.txt/b"], "no file a.txt/b"),
        (["a\0b"], "not a valid path"),
        (["a" * 5000], "at most 4096"),
        (["a.txt", 2], "has 1 lines, so offset=2 is past its end"),
        (["a.txt", -1], "'offset'.*greater than or equal to 0"),
        (["a.txt", 1, 0], "'limit'.*greater than or equal to 1"),
    ]:
        with pytest.raises(FoldlineError, match=cause):
            kit.read_file(*arguments)


def test_what_stays_inside_the_root_is_read(kit, root):
    (root / "a.txt").write_text("one")
    (root / "link").symlink_to("a.txt")
    (root / "empty").touch()
    (root / "latin").write_bytes(b"caf\xe9")
    for path in ("link", "../root/a.txt", root / "a.txt"):
        assert kit.read_file(path, offset=0) == "1\tone"
    assert kit.read_file("empty") == "[The file is empty.]"
    assert "not UTF-8" in kit.read_file("latin")


def test_a_bad_limit_is_refused_and_changes_nothing():
    limits = Limits(read_lines=5)
    for name, value in (("read_lines", 0), ("read_lines", "9"), ("read_tokens", 9), ("lines", 9)):
        with pytest.raises(FoldlineError, match=name):
            setattr(limits, name, value)
    assert limits == Limits(read_lines=5)


READ = ("read_file", {"path": "a.txt", "limit": 30})


@pytest.mark.parametrize("wire", WIRES)
def test_a_second_read_is_a_stub_only_while_the_first_is_in_view(make_kit, root, wire):
    (root / "a.txt").write_text(LINES)
    loop = Loop(make_kit(window=4000, mode="fit"))
    (first,) = loop.call(READ)
    assert "30\tline 30" in first
    assert loop.call(READ) == loop.call(READ) == [_reading.UNCHANGED]
    loop.chat_until_folded()
    assert loop.call(READ) == [first]
    assert loop.call(READ) == [_reading.UNCHANGED]


def test_a_change_another_file_or_a_rewind_gives_the_text(kit, root):
    (root / "a.txt").write_text(LINES)
    (root / "twin.txt").write_text(LINES)
    loop = Loop(kit)
    (first,) = loop.call(READ)
    assert loop.call(("read_file", {"path": "twin.txt", "limit": 30})) == [first]
    (root / "a.txt").write_text(LINES.replace("line 2 ", "line two "))
    assert "line two" in loop.call(READ)[0]
    (root / "a.txt").write_text(LINES)
    assert loop.call(READ) == [first]
    del loop.items[1:]
    assert loop.call(READ) == [first]


def test_a_page_shrinks_to_the_window_so_the_engine_never_cuts_it(make_kit, root):
    (root / "a.txt").write_text(LINES * 10)
    (page,) = Loop(make_kit(window=2048)).call(("read_file", {"path": "a.txt"}))
    assert "[cut:" not in page
    assert re.search(r"\n\[Lines 1-(\d\d) of 1000. Go on", page)


def test_a_stub_gets_its_text_back_if_the_very_next_call_folds(make_kit, root):
    (root / "a.txt").write_text(LINES)
    loop = Loop(make_kit(window=4000, mode="fit"))
    (first,) = loop.call(READ)
    for n in range(5):
        loop.reply(Say("Once upon a time. " * 80))
        loop.say(f"Another, number {n}.")
    loop.reply(Say("I will look again. " * 200, calls=[READ]))
    loop.items += loop.kit.answer(loop.request)
    assert loop.items[-1]["content"] == _reading.UNCHANGED
    loop.reply()
    assert loop.view.folded and first in loop.provider.seen[-1].results[0]
