"""Start-up files and the gauge."""

import re

import pytest

from foldline._base import tokenizer
from foldline._engine.api import core_of

from .conftest import WIRES, Loop


def rules(name, count):
    return "".join(f"{name} rule {n}: keep it tidy.\n" for n in range(1, count + 1))


def test_the_total_is_shared_fairly_and_each_cut_is_reported(kit, root):
    counts = {"A.md": 1000, "B.md": 3, "C.md": 200}
    for name, count in counts.items():
        (root / name).write_text(rules(name, count))
    kit.limits.startup_total_tokens = 700
    found = kit.startup_files(*counts, "missing.md")
    assert 640 < tokenizer.count(found.text) <= 700
    assert rules("B.md", 3) in found.text
    assert abs(found.text.count("A.md rule") - found.text.count("C.md rule")) <= 2
    for name, cut in zip(("A.md", "C.md"), found.cuts, strict=True):
        first, last = map(int, re.search(rf"{name} .* lines (\d+)-(\d+) of", cut).groups())
        kept = re.findall(rf"^{name} rule (\d+): keep it tidy.$", found.text, re.MULTILINE)
        assert list(map(int, kept)) == [*range(1, first), *range(last + 1, counts[name] + 1)]
        assert last < counts[name] and f"read {name} from offset={first} " in found.text


def test_one_file_has_its_own_budget_and_a_small_window_lowers_the_total(make_kit, root):
    (root / "AGENTS.md").write_text("All on one line. " * 5000)
    assert 4900 < tokenizer.count(make_kit().startup_files().text) <= 5000
    assert tokenizer.count(make_kit().startup_files(max_tokens=200).text) <= 200
    found = make_kit(window=2000).startup_files()
    assert 450 < tokenizer.count(found.text) <= 500
    assert found.text.count("All on one line.") > 80 and found.text.endswith("line.\n```")


def test_files_are_read_as_saved_and_stay_text(kit, root):
    (root / "AGENTS.md").write_bytes("\ufeffRun:\r\n```\r\nmake\r\n```".encode())
    (root / "CLAUDE.md").symlink_to("AGENTS.md")
    found = kit.startup_files("AGENTS.md", "CLAUDE.md")
    assert (found.text, found.cuts) == ("## AGENTS.md\n````\nRun:\n```\nmake\n```\n````", ())


def test_a_link_out_of_the_root_is_reported_but_a_full_path_is_read(kit, root):
    (mine := root.parent / "mine.md").write_text("Private.")
    (root / "AGENTS.md").symlink_to(mine)
    for path in ("AGENTS.md", root / "AGENTS.md"):
        found = kit.startup_files(path)
        assert not found.text and "outside the workspace" in found.cuts[0]
    assert "Private." in kit.startup_files(mine).text


@pytest.mark.parametrize("wire", WIRES)
def test_the_gauge_adds_up_to_the_view(make_kit, wire):
    kit = make_kit(window=4000, mode="fit", recall_tool=True)
    loop = Loop(kit)
    empty = kit.gauge(loop.request)
    assert (empty.brief, empty.tail, empty.window) == (0, 0, 4000)
    assert 0 < empty.system < 30 < empty.tools
    assert not core_of(kit.engine).store.conversations()

    loop.say("Hello.")
    loop.chat_until_folded()
    gauge = kit.gauge(loop.request)
    assert gauge.used == kit.engine.prepare(loop.request, wire).tokens
    assert (gauge.system, gauge.tools) == (empty.system, empty.tools)
    assert gauge.brief and gauge.used + gauge.reserve + gauge.free == 4000
    loop.reply()
    loop.say("word " * 5000)
    assert kit.gauge(loop.request).pressure > 1


def test_the_gauge_prints_with_or_without_a_window(make_kit):
    request = {"model": "m", "messages": [{"role": "user", "content": "word " * 494}]}
    assert re.search(r"tail +500 +50% #{10}\n", str(make_kit(window=1000).gauge(request)))
    assert str(make_kit().gauge(request)).endswith("500 of an unknown window")
