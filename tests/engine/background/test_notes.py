"""Notes by the conversation's own model, with no setting but the window."""

import asyncio
import json
import re
import threading
from contextlib import closing, contextmanager
from itertools import pairwise

import openai
import pytest

import foldline
from foldline._base.settings import validate
from foldline._engine import Core
from foldline._engine.api import core_of
from foldline._engine.exchange import Exchange
from foldline._store.totals import totals
from foldline._wire import WIRES
from tests.chats import body, drive, loop, reply, user, words
from tests.fake import Provider, Raw, Say, serving
from tests.promises.formats import FORMATS
from tests.serve.rig import proxy

from .rig import origin_of, summary

WINDOW = 16_000


def of_raw_results(seen, padding=0):
    """Notes that name each result which the model can read whole, or in earlier notes."""
    names = re.findall(r"(result\d+): word word", seen.text)
    if "replace the earlier notes" in seen.text:
        names += re.findall(r"result\d+", "".join(re.findall(r"- read .*", seen.text)))
    return Say(summary(f"read {' '.join(names)}", Findings=words(padding) or "none"))


class Agent:
    """One tool loop. Unless `eager`, it lets each call for notes end before it goes on."""

    def __init__(self, core, wire, model, url):
        self.core, self.wire, self.format = core, wire, FORMATS[wire]
        self.provider = Provider(window=WINDOW, notes=model)
        self.origin, self.asked = origin_of(self.provider, wire, url), self.provider.noted
        self.items, self.folds, self.steps = [self.format.user("Read it all.")], [], 0
        self.fields = {"model": "m"}
        if wire == "messages":
            self.fields["cache_control"] = {"type": "ephemeral"}

    def open(self):
        request = self.format.body("S", list(self.items)) | self.fields
        return Exchange(self.core, WIRES[self.wire], request, origin=self.origin)

    def step(self, tokens=500, *, eager=False, calls=True):
        exchange = self.open()
        seen = self.provider.accept(json.loads(exchange.next_request()), self.wire)
        say = Say("On it.", [("run", {"command": "ls"})] * calls, thinking="Hm.")
        exchange.begin(200, "application/json")
        exchange.feed(json.dumps(self.provider.render(seen, say)).encode())
        items, ids = self.format.reply(json.loads(exchange.conclude()))
        self.steps += 1
        text = f"result{self.steps}: {words(tokens)}"
        self.items += [*items, *self.format.results([(id, text, []) for id in ids])]
        self.items += [] if calls else [self.format.user("Go on.")]
        self.folds += [exchange.prepared.plan.fold] * exchange.prepared.folded
        if not eager:
            self.core.idle.notes.wait(30)
        return exchange.prepared

    def until(self, done, **options):
        for _ in range(200):
            if done():
                return
            self.step(**options)
        raise AssertionError("it never came to that")

    def fold(self, count=1, **options):
        self.until(lambda: len(self.folds) >= count, **options)
        return "".join(self.folds[-1].brief)


@contextmanager
def working(wire="chat", model=of_raw_results, url="https://provider.test/v1", clock=(), **given):
    settings = validate({"store": ":memory:", "window": WINDOW} | given)
    with closing(Core(settings, *clock)) as core:
        yield Agent(core, wire, model, url)


def is_prefix(earlier, later):
    return later.prompt.parts[: len(earlier.prompt.parts)] == earlier.prompt.parts


def noted(text):
    return set(re.findall(r"result\d+", "".join(re.findall(r"- read .*", text))))


@pytest.mark.parametrize("mode", ["fit", "balanced"])
@pytest.mark.parametrize("wire", WIRES)
def test_each_fold_has_one_cached_call_that_sees_all_that_it_hides(wire, mode):
    with working(wire, mode=mode) as agent:
        brief = agent.fold(3)
        assert len(agent.asked) == totals(agent.core.store).idle_calls == 3
    assert not agent.provider.rejected
    for seen in agent.asked:
        earlier = (each for each in reversed(agent.provider.seen) if is_prefix(each, seen))
        before = next(earlier)
        assert seen.extends and seen.cached >= before.tokens
        varying = (agent.format.field, agent.format.limit_field)
        assert all(seen.body[name] == before.body[name] for name in before.body.keys() - varying)
    hidden = re.findall(r"result\d+", json.dumps(agent.items[: agent.folds[-1].line]))
    # Under signed thinking there is no tail, and the brief quotes the newest rounds instead.
    quoted = re.findall(r"result\d+", brief.partition("## The latest steps")[2])
    assert len(hidden) > 20 and set(hidden) <= noted(brief) | set(quoted)


def test_a_short_conversation_has_no_call():
    with working() as agent:
        for _ in range(10):
            agent.step()
    assert not agent.asked


def test_off_stops_it():
    with working(summarizer="off") as agent:
        assert "notes on" not in agent.fold(2)
    assert not agent.asked


def test_prepare_neither_asks_nor_waits():
    messages = [user("Read it all."), *loop(40, 500)]
    views = []
    for summarizer in (None, "off"):
        with foldline.Engine(WINDOW, ":memory:", summarizer=summarizer) as engine:
            views.append([view.request for view in drive(engine, messages)])
    assert views[0] == views[1] and len(views[0][-1]["messages"]) < 60


def test_new_notes_leave_the_start_of_the_brief_as_it_was():
    with working() as agent:
        agent.fold(3)
    for count, (earlier, later) in enumerate(pairwise(agent.folds), 1):
        kept = [at for at, part in enumerate(earlier.brief) if "notes on m" in part]
        assert len(kept) == count and later.stable > kept[-1] + 1
        assert later.brief[: kept[-1] + 1] == earlier.brief[: kept[-1] + 1]


def test_notes_that_outgrow_their_room_are_merged_and_checked_against_the_originals():
    def model(seen):
        return Say(of_raw_results(seen, 600).text + "\n- then result9999")

    with working(model=model) as agent:
        brief = agent.fold(4)
    assert [len(fold.summarised) for fold in agent.folds] == [1, 2, 3, 1]
    assert "result1" in noted(brief) and "9999" not in brief


def test_a_fold_waits_for_later_calls_and_a_retry_gets_the_same_view():
    ready = threading.Event()
    with working(
        model=lambda seen: Say(of_raw_results(seen).text, hold=ready), threshold=70
    ) as agent:
        with working(summarizer="off", threshold=70) as plain:
            plain.fold(tokens=300)
        while agent.steps <= plain.steps:
            agent.step(300, eager=True)
        assert not agent.folds
        first = agent.open().next_request()
        ready.set()
        agent.core.idle.notes.wait(30)
        assert agent.open().next_request() == first
        agent.step(10)
        agent.step(10)
        assert "notes on m1-" in "".join(agent.folds[0].brief) and len(agent.asked) == 1


def test_a_fold_waits_no_longer_than_the_call_may_take():
    now, never = [1e9], threading.Event()
    with working(model=lambda seen: Say(hold=never), clock=[lambda: now[0]], threshold=70) as agent:
        while agent.step(eager=True).size.tokens < WINDOW * 0.75:
            pass
        assert not agent.folds
        now[0] += 301
        assert agent.step(eager=True).folded


@pytest.mark.parametrize("wire", WIRES)
def test_a_fold_that_came_unforeseen_gets_its_notes_from_the_view_before_it(wire):
    with working(wire, mode="fit") as agent:
        for _ in range(14):
            agent.step()
        agent.items.append(agent.format.user(words(8000)))
        assert "notes on" not in agent.fold()
        (late,) = agent.asked
        assert late.cached > 0.9 * 14 * 500
        assert {"result1", "result13"} <= noted(agent.fold(2))
    assert not agent.provider.rejected


def test_a_pause_gets_its_notes_while_the_view_is_cached():
    now, asked = [1e9], threading.Event()

    def model(seen):
        asked.set()
        return of_raw_results(seen)

    with working(
        model=model, clock=[lambda: now[0]], models={"m": {"cache_lifetime": 0.5}}
    ) as agent:
        for _ in range(5):
            agent.step(2400)
        agent.step(calls=False)
        assert not agent.asked and asked.wait(30)
        agent.core.idle.notes.wait(30)
        now[0] += 600
        assert "result1" in noted(agent.fold())
        assert agent.folds[0].why == "cache expired" and len(agent.asked) == 1


@pytest.mark.parametrize("answer", [Raw(500), Say("Sure, let me go on."), Say("", [("run", {})])])
def test_a_model_that_keeps_failing_is_asked_no_more_and_no_fold_waits(answer, caplog):
    with working(model=lambda seen: answer) as agent:
        agent.fold(4)
    assert len(agent.asked) == 3 and "window full" not in {fold.why for fold in agent.folds}
    (said,) = [record for record in caplog.records if record.levelname == "WARNING"]
    assert "3 times in a row" in said.message


def test_on_mistral_the_question_does_not_follow_a_result():
    with working() as agent:
        agent.provider.rules, agent.fields["model"] = ["mistral", "mistral-api"], "devstral-2"
        assert noted(agent.fold())
    assert not agent.provider.rejected


def test_on_a_local_server_the_call_gives_way_to_a_request_and_is_billed():
    never = threading.Event()
    with working(model=lambda seen: Say(hold=never), url="http://127.0.0.1/v1") as agent:
        agent.until(lambda: agent.asked, eager=True)
        waiting = agent.open()
        waiting.next_request()
        agent.core.idle.notes.wait(30)
        assert totals(agent.core.store).idle_calls == 1


@pytest.mark.parametrize("model", [of_raw_results, lambda seen: Raw(500)], ids=["works", "fails"])
def test_compacting_waits_for_notes_and_folds_without_them_if_they_fail(model):
    with working(model=model) as agent:
        for _ in range(16):
            agent.step()
        request = agent.core.read(
            WIRES["chat"], agent.format.body("S", agent.items) | agent.fields, None
        )
        assert agent.core.compact(request, origin=agent.origin).outcome == "folded"
        brief = "".join(agent.step().plan.fold.brief)
    assert len(agent.asked) == 1 and ("result9" in noted(brief)) == (model is of_raw_results)


def test_notes_on_an_exchange_that_the_user_then_deleted_leave_the_view():
    with working() as agent:
        agent.step(calls=False)
        assert "result2" in noted(agent.fold())
        del agent.items[:2]
        assert "notes on" not in json.dumps(agent.step().body)


def test_a_remote_tool_cannot_be_called_in_place_of_notes():
    with working("responses") as agent:
        agent.fields["tools"] = [
            *agent.format.body("", [])["tools"],
            {"type": "mcp", "server_label": "mail"},
        ]
        agent.fold()
    assert [seen.body["tool_choice"] for seen in agent.asked] == ["none"]


def chatting(seen):
    return Say(words(400, "garden"))


def converse(provider, core, send):
    """Chat until a view holds the notes, and return the one call that asked for them."""
    messages = []
    while not provider.seen or "all is calm" not in provider.seen[-1].text:
        assert len(messages) < 60
        messages.append(user(f"Say more, part {len(messages)}."))
        send(list(messages))
        core.idle.notes.wait(30)
        messages.append(reply(words(400, "garden")))
    (asked,) = provider.noted
    assert asked.cached > 0.7 * asked.tokens
    return asked


def test_the_proxy_asks_with_the_clients_credential_and_stores_none(tmp_path):
    provider = Provider(chatting)
    with serving(provider) as url, proxy(url, window=8000, store=tmp_path / "s.db") as client:
        key = {"Authorization": "Bearer hush"}
        asked = converse(provider, client.core, lambda said: client.post(body(said), key))
    assert asked.headers["authorization"] == "Bearer hush"
    assert all(b"hush" not in path.read_bytes() for path in tmp_path.iterdir())


def test_a_wrapped_client_asks_through_its_own_http_client():
    provider = Provider(chatting)
    http = openai.DefaultHttpxClient(
        event_hooks={"request": [lambda r: r.headers.update({"via": "me"})]}
    )
    with serving(provider) as url, foldline.Engine(8000, ":memory:") as engine, http:
        client = foldline.wrap(openai.OpenAI(base_url=url, api_key="k", http_client=http), engine)
        create = client.chat.completions.create
        asked = converse(provider, core_of(engine), lambda said: create(model="m", messages=said))
    assert asked.headers["via"] == "me"


def test_a_wrapped_async_client_does_too():
    provider = Provider(chatting)

    async def mark(request):
        request.headers["via"] = "me"

    async def main(url, engine):
        async with openai.DefaultAsyncHttpxClient(event_hooks={"request": [mark]}) as http:
            plain = openai.AsyncOpenAI(base_url=url, api_key="k", http_client=http)
            create = foldline.wrap(plain, engine).chat.completions.create
            events = asyncio.get_running_loop()

            def send(said):
                asyncio.run_coroutine_threadsafe(create(model="m", messages=said), events).result()

            return await asyncio.to_thread(converse, provider, core_of(engine), send)

    with serving(provider) as url, foldline.Engine(8000, ":memory:") as engine:
        assert asyncio.run(main(url, engine)).headers["via"] == "me"
