"""Files as people save them, damaged files, and files that are no logs."""

import codecs
import gzip
import json

import pytest

from foldline._base.errors import FoldlineError, TooLarge
from foldline._cli.replay.logs.read import read_log
from foldline._cli.replay.logs.source import MAX_BYTES, NotALog, zstd
from tests.cli.replay.logs.samples import (
    CHAT,
    LOGS,
    OUTLINE,
    OUTLINES,
    jsonl,
    outline,
    read,
    read_bytes,
)

SAVED = {
    "bom": lambda records: codecs.BOM_UTF8 + jsonl(records).encode(),
    "crlf": lambda records: jsonl(records).replace("\n", "\r\n").encode(),
    "blank lines": lambda records: ("\n" + jsonl(records).replace("\n", "\n \n")).encode(),
    "no final newline": lambda records: jsonl(records).rstrip().encode(),
    "indented": lambda records: "\n".join(json.dumps(r, indent=2) for r in records).encode(),
    "one array": lambda records: json.dumps(records, indent=2).encode(),
    "zstd": lambda records: zstd.compress(jsonl(records).encode()),
    "gzip": lambda records: gzip.compress(codecs.BOM_UTF8 + jsonl(records).encode()),
}
FIRST = jsonl(CHAT[:1]).encode()


@pytest.mark.parametrize("agent", LOGS)
def test_each_format_is_told_by_content(tmp_path, agent):
    log = read(tmp_path, *LOGS[agent])
    assert (log.agent, outline(log)) == (agent, OUTLINES[agent])


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("agent", ["codex", "chatgpt", "messages"])
def test_the_way_a_file_was_saved_changes_nothing(tmp_path, agent, way):
    assert read_bytes(tmp_path, SAVED[way](LOGS[agent])) == read(tmp_path, *LOGS[agent])


@pytest.mark.parametrize("ending", [b"", b"\r\n"])
def test_a_last_line_cut_at_any_byte_is_left_out_with_a_note(tmp_path, ending):
    whole = jsonl(CHAT).encode()
    last = '{"role": "user", "content": [{"text": "好 \\u00e9 }"}], "a": true, "b": -1.5}'.encode()
    # A newline after half a character is no cut, but an edit.
    for size in range(1, len(last)) if not ending else [1, 5, 8, 44, len(last) - 1]:
        log = read_bytes(tmp_path, whole + last[:size] + ending)
        assert outline(log) == OUTLINE
        assert log.notes == ["The last record, on line 5, is cut short; left out."]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (FIRST + b'{"role": "us\n' + FIRST, "line 2, column 13: not valid JSON"),
        (FIRST + b'{"role": "user"\n' + FIRST, "line 3.*starts on line 2"),
        (FIRST + b'{"role": "user",}', "line 2.*not valid JSON"),
        (FIRST + b"Done.\n", "line 2.*not valid JSON"),
        (FIRST + b'\n{"role": "caf\xe9"}\n', "line 3: the text is not UTF-8"),
        (FIRST + b"7\n", "line 2: expected a JSON object"),
        (FIRST + b"[" * 200 + b"]" * 200, "line 2: nested more than"),
        (FIRST + b"[" * 200_000, "line 2: nested more than"),
        (FIRST + b"9" * 5000, "line 2: a number has too many digits"),
        (FIRST + b'{"role": "bot"}', "line 2: message 2 has the role 'bot'"),
        (FIRST + b'{"role": "assistant", "tool_calls": "ls"}', "line 2: .*tool_calls"),
        (json.dumps([*CHAT, {}]).encode(), "item 5 of the array: message 5 has no role"),
        (json.dumps(CHAT, indent=1).encode()[:-9], r"line \d+.*the file is cut short"),
        (jsonl([{"messages": CHAT}, {"messages": 7}]).encode(), 'line 2: "messages" is not'),
        (jsonl([CHAT[0], *[CHAT[1]] * 3]).encode(), "none of its tool calls has a result"),
        (jsonl(LOGS["openhands"][:1]).encode(), "one event of OpenHands; give the folder"),
        (jsonl(LOGS["sillytavern"]).encode() + b"}\n", "line 5.*not valid JSON"),
        (b"PK\x03\x04 and no more", "damaged gzip, zstd or zip"),
        (jsonl([*LOGS["pi"], {"type": "message"}]).encode(), 'line 6: "message" is not'),
        (gzip.compress(FIRST)[:-9], "damaged gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named_with_its_file_and_line(tmp_path, data, cause):
    with pytest.raises(FoldlineError, match=cause) as caught:
        read_bytes(tmp_path, data)
    assert str(tmp_path / "log") in str(caught.value)
    assert not isinstance(caught.value, NotALog)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"[]",
        b'# Notes on "role"\n',
        b"\x89PNG\r\n\x1a\n",
        b"[section]\nkey = 1\n",
        b'{"name": "app", // a comment\n}',
        b'{"messages": ["Saved", "Failed"]}',
        b'[{"name": "a", "role": "user"}]',
        b'{"type": "summary", "summary": "A title"}\n',
        b'{"type": "session_meta", "payload": {}}\n',
        gzip.compress(b"plain words", mtime=0),
    ],
)
def test_other_files_can_be_skipped(tmp_path, data):
    with pytest.raises(NotALog, match="log is not a conversation log: "):
        read_bytes(tmp_path, data)


def test_an_empty_file_is_called_empty(tmp_path):
    with pytest.raises(NotALog, match="it is empty"):
        read_bytes(tmp_path, codecs.BOM_UTF8 + b"\r\n")


def test_a_path_that_cannot_be_read_is_named(tmp_path):
    for path in (tmp_path, tmp_path / "missing"):
        with pytest.raises(FoldlineError, match=f"{path.name} cannot be read"):
            read_log(path)


@pytest.mark.parametrize(("start", "refusal"), [(FIRST, TooLarge), (b"RIFF", NotALog)])
def test_a_huge_file_is_refused(tmp_path, start, refusal):
    with (tmp_path / "log").open("wb") as file:
        file.write(start)
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(refusal):
        read_log(tmp_path / "log")


def test_the_limit_holds_after_gunzip(tmp_path):
    with pytest.raises(TooLarge, match="256 MiB"):
        read_bytes(tmp_path, gzip.compress(FIRST) + gzip.compress(b" " * 2**20) * 4096)
