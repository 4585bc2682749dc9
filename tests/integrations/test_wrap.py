"""`wrap`, with both SDKs, sync and async."""

import asyncio
import inspect
import threading

import anthropic
import httpx2
import openai
import pytest

import foldline
from foldline._engine.api import core_of
from tests.fake import Provider, Raw, Say, serving
from tests.serve.rig import TOOL, dead_address, history

CLIENTS = [openai.OpenAI, openai.AsyncOpenAI, anthropic.Anthropic, anthropic.AsyncAnthropic]
ERRORS = (openai.APIStatusError, anthropic.APIStatusError)
each_client = pytest.mark.parametrize("kind", CLIENTS)


@pytest.fixture
def provider():
    return Provider(window=4000)


@pytest.fixture
def url(provider):
    with serving(provider) as url:
        yield url


def make(kind, url, **options):
    options.setdefault("timeout", 20)
    base = url.removesuffix("/v1") if "Anthropic" in kind.__name__ else url
    # No TLS here, and loading the certificates is most of the time that a client takes.
    http = httpx2.AsyncClient if "Async" in kind.__name__ else httpx2.Client
    options.setdefault("http_client", http(verify=False))
    return kind(base_url=base, api_key="dummy", max_retries=0, **options)


async def done(value):
    return await value if inspect.isawaitable(value) else value


async def create(client, messages, **fields):
    if hasattr(client, "chat"):
        method, tool = client.chat.completions.create, TOOL
    else:
        method, tool = client.messages.create, {"name": "bash", "input_schema": {"type": "object"}}
    return await done(method(model="m", max_tokens=100, messages=messages, tools=[tool], **fields))


async def texts(stream):
    events = aiter(stream) if hasattr(stream, "__aiter__") else None
    while event := await anext(events, None) if events else next(stream, None):
        if getattr(event, "choices", None):
            assert not event.choices[0].delta.tool_calls
            yield event.choices[0].delta.content or ""
        elif getattr(event, "type", "") == "content_block_delta":
            yield event.delta.text


async def ask(client, messages, stream=False) -> str:
    reply = await create(client, messages, stream=stream)
    if stream:
        return "".join([text async for text in texts(reply)])
    return reply.choices[0].message.content if hasattr(reply, "choices") else reply.content[0].text


def recalling(seen):
    return Say(seen.results[0][:200]) if seen.results else Say(calls=[("recall", {"handle": "m2"})])


@each_client
def test_folds_and_recalls_in_a_window_that_it_finds(kind, url, provider):
    provider.model = recalling
    provider.routes["/props"] = {"default_generation_settings": {"n_ctx": 4000}}

    async def main():
        client = foldline.wrap(make(kind, url), store=":memory:")
        assert type(client) is kind
        for turns, stream in ((40, False), (41, True)):
            assert "plum0" in await ask(client, history(turns), stream)
        await done(client.close())

    asyncio.run(main())
    assert (len(provider.seen), provider.rejected) == (4, [])


@each_client
def test_a_stream_is_not_buffered_and_closing_it_cancels_the_call(kind, url, provider):
    provider.model = lambda seen: Say("one two three", hold=threading.Event(), at=4)

    async def main():
        client = foldline.wrap(make(kind, url), window=4000, store=":memory:")
        stream = await create(client, history(0), stream=True)
        async for text in texts(stream):
            if text:
                break
        await done(stream.close())
        assert await asyncio.to_thread(provider.dropped.wait, 30)

    asyncio.run(main())


@each_client
def test_errors_are_the_sdks_own(kind, url, provider):
    async def main():
        client = foldline.wrap(make(kind, url), window=256, store=":memory:")
        with pytest.raises(ERRORS, match="system prompt and tools") as caught:
            await create(client, history(0), extra_body={"tools": [{"name": "a b " * 500}]})
        assert caught.value.status_code == 400

        client = foldline.wrap(make(kind, url), window=4000, store=":memory:")
        provider.model = lambda seen: Raw(429, {"error": {"message": "Slow."}}, {"X-Odd": "1"})
        with pytest.raises(ERRORS, match="Slow") as caught:
            await create(client, history(0), stream=True)
        assert (caught.value.status_code, caught.value.response.headers["X-Odd"]) == (429, "1")

        provider.model = lambda seen: Say(hold=threading.Event())
        with pytest.raises((openai.APITimeoutError, anthropic.APITimeoutError)):
            await create(client, history(0), timeout=0.05)

        with dead_address() as dead:
            client = foldline.wrap(make(kind, dead), store=":memory:")
            with pytest.raises((openai.APIConnectionError, anthropic.APIConnectionError)):
                await create(client, history(0))

    asyncio.run(main())


@pytest.mark.parametrize("kind", CLIENTS[:2])
def test_a_call_that_could_not_connect_is_recorded(kind):
    with dead_address() as dead, foldline.Engine(4000, ":memory:") as engine:
        with pytest.raises(openai.APIConnectionError):
            asyncio.run(create(foldline.wrap(make(kind, dead), engine), history(0)))
        [(error,)] = core_of(engine).store.rows("SELECT error FROM calls")
    assert "502" in error and "ConnectError" in error


@each_client
def test_the_original_and_a_given_engine_are_left_as_they_were(kind, url, provider):
    async def main():
        original = make(kind, url)
        with foldline.Engine(4000, ":memory:") as engine:
            client = foldline.wrap(original, engine)
            await ask(client.with_options(timeout=30), history(40))
            await done(client.close())
            assert engine.prepare({"model": "m", "messages": history(40)}).tokens < 4000
        with pytest.raises(ERRORS):
            await ask(original, history(40))
        assert await ask(original, history(0)) == "ok"

    asyncio.run(main())
    assert ["recall" in seen.tools for seen in provider.seen] == [True, False]


def test_the_users_own_transport_carries_everything(provider):
    requests = []

    def transport(request):
        requests.append(request)
        if request.method == "GET":
            return httpx2.Response(200, json={"data": [{"id": "m", "max_model_len": 4000}]})
        body = httpx2.Response(200, content=request.content).json()
        return httpx2.Response(200, json=provider.answer(body, "responses"))

    http = httpx2.Client(transport=httpx2.MockTransport(transport), headers={"X-Own": "1"})
    original = make(openai.OpenAI, "http://one.example/v1", http_client=http, timeout=7)
    with foldline.wrap(original, store=":memory:") as client:
        assert client.responses.create(model="m", input=history(40)).output_text == "ok"
        assert requests[-1].extensions["timeout"]["read"] == 7
        assert client.models.list().data[0].id == "m"
        other = client.with_options(base_url="http://two.example/v1", api_key="second")
        other.responses.create(model="m", input=history(0))
    assert all(request.headers["X-Own"] == "1" for request in requests)
    keys = {(request.url.host, request.headers["Authorization"]) for request in requests}
    assert keys == {("one.example", "Bearer dummy"), ("two.example", "Bearer second")}


def test_misuse_is_named(url):
    client = make(openai.OpenAI, url)
    with foldline.Engine(store=":memory:") as engine:
        for arguments, settings, cause in (
            ((object(),), {}, "openai or anthropic"),
            ((foldline.wrap(client, engine),), {}, "already"),
            ((client, engine), {"window": 4000}, "either"),
            ((client,), {"windw": 4000}, "'window'"),
        ):
            with pytest.raises(foldline.FoldlineError, match=cause):
                foldline.wrap(*arguments, **settings)
