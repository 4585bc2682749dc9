"""Files with many conversations, zips, and logs that are a folder of files."""

import json
import zipfile

import pytest

from foldline._base.errors import FoldlineError
from foldline._cli.replay.logs.read import logs_in, read_log
from foldline._cli.replay.logs.source import NotALog
from foldline._wire.base import Usage
from tests.cli.replay.logs.samples import CHAT, LOGS, OUTLINE, gpt, gpt_chat, jsonl, outline, turns


def found(*paths):
    faults = []
    logs = {path.name: outline(log) for path, log in logs_in(paths, faults.append)}
    return logs, faults


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in files.items():
            archive.writestr(name, json.dumps(value))
    return path


def test_each_conversation_is_a_log_and_a_bad_one_stops_no_other(tmp_path):
    chats = [turns(("human", "A")), turns(), turns(("oracle", "B")), turns(("human", "C"))]
    (tmp_path / "set").write_text(json.dumps(chats))
    logs, (fault,) = found(tmp_path / "set")
    assert logs == {"set#1": ["user: A"], "set#4": ["user: C"]}
    assert "set, item 3 of the array: turn 1 is from 'oracle'" in fault


def test_a_number_names_one_conversation(tmp_path):
    (tmp_path / "set").write_text(jsonl([turns(("human", "A")), turns(("human", "B"))]))
    assert outline(read_log(tmp_path / "set#2")) == ["user: B"]
    with pytest.raises(FoldlineError, match=r"holds 2 conversations; name one, as .*set#1"):
        read_log(tmp_path / "set")
    for number in (0, 3):
        with pytest.raises(FoldlineError, match=f"no conversation {number}; it holds 2"):
            read_log(tmp_path / f"set#{number}")


def test_a_log_of_every_request_counts_each_call_once(tmp_path):
    other = [{"role": "user", "content": "Other"}]
    (tmp_path / "log").write_text(jsonl({"messages": m} for m in (CHAT[:1], CHAT, other)))
    assert found(tmp_path / "log") == ({"log#2": OUTLINE, "log#3": ["user: Other"]}, [])


def test_the_downloaded_zip_is_read_across_its_files(tmp_path):
    files = {
        "export/conversations-001.json": [gpt_chat(gpt("user", "B"))],
        "export/conversations-000.json": [gpt_chat(gpt("user", "A"))],
        "export/shared_conversations.json": [{"id": "1"}],
    }
    logs = {"a.zip#1": ["user: A"], "a.zip#2": ["user: B"]}
    assert found(zipped(tmp_path / "a.zip", files)) == (logs, [])
    with pytest.raises(NotALog, match="unzip it"):
        read_log(zipped(tmp_path / "b.zip", {"user.json": {}}))


def test_a_folder_of_events_is_one_log(tmp_path):
    idle = [{"source": "environment", "observation": "null"}] * 8
    events = [*idle, *LOGS["openhands"]]
    for folder in ("events", "event_cache"):
        (tmp_path / folder).mkdir()
    for number, event in enumerate(events):
        (tmp_path / "events" / f"{number}.json").write_text(json.dumps(event))
    (tmp_path / "event_cache" / "0-25.json").write_text(json.dumps(events))
    assert found(tmp_path) == ({"events": OUTLINE}, [])


def test_events_take_their_usage_and_model_from_the_files_beside_them(tmp_path):
    usage = {"response_id": "r1", "prompt_tokens": 90, "cache_read_tokens": 70}
    stats = {"usage_to_metrics": {"agent": {"token_usages": [usage]}}}
    state = {"agent": {"llm": {"model": "anthropic/claude-x"}}, "stats": stats}
    (tmp_path / "events").mkdir()
    (tmp_path / "base_state.json").write_text(json.dumps(state))
    for number, event in enumerate(LOGS["openhands-sdk"]):
        (tmp_path / "events" / f"event-{number:05}-ab.json").write_text(json.dumps(event))
    log = read_log(tmp_path / "events")
    assert (outline(log), log.wire, log.usages) == (OUTLINE, "messages", {1: Usage(90, 70)})

    files = {f"event_{n:06}_ab.json": event for n, event in enumerate(LOGS["openhands-sdk"])}
    log = read_log(zipped(tmp_path / "a.zip", {"meta.json": {"llm_model": "gpt-x"}} | files))
    assert (outline(log), log.model) == (OUTLINE, "gpt-x")
