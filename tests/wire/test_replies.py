"""Streams as odd servers send them."""

import json

import pytest

from foldline._wire import WIRES, sse
from foldline._wire.overflow import Overflow, overflow_in
from foldline._wire.usage import with_earlier_output
from tests import fake
from tests.fake.provider import WIRES as FAKES
from tests.wire.talk import Talk


def split(data: bytes) -> list[sse.Event]:
    return sse.Splitter().feed(data)


def relay(wire: str, events: list[dict | bytes]):
    """What the client is sent for one round, and that round."""
    reply = WIRES[wire].reply(["recall"])
    reply.begin()
    data = b"".join(each if isinstance(each, bytes) else sse.encode(each) for each in events)
    sent = b"".join(map(reply.relay, split(data)))
    round = reply.answer()
    return sent + reply.close(), round


def calls_of(wire: str, round) -> list[tuple[str, str]]:
    return [(c.name, c.arguments) for item in round.items for c in WIRES[wire].read(item).calls]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_events_are_the_same_however_their_bytes_arrive(newline, size):
    data = 'event: a\ndata: "鲸"\n\n: note\n\ndata:1\ndata: 2\n\n'.encode().replace(b"\n", newline)
    splitter = sse.Splitter()
    events = [e for at in range(0, len(data), size) for e in splitter.feed(data[at : at + size])]
    assert [event[1:] for event in events] == [("a", '"鲸"'.encode()), ("", b""), ("", b"1\n2")]


@pytest.mark.parametrize(("rest", "kept"), [(b'data: {"a":1}', 1), (b'data: {"a"', 0)])
def test_a_last_event_without_its_blank_line_is_kept_only_if_whole(rest, kept):
    splitter = sse.Splitter()
    assert not splitter.feed(rest)
    assert len(splitter.flush()) == kept


@pytest.mark.parametrize("wire", WIRES)
def test_a_stream_without_recall_passes_byte_for_byte(wire):
    talk, provider = Talk(wire), fake.Provider(lambda _: fake.Say("Hi.", [("bash", {})], "Hm."))
    talk.say("Go.")
    events = FAKES[wire].stream(talk.body(), provider.answer(talk.body(), wire))
    lines = [f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n".encode() for e in events]
    lines[2:2] = [b": note\n\n", b'event: novel\ndata: {"type": "novel"}\n\n']
    assert relay(wire, lines)[0] == b"".join(lines)


def chunk(*calls: dict, finish: str | None = None) -> dict:
    return {"choices": [{"index": 0, "delta": {"tool_calls": calls}, "finish_reason": finish}]}


def piece(name: str = "", arguments: str = "", **fields) -> dict:
    return fields | {"function": {"name": name, "arguments": arguments}}


OURS, THEIRS = piece("recall", "{}", id="a"), piece("read", "{}", id="b")
FINISH, DONE = chunk(finish="tool_calls"), b"data: [DONE]\n\n"
ODD_STREAMS = {
    "all in one chunk": [chunk(OURS | {"index": 0}, THEIRS | {"index": 1}, finish="tool_calls")],
    "no index": [chunk(OURS), chunk(THEIRS), FINISH],
    "one index for all": [chunk(OURS | {"index": 0}), chunk(THEIRS | {"index": 0}), FINISH],
    "no finish": [chunk(OURS), chunk(THEIRS)],
    "names in pieces": [
        chunk(piece("re", index=0, id="a")),
        chunk(piece("call", "{}", index=0)),
        chunk(piece("re", index=1, id="b")),
        chunk(piece("a", index=1)),
        chunk(piece("d", "{}", index=1)),
        FINISH,
    ],
}


@pytest.mark.parametrize("name", ODD_STREAMS)
def test_only_the_clients_call_is_shown_however_calls_are_streamed(name):
    sent, round = relay("chat", [*ODD_STREAMS[name], DONE])
    choices = [choice for event in split(sent) for choice in event.json().get("choices", ())]
    shown = [call for choice in choices for call in choice["delta"].get("tool_calls", ())]
    assert "".join(call["function"]["name"] for call in shown) == "read"
    assert {call.get("index", 0) for call in shown} == {0}
    assert calls_of("chat", round) == [("recall", "{}"), ("read", "{}")]
    assert round.complete


def test_a_call_whose_name_begins_like_ours_is_not_lost_without_a_finish():
    assert b'"rec"' in relay("chat", [chunk(piece("rec", id="a")), DONE])[0]


def test_items_without_numbers_are_told_apart_by_their_ids():
    ours, theirs = (
        {"type": "function_call", "call_id": f"fc_{name}", "name": name, "arguments": "{}"}
        for name in ("recall", "read")
    )
    events = [{"type": "response.created", "response": {"id": "r"}}]
    for item in (ours, theirs):
        events.append({"type": "response.output_item.added", "item": item})
        events.append(
            {"type": "response.function_call_arguments.delta", "item_id": item["call_id"]}
        )
    events += [{"type": "response.output_item.done", "item": item} for item in (ours, theirs)]
    events.append({"type": "response.completed", "response": {"id": "r", "output": []}})
    sent, round = relay("responses", events)
    assert b"recall" not in sent
    assert split(sent)[-1].json()["response"]["output"] == [theirs]
    assert round.items == [ours, theirs]


@pytest.mark.parametrize(
    ("wire", "field", "item"),
    [("messages", "content", "server_tool_use"), ("responses", "output", "web_search_call")],
)
def test_usage_that_a_server_tool_inflated_is_no_size_of_the_prompt(wire, field, item):
    for items, tokens in (([], 900), ([{"type": item}], 0)):
        reply = WIRES[wire].reply([])
        reply.begin()
        reply.take({field: items, "usage": {"input_tokens": 900}})
        assert reply.answer().prompt_tokens == tokens


@pytest.mark.parametrize(
    ("status", "text", "found"),
    [
        (
            400,
            "input token count (9000) exceeds the maximum number of tokens allowed (8192)",
            (8192, 9000),
        ),
        (400, "maximum prompt length is 8192 but the request contains 9000 tokens", (8192, 9000)),
        (400, "Your request exceeded model token limit: 8192", (8192, 0)),
        (400, "the input is longer than the context length", (0, 0)),
        (413, "", (0, 0, True)),
        (429, "Please reduce the length of the messages", None),
        (400, "Unknown model", None),
    ],
)
def test_an_overflow_is_known_by_its_wording(status, text, found):
    assert overflow_in(status, text.encode()) == (found and Overflow(*found))


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("odd", [None, 7, "x", [], [7], {"type": []}, [{"type": {}}]])
def test_an_item_of_any_shape_can_be_read(wire, odd):
    fields = ("role", "type", "content", "output", "tool_calls", "summary", "call_id", "caller")
    for base in ({"role": "assistant"}, {"type": "shell_call_output"}, {"type": "reasoning"}):
        for raw in (odd, *(base | {name: odd} for name in fields)):
            assert WIRES[wire].read(raw).raw == raw
            WIRES[wire].normal(raw)


def test_a_keep_alive_holds_all_that_was_said_or_else_is_a_comment():
    reply = WIRES["responses"].reply(["recall"])
    said, ours = {"type": "message", "id": "a"}, {"type": "function_call", "name": "recall"}

    def after(kind: str, **fields) -> dict:
        reply.relay(*split(sse.encode({"type": f"response.{kind}"} | fields)))
        return split(reply.keep_alive())[0].json()

    reply.begin()
    assert after("created", response={"id": "r"})["type"] == "response.in_progress"
    assert after("output_item.added", output_index=0, item=said) == {}
    assert after("output_item.done", output_index=0, item=said)["response"]["output"] == [said]
    assert after("output_item.added", output_index=1, item=ours)["response"]["output"] == [said]


def test_reasoning_tokens_add_up_like_the_output_that_they_are_part_of():
    def usage(output, reasoning):
        details = {"reasoning_tokens": reasoning, "audio_tokens": None}
        return {"input_tokens": 90, "output_tokens": output, "output_tokens_details": details}

    assert with_earlier_output(usage(10, 4), usage(30, 20)) == usage(40, 24)
