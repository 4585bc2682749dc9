"""The fake provider refuses what it should, bills as it should, and the SDKs can read it."""

import base64
import http.client
import io
import json
import threading
from contextlib import closing
from urllib.parse import urlsplit

import anthropic
import openai
import pytest
from PIL import Image

from tests.fake import Provider, Raw, Rejected, Say, serving

WIRES = ["chat", "messages", "responses"]
PATHS = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}
ARGUMENTS = {"command": 'echo "你好"\nls'}
BUSY = Say("Let me look.", [("bash", ARGUMENTS), ("bash", {})], thinking="It may be there.")
LONG = "word " * 500
THINK = {"thinking": {"type": "adaptive"}}


def user(*content):
    return {"role": "user", "content": content[0] if isinstance(content[0], str) else [*content]}


def assistant(*content):
    return user(*content) | {"role": "assistant"}


def request(wire, *history, **fields):
    history = {"input" if wire == "responses" else "messages": [*history]}
    return {"model": "m"} | history | ({"max_tokens": 16} if wire == "messages" else {}) | fields


def calls(*ids, arguments="{}"):
    function = {"name": "f", "arguments": arguments}
    entries = [{"id": each, "type": "function", "function": function} for each in ids]
    return {"role": "assistant", "tool_calls": entries}


def tool(call_id, content="done"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def result(call_id):
    return {"type": "tool_result", "tool_use_id": call_id, "content": "done"}


def marked(text="hi", **ttl):
    return {"type": "text", "text": text, "cache_control": {"type": "ephemeral"} | ttl}


def picture(width, height):
    file = io.BytesIO()
    Image.new("1", (width, height)).save(file, "PNG")
    data = base64.b64encode(file.getvalue()).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def post(url, path, body):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=5)
    connection.request("POST", path, json.dumps(body), {"X-Test": "1", "Connection": "close"})
    return closing(connection.getresponse())


U, A, S = user("hi"), assistant("hello"), {"role": "system", "content": "Be brief."}
TEXT = {"type": "text", "text": "hi"}
USE = assistant({"type": "tool_use", "id": "a", "name": "f", "input": {}})
SEARCH = assistant({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}})
CALL = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "done"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": []}
TOOLS = [{"type": "function", "function": {"name": "f"}}]
BUDGET = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
REFUSED = [
    ("chat", [U, tool("a")], {}, "must be a response"),
    ("chat", [U, calls("a", "b"), tool("a"), U], {}, "response messages: b"),
    ("chat", [U, calls("a"), tool("a"), calls("a"), tool("a")], {}, "Duplicate"),
    ("chat", [U, assistant(""), U], {}, "must not be empty"),
    ("chat", [U, calls(), U], {}, "empty array"),
    ("chat", [U, calls("a", arguments="{"), tool("a")], {}, "valid JSON"),
    ("chat", [U, calls("a"), tool("a", [{"type": "image_url"}])], {}, "only user messages"),
    ("chat", [S, calls("a"), tool("a")], {}, "No user query"),
    ("chat", [U], {"tools": TOOLS * 2}, "unique"),
    ("chat", [U], {"stream_options": {"include_usage": True}}, "only allowed"),
    ("chat", [{"content": "hi"}], {}, "Missing"),
    ("messages", [user(result("a"))], {}, "unexpected `tool_use_id`"),
    ("messages", [U, USE, U], {}, "found without"),
    ("messages", [U, USE, user(TEXT, result("a"))], {}, "found without"),
    ("messages", [U, USE, user(result("a"), result("a"))], {}, "single result"),
    ("messages", [U, *[USE, user(result("a"))] * 2], {}, "unique"),
    ("messages", [U, SEARCH, U], {}, "server tool"),
    ("messages", [user(" ")], {}, "non-empty"),
    ("messages", [U, A], {}, "prefill"),
    ("messages", [S, U], {}, "first message"),
    ("messages", [U, A, S], {}, "must follow"),
    ("messages", [U, S, U], {}, "must precede"),
    ("messages", [U | {"clear_at": "never"}], {}, "clear_at"),
    ("messages", [U, S | {"clear_at": "soon"}], {}, "clear_at"),
    ("messages", [user(*[marked()] * 4)], {"cache_control": {"type": "ephemeral"}}, "Found 5"),
    ("messages", [user(marked(ttl="1h"))], {"system": [marked()]}, "must not come after"),
    ("messages", [U, assistant(marked() | {"type": "thinking"}), U], {}, "cache_control"),
    ("messages", [U], BUDGET, "must be greater than `thinking"),
    ("messages", [user(*[picture(1, 1)] * 101)], {}, "Too many images"),
    ("messages", [user(*[picture(2001, 1)] * 21)], {}, "2000 pixels"),
    ("responses", [U, OUTPUT], {}, "No tool call found"),
    ("responses", [U, CALL, OUTPUT | {"type": "custom_tool_call_output"}], {}, "No tool call"),
    ("responses", [U, CALL], {}, "No tool output found"),
    ("responses", [U, CALL, OUTPUT, CALL, OUTPUT], {}, "Duplicate call_id"),
    ("responses", [U | {"id": "m"}] * 2, {}, "Duplicate item"),
    ("responses", [U, CALL | {"arguments": "{"}, OUTPUT], {}, "valid JSON"),
    ("responses", [CALL, OUTPUT], {}, "No user query"),
    ("responses", [user(TEXT)], {}, "Invalid value"),
    ("responses", [user("")], {}, "must not be empty"),
    ("responses", [U, REASONING, U], {}, "required following item"),
    ("responses", [U, {"type": "reasoning"}, A, U], {}, "summary"),
    ("responses", [U, REASONING, A, U], {"store": False}, "not found"),
    ("responses", [{"type": "compaction_trigger"}, U], {}, "final input item"),
]


@pytest.mark.parametrize(("wire", "history", "fields", "words"), REFUSED)
def test_refuses(wire, history, fields, words):
    provider = Provider()
    with pytest.raises(Rejected, match=words) as caught:
        provider.accept(request(wire, *history, **fields), wire)
    assert (provider.rejected, provider.seen, provider.bill) == ([caught.value], [], 0)


def test_accepts_what_only_looks_wrong():
    accept = Provider().accept
    accept(request("chat", user("\ud800"), calls("a"), tool("a", "")))
    accept(request("messages", U, USE, user(result("a")), U, S), "messages")
    accept(request("responses", OUTPUT, previous_response_id="resp_1"), "responses")


@pytest.mark.parametrize(
    ("rule", "history", "words"),
    [
        ("deepseek", [U, calls("a"), tool("a")], "must be passed back"),
        ("gemini", [U, calls("a"), tool("a")], "missing a thought_signature"),
        ("qwen", [S, S, U], "at the beginning"),
        ("mistral", [S, U, calls("a"), tool("a"), U], "must alternate"),
    ],
)
def test_rules_are_opt_in_and_pass_the_providers_own_replies(rule, history, words):
    Provider().accept(request("chat", *history, tools=TOOLS))
    provider = Provider(lambda seen: Say(calls=[("f", {})]), rules={rule})
    with pytest.raises(Rejected, match=words):
        provider.accept(request("chat", *history, tools=TOOLS))
    reply = provider.answer(request("chat", S, U))["choices"][0]["message"]
    provider.accept(request("chat", S, U, reply, tool(reply["tool_calls"][0]["id"]), tools=TOOLS))


@pytest.mark.parametrize(
    ("overflow", "words"),
    [
        ("openai", "maximum context length is 100 tokens"),
        ("anthropic", "prompt is too long: 505 tokens > 100"),
        ("llama.cpp", "exceeds the available context size"),
        ("vllm", "at least 101 input tokens"),
        ("responses", "exceeds the context window"),
    ],
)
def test_overflow(overflow, words):
    provider = Provider(window=100, overflow=overflow)
    with pytest.raises(Rejected, match=words):
        provider.accept(request("chat", user(LONG)))
    provider.accept(request("chat", U, max_tokens=95))
    with pytest.raises(Rejected):
        provider.accept(request("chat", U, max_tokens=96))


def test_clear_at_hides_a_system_message_once_a_user_message_follows():
    def seen(*history):
        return Provider().accept(request("messages", *history), "messages")

    expiring = S | {"clear_at": "next_user_message"}
    assert "Be brief." in seen(U, expiring).text
    assert "Be brief." in seen(U, S | {"clear_at": "never"}, A, U).text
    later, without = seen(U, expiring, A, U), seen(U, A, U)
    assert (later.text, later.tokens) == (without.text, without.tokens)


def test_ollama_truncates_in_silence():
    seen = Provider(window=100, overflow="ollama").accept(request("chat", S, user(LONG), A, U))
    assert seen.truncated
    assert seen.text == "Be brief.\nhello\nhi"


def test_counting():
    provider = Provider(token_ratio=2)
    assert provider.count(request("messages", user(picture(280, 56))), "messages") == 2 * (4 + 20)
    with pytest.raises(Rejected, match="413"):
        Provider(max_bytes=1000).accept(request("chat", user(LONG)))


def test_the_automatic_cache_reads_any_shared_prefix():
    provider = Provider()
    first = provider.accept(request("chat", user(LONG)))
    second = provider.accept(request("chat", user(marked(LONG)), A, U))
    assert (second.extends, second.cached) == (True, first.tokens)
    assert provider.bill == pytest.approx(1.25 * second.tokens + 0.1 * first.tokens)
    edited = provider.accept(request("chat", user(LONG + "more")))
    assert (edited.extends, edited.cached) == (False, 4 + 384)


@pytest.mark.parametrize(
    ("first", "added", "hit"),
    [(marked(LONG), 19, True), (marked(LONG), 20, False), (LONG, 1, False)],
)
def test_the_explicit_cache_needs_a_breakpoint_close_behind(first, added, hit):
    provider = Provider()
    provider.accept(request("messages", user(first)), "messages")
    later = user(*[TEXT] * (added - 1), marked())
    seen = provider.accept(request("messages", user(LONG), later), "messages")
    assert seen.extends
    assert bool(seen.cached) == hit


def thought_rounds(number):
    provider = Provider(lambda seen: Say(calls=[("f", {})], thinking=f"Step {seen.number}."))
    history = [U]
    for _ in range(number):
        content = provider.answer(request("messages", *history), "messages")["content"]
        history += [assistant(*content), user(result(content[1]["id"]))]
    return history


@pytest.mark.parametrize(
    ("removed", "words"),
    [([], None), ([1], None), ([1, 3], None), ([3], "bound to a different"), ([5], "Expected")],
)
def test_thinking_survives_only_in_one_run(removed, words):
    history = thought_rounds(3)
    for at in removed:
        del history[at]["content"][0]
    body = request("messages", user(marked()), *history[1:], **THINK)
    if words:
        with pytest.raises(Rejected, match=words):
            Provider().accept(body, "messages")
    else:
        Provider().accept(body, "messages")


def test_thinking_is_bound_to_its_prefix_unless_dropped():
    body = request("messages", *thought_rounds(1), system="New.")
    with pytest.raises(Rejected, match="bound to a different conversation"):
        Provider().accept(body, "messages")
    binding = {"prefix_mismatch_behavior": "drop_block"}
    body["thinking"] = {"type": "adaptive", "block_binding": binding}
    beta = {"anthropic-beta": "thinking-binding-controls-2026-08-01"}
    [dropped] = Provider().answer(body, "messages", beta)["input_transformations"]
    assert dropped["path"] == "messages.1.content.0"


def test_responses_custom_calls_reasoning_and_compaction():
    provider = Provider(lambda seen: Say(calls=[("exec", "ls()")], thinking="Hm."))
    declared = {"type": "additional_tools", "role": "developer"}
    declared["tools"] = [{"type": "custom", "name": "exec"}]
    reasoning, call = provider.answer(request("responses", declared, U), "responses")["output"]
    assert (call["type"], call["input"]) == ("custom_tool_call", "ls()")
    output = {"type": "custom_tool_call_output", "call_id": call["call_id"], "output": "done"}
    with pytest.raises(Rejected, match="required 'reasoning' item"):
        provider.accept(request("responses", U, call, output), "responses")
    body = request("responses", U, reasoning, call, output, {"type": "compaction_trigger"})
    assert [item["type"] for item in provider.answer(body, "responses")["output"]] == ["compaction"]


@pytest.fixture
def served():
    provider = Provider(lambda seen: BUSY)
    with serving(provider) as url:
        yield provider, url


def check_round_trip(provider):
    seen = provider.seen[-1]
    assert seen.extends
    assert seen.results == ["done", "done"]
    assert ARGUMENTS["command"] in seen.text


def test_the_openai_sdk_reads_chat(served):
    provider, url = served
    with openai.OpenAI(base_url=url, api_key="none", _strict_response_validation=True) as client:
        whole = client.chat.completions.create(**request("chat", U))
        usage = {"stream_options": {"include_usage": True}}
        with client.chat.completions.stream(**request("chat", U, **usage)) as stream:
            streamed = stream.get_final_completion()
        for reply in (whole, streamed):
            message = reply.choices[0].message
            assert (message.content, message.reasoning_content) == (BUSY.text, BUSY.thinking)
            assert json.loads(message.tool_calls[0].function.arguments) == ARGUMENTS
        assert streamed.usage.prompt_tokens_details.cached_tokens == whole.usage.prompt_tokens
        results = [tool(call.id) for call in message.tool_calls]
        client.chat.completions.create(**request("chat", U, message, *results))
    check_round_trip(provider)


def test_the_anthropic_sdk_reads_messages(served):
    provider, url = served
    options = {"api_key": "none", "_strict_response_validation": True}
    with anthropic.Anthropic(base_url=url.removesuffix("/v1"), **options) as client:
        whole = client.messages.create(**request("messages", user(marked())))
        with client.messages.stream(**request("messages", user(marked()))) as stream:
            streamed = stream.get_final_message()
        for reply in (whole, streamed):
            thinking, text, first, second = reply.content
            assert (thinking.thinking, text.text) == (BUSY.thinking, BUSY.text)
            assert (first.input, second.input) == (ARGUMENTS, {})
        counted = client.messages.count_tokens(model="m", messages=[U]).input_tokens
        assert whole.usage.cache_creation_input_tokens == counted
        assert streamed.usage.cache_read_input_tokens == counted
        results = user(result(first.id), result(second.id))
        client.messages.create(
            **request("messages", U, assistant(*reply.content), results, **THINK)
        )
    check_round_trip(provider)


def test_the_openai_sdk_reads_responses(served):
    provider, url = served
    with openai.OpenAI(base_url=url, api_key="none", _strict_response_validation=True) as client:
        whole = client.responses.create(**request("responses", U))
        with client.responses.stream(**request("responses", U)) as stream:
            pieces = [event.delta for event in stream if event.type.endswith("arguments.delta")]
            streamed = stream.get_final_response()
        for reply in (whole, streamed):
            reasoning, message, first, second = reply.output
            assert (reasoning.summary[0].text, reply.output_text) == (BUSY.thinking, BUSY.text)
            assert (message.phase, json.loads(first.arguments)) == ("commentary", ARGUMENTS)
        assert "".join(pieces) == first.arguments + second.arguments
        outputs = [OUTPUT | {"call_id": call.call_id} for call in (first, second)]
        client.responses.create(**request("responses", U, *reply.output, *outputs, store=False))
        check_round_trip(provider)

        provider.window = 100
        stream = client.responses.create(**request("responses", user(LONG), stream=True))
        with pytest.raises(openai.APIError, match="exceeds the context window"):
            list(stream)


def test_gemini_signs_in_a_delta_without_an_index(served):
    provider, url = served
    provider.rules = {"gemini"}
    with post(url, PATHS["chat"], request("chat", U, stream=True)) as response:
        assert b'"tool_calls": [{"extra_content"' in response.read()


def test_other_paths_echo_or_answer_as_told(served):
    provider, url = served
    with post(url, "/v1/embeddings?a=b", {"input": "\ud800"}) as response:
        echo = json.load(response)
    assert (echo["query"], echo["body"]) == ({"a": "b"}, {"input": "\ud800"})
    assert echo["headers"]["x-test"] == "1"
    provider.routes["/props"] = {"n_ctx": 8}
    with post(url, "/props", {}) as response:
        assert json.load(response) == {"n_ctx": 8}


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("streamed", [True, False])
def test_faults(served, wire, streamed):
    provider, url = served

    def ask(say):
        provider.model = lambda seen: say
        return post(url, PATHS[wire], request(wire, U, stream=streamed))

    with ask(Raw(429, "Slow down.", {"Retry-After": "3"})) as response:
        assert (response.status, response.headers["Retry-After"]) == (429, "3")
    with ask(Say("Some words.", error="Overloaded")) as response:
        assert response.status == (200 if streamed else 500)
        assert b"Overloaded" in response.read()
    with ask(Say("Some words.", cut=True)) as response, pytest.raises(http.client.IncompleteRead):
        response.read()


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("hang_up", [True, False])
def test_a_held_stream(served, wire, hang_up):
    provider, url = served
    hold = threading.Event()
    provider.model = lambda seen: Say("onetwosix", hold=hold)
    with post(url, PATHS[wire], request(wire, U, stream=True)) as response:
        assert any(b'"one"' in line for line in response)
        if not hang_up:
            hold.set()
            assert b'"six"' in response.read()
    assert provider.dropped.wait(5 if hang_up else 0) == hang_up
