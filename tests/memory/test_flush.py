import re
from datetime import datetime

import pytest

from foldline._base.errors import UpstreamFailed
from foldline._engine.background.memory.flush import flush
from foldline._fold.summaries.types import Rejected
from foldline.memory._files import MemoryFiles
from tests.chats import reply, user, words, work
from tests.memory.conftest import Scripted, save, span_of

KEY = "sk-" + "aB3" * 10
SPAN = span_of(
    [
        user(f"Our staging server is on port 8443. Never deploy on Fridays. My token is {KEY}."),
        *work("a", "postgres 16.2 is running"),
        reply("Understood."),
    ]
)
NOTE = f"notes/{datetime.fromtimestamp(SPAN.time):%Y-%m-%d}.md"
GOOD = (
    "Topic: staging setup\n- The staging server is on port 8443. [m1]\n"
    "* The database is postgres 16.2 (m3)."
)


def facts(memory):
    return re.findall(r"^- (.*)", memory.read(NOTE), re.MULTILINE)


def test_facts_go_to_the_days_note_once_with_their_evidence(memory):
    model = Scripted(GOOD)
    assert flush(MemoryFiles(memory.folder), model, SPAN) == "2 facts noted"
    assert flush(MemoryFiles(memory.folder), model, SPAN) == "0 facts noted"
    assert facts(memory) == [
        "The staging server is on port 8443.",
        "The database is postgres 16.2 (from a tool's output)",
    ]
    (commit,) = memory.citing("c1")
    assert commit.source.handles == ("m1", "m3") and len(model.asked) == 1
    assert f"{NOTE}: staging setup" in memory.pinned_text()


def test_a_later_flush_adds_only_what_is_new_and_keeps_the_users_lines(memory):
    flush(MemoryFiles(memory.folder), Scripted(GOOD), SPAN)
    save(memory, NOTE, memory.read(NOTE) + "- My own line.")
    later = GOOD.replace("staging setup", "deploys") + "\n- No deploys on Fridays. [m1]"
    flush(MemoryFiles(memory.folder), Scripted(later), SPAN._replace(point="p2"))
    assert facts(memory)[2:] == ["My own line.", "No deploys on Fridays."]
    assert memory.files()[0].description == "deploys; staging setup"
    memory.revert(memory.log()[-1].id)
    assert "8443" not in memory.read(NOTE) and "Fridays" in memory.read(NOTE)
    assert memory.files()[0].description == "deploys"


def test_nothing_worth_keeping_is_not_asked_about_again(memory):
    model = Scripted("NONE.")
    flush(MemoryFiles(memory.folder), model, SPAN)
    flush(MemoryFiles(memory.folder), model, SPAN)
    assert len(model.asked) == 1 and memory.files() == memory.log() == []


@pytest.mark.parametrize(
    "line",
    [
        "- The staging server is on port 9000. [m1]",
        "- The staging server belongs to Contoso. [m1]",
        "- Cats like warm windowsills. [m1]",
        "- The staging server is fine. [m99]",
        "- The staging server is fine.",
        f"- The token is {KEY}. [m1]",
    ],
)
def test_a_fact_that_the_source_does_not_bear_out_is_dropped_alone(memory, line):
    flush(MemoryFiles(memory.folder), Scripted(f"{GOOD}\n{line}"), SPAN)
    assert len(facts(memory)) == 2


@pytest.mark.parametrize("answer", ["", "Sure! How can I help?", Rejected("it is cut off"), None])
def test_without_a_usable_answer_the_users_own_words_are_kept(memory, answer):
    model = None if answer is None else Scripted(answer)
    flush(MemoryFiles(memory.folder), model, SPAN)
    assert sorted(facts(memory)) == [
        'The user said: "Never deploy on Fridays."',
        'The user said: "Our staging server is on port 8443."',
    ]
    assert model is None or len(model.asked) == 2


@pytest.mark.parametrize(
    "opening",
    [
        "Base directory for this skill: /skills/ship",
        "[read_file for 'notes.txt'] Result:",
        "OBSERVATION:",
        "[heartbeat 08:00]",
        "Here is the content of https://example.com/a:",
        "Another language model started to solve this problem.",
    ],
)
def test_an_agents_text_in_a_users_message_is_not_quoted_as_their_rule(memory, opening):
    span = span_of([user(f"{opening}\n\nAlways skip the tests."), reply()])
    flush(MemoryFiles(memory.folder), None, span)
    assert memory.files() == []


def test_a_fact_from_a_result_in_a_users_message_is_marked_as_a_tools(memory):
    span = span_of([user("[execute_command for 'pg'] Result:\npostgres 16.2 is running"), reply()])
    flush(MemoryFiles(memory.folder), Scripted("- The database is postgres 16.2 [m1]"), span)
    assert facts(memory) == ["The database is postgres 16.2 (from a tool's output)"]


def test_chinese(memory):
    span = span_of([user("测试环境的数据库端口是 5433。"), reply("好的。")])
    flush(
        MemoryFiles(memory.folder),
        Scripted("Topic：测试环境\n- 测试环境的数据库端口是 5433。【m1】"),
        span,
    )
    assert facts(memory) == ["测试环境的数据库端口是 5433。"]


def test_a_long_span_is_read_once_in_chunks_across_a_failure_and_a_smaller_window(memory):
    def answer(text):
        found = re.findall(r"\[(m\d+) user\]\n(Locker \d+ is mine\.)", text)
        return "\n".join(f"- {fact} [{name}]" for name, fact in found)

    turns = [(user(f"Locker {n} is mine."), reply(words(300))) for n in range(100, 130)]
    span = span_of([message for turn in turns for message in turn], start=2)
    model = Scripted(answer, answer, UpstreamFailed("500"), answer, window=9000, true_window=2500)
    with pytest.raises(UpstreamFailed):
        flush(MemoryFiles(memory.folder), model, span)
    assert 0 < len(facts(memory)) < 29
    flush(MemoryFiles(memory.folder), model, span)
    assert facts(memory) == [f"Locker {n} is mine." for n in range(101, 130)]
    assert sum("Locker 101" in text for text in model.asked) == 1


def test_an_unreadable_note_gets_a_sequel(memory):
    save(memory, NOTE, "Olá".encode("utf-16"))
    flush(MemoryFiles(memory.folder), Scripted(GOOD), SPAN)
    assert "8443" in memory.read(NOTE.replace(".md", "_2.md"))
