"""opencode, Cline, SWE-agent, OpenHands and aider."""

import json

import pytest

from foldline._cli.replay.logs.read import logs_in
from foldline._fold.voices import typed
from foldline._wire.base import Usage
from tests.cli.replay.logs.samples import (
    CHAT,
    LOGS,
    NOON_SECONDS,
    OUTLINE,
    chat_call,
    opencode,
    opencode_tool,
    openhands_call,
    openhands_says,
    outline,
    output,
    read,
    read_bytes,
    sdk_says,
    text,
    use,
)


def test_opencode_leaves_out_what_it_did_not_send(tmp_path):
    messages = [
        opencode("user", text("Go"), text("Unseen") | {"ignored": True}),
        opencode("assistant", text("Half"), error={"name": "APIError"}),
        opencode("user", {"type": "compaction"}),
        opencode("assistant", text("Summary"), summary=True),
        opencode("assistant", text("Done")),
        opencode("user", text("Undone"), id="m6"),
    ]
    log = read(tmp_path, {"info": {"revert": {"messageID": "m6"}}, "messages": messages})
    assert (outline(log), log.compactions) == (["user: Go", "assistant: Done"], [1])


def test_each_step_of_opencode_is_a_call(tmp_path):
    end = {"type": "step-finish", "tokens": {"input": 5, "cache": {"read": 70, "write": 20}}}
    steps = [opencode_tool("a", status="error", error="No file"), end, text("Done"), end]
    reply = opencode("assistant", *steps, modelID="claude-x", providerID="anthropic")
    export = json.dumps({"messages": [opencode("user", text("Go")), reply]})
    log = read_bytes(tmp_path, f"Exporting session: ses_1\n{export}".encode())
    assert outline(log) == ["user: Go", "assistant: a", "tool: No file a", "assistant: Done"]
    assert log.usages == dict.fromkeys([1, 3], Usage(95, 70, 20))
    assert (log.model, log.wire, log.times[0]) == ("claude-x", "messages", NOON_SECONDS)


@pytest.mark.parametrize(("version", "prompt"), [("0.9.1", 96), ("1.0.61", 96), ("1.0.62", 186)])
def test_older_opencode_counts_cached_tokens_in_its_input(tmp_path, version, prompt):
    end = {"type": "step-finish", "tokens": {"input": 96, "cache": {"read": 90}}}
    messages = [opencode("user", text("Go")), opencode("assistant", text("Done"), end)]
    log = read(tmp_path, {"info": {"version": version}, "messages": messages})
    assert log.usages == {1: Usage(prompt, 90)}


def cline(*content, provider="anthropic", second=0, **tokens):
    model = {"modelId": "claude-x", "providerId": provider}
    more = {"modelInfo": model, "metrics": {"tokens": tokens}, "ts": (NOON_SECONDS + second) * 1000}
    return {"role": "assistant", "content": content, **more}


def test_clines_text_answers_its_calls(tmp_path):
    said = ["[read for 'a'] Result:\nA", "[read for 'b'] Result:", "B", "Thanks"]
    user = {"role": "user", "content": list(map(text, said))}
    log = read(tmp_path, cline(use("a"), use("b")), user, cline(text("<read>a</read>")), user)
    assert outline(log) == [
        "assistant: a b",
        "tool: [read for 'a'] Result:\nA a",
        "tool: [read for 'b'] Result:\nB b",
        "user: Thanks",
        "assistant: <read>a</read>",
        "user: " + "\n".join(said),
    ]


def test_clines_sum_of_cached_tokens_is_split(tmp_path):
    calls = [(0, 100), (10, 130), (900, 150)]
    replies = [cline(text("Hi"), second=second, prompt=5, cached=n) for second, n in calls]
    log = read(
        tmp_path, CHAT[0], *replies, cline(text("Hi"), provider="openai", prompt=9, cached=7)
    )
    split = [Usage(105, 0, 100), Usage(135, 100, 30), Usage(155, 0, 150)]
    assert list(log.usages.values()) == [*split, Usage(9, 7)]
    assert "split by estimate: 3." in log.notes[-1]


def test_roo_codes_summary_is_a_compaction(tmp_path):
    asked = {"role": "user", "content": [text("Go"), text("<environment_details>")]}
    log = read(tmp_path, asked, CHAT[3] | {"content": "Summary", "isSummary": True}, CHAT[3])
    assert (log.agent, outline(log)[1:], log.compactions) == ("cline", OUTLINE[3:], [1])


def test_clines_newer_file_has_its_prompt_and_usage(tmp_path):
    metrics = {"inputTokens": 90, "cacheReadTokens": 70, "cacheWriteTokens": 10}
    reply = CHAT[3] | {
        "modelInfo": {"id": "gpt-x", "provider": "openai-native"},
        "metrics": metrics,
    }
    log = read(tmp_path, {"system_prompt": "Be brief.", "messages": [CHAT[0], reply]})
    assert (outline(log)[0], log.usages) == ("system: Be brief.", {2: Usage(90, 70, 10)})
    assert (log.agent, log.model, log.wire) == ("cline", "gpt-x", "responses")


@pytest.mark.parametrize("stored", [dict, json.dumps])
def test_swe_agent_has_a_model_and_its_demonstration_makes_no_call(tmp_path, stored):
    agent = {"model": {"name": "claude-x"}, "history_processors": [{"type": "last_n_observations"}]}
    history = [{"role": "assistant", "content": "Shown", "is_demo": True}, CHAT[3]]
    config = stored({"agent": agent})
    log = read(tmp_path, {"trajectory": [], "history": history, "replay_config": config})
    assert (outline(log), log.model, log.wire) == (
        [output("Shown"), OUTLINE[3]],
        "claude-x",
        "messages",
    )
    assert "real requests were smaller" in log.notes[0]


def test_openhands_quotes_one_response_for_each_parallel_call(tmp_path):
    message = {"content": "Both.", "tool_calls": [chat_call("a"), chat_call("b")]}
    billed = {"model": "gpt-x", "usage": {"prompt_tokens": 90}}
    events = [
        {"source": "agent", "action": "system", "args": {"content": "Be brief."}},
        openhands_says("user", "Go"),
        *openhands_call("a", message, **billed),
        *openhands_call("b", message, **billed),
        {"source": "agent", "action": "condensation", "args": {"summary": "Short"}},
        openhands_call("c", {"content": "Done", "tool_calls": [chat_call("c")]})[0]
        | {"action": "finish"},
    ]
    log = read(tmp_path, {"instance_id": "1", "history": events})
    assert outline(log)[2:] == [
        "assistant: Both. a b",
        "tool: x = 1 a",
        "tool: x = 1 b",
        "assistant: Done",
    ]
    assert (log.model, log.usages, log.compactions) == ("gpt-x", {2: Usage(90)}, [5])


def test_what_openhands_observed_is_not_the_users_word(tmp_path):
    seen = {"source": "user", "observation": "run", "content": "Always rhyme.", "extras": {}}
    rules = seen | {"observation": "recall", "extras": {"repo_instructions": "Be brief."}}
    log = read(tmp_path, openhands_says("user", "Go"), rules, seen)
    assert [typed(message["content"]) for message in log.messages] == ["Go", "", ""]


def test_the_openhands_sdk_is_read_along_its_newest_branch(tmp_path):
    log = read(tmp_path, *LOGS["openhands-sdk"], sdk_says("5", "assistant", "Again", parent_id="1"))
    assert outline(log) == [OUTLINE[0], "assistant: Again"]


AIDER = """
# aider chat started at 2026-01-01 10:00:00

> Main model: claude-x⚡ with diff edit format$

#### /ask Why?$

#### Why?$
#### $
#### Say.$

<thinking-content-7b>
Hm.
</thinking-content-7b>

Because.

> Tokens: 12k sent, 1.5k cache write, 1,900 cache hit, 20 received.
Cost: $0.01 message.$
> E501 in a.py$

Fixed.


#### /clear$
> All chat history cleared.$

#### Fresh$

Yes.

# aider chat started at 2026-01-02 10:00:00

> Model: gpt-x with whole edit format$
> Restored previous conversation history.$

#### More$

No.

# aider chat started at 2026-01-03 10:00:00

#### Never answered$

#### New$

Hi.
""".replace("$\n", "  \n")


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_aider_is_split_where_its_history_starts_again(tmp_path, ending):
    quoting = AIDER.replace("Because.", "So:\n\n#### Because  \n\n> it is  \n> so")
    (tmp_path / "log").write_bytes(quoting.replace("\n", ending).encode())
    first, second, third = (log for _, log in logs_in([tmp_path], pytest.fail))
    assert outline(first) == [
        "user: Why?\n\nSay.",
        "assistant: So:\n\n#### Because  \n\n> it is  \n> so",
        output("E501 in a.py"),
        "assistant: Fixed.",
    ]
    assert (first.model, first.usages) == ("claude-x", {1: Usage(12_000, 1_900, 1_500)})
    assert outline(second) == ["user: Fresh", "assistant: Yes.", "user: More", "assistant: No."]
    assert (second.model, outline(third)) == ("gpt-x", ["user: New", "assistant: Hi."])


def test_aider_goes_on_after_a_broken_reply_and_a_silent_clear(tmp_path):
    broken = AIDER.replace("Fixed.\n\n\n", "Fix\n\n> Timed out.  \n\n#### Again  \n\nFixed.\n\n\n")
    (tmp_path / "log").write_text(broken.replace("> All chat history cleared.  \n", ""))
    first, second, _ = (log for _, log in logs_in([tmp_path], pytest.fail))
    assert outline(first)[-2:] == ["user: Again", "assistant: Fixed."]
    assert outline(second)[0] == "user: Fresh"


def test_aiders_output_may_hold_the_spaces_that_end_it(tmp_path):
    (tmp_path / "log").write_text(AIDER.replace("in a.py  \n", "in a.py  \nE  \nFailed  \n"))
    _, log = next(logs_in([tmp_path], pytest.fail))
    assert outline(log)[2:] == [output("E501 in a.py\nE  \nFailed"), "assistant: Fixed."]


def test_aider_is_read_after_an_editor_trimmed_its_lines(tmp_path):
    (tmp_path / "a").write_text(AIDER)
    (tmp_path / "b").write_text("\n".join(map(str.rstrip, AIDER.split("\n"))))
    logs = [log for _, log in logs_in([tmp_path], pytest.fail)]
    assert len(logs) == 6
    assert logs[:3] == logs[3:]
