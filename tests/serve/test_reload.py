"""Every setting without the mark `restart` takes effect in a running proxy, both on and off."""

import contextlib
import itertools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from foldline._base.settings import Mark, Settings, marked, validate
from foldline._serve.server import serving
from foldline._serve.tenants import Tenants
from tests import fake
from tests.background import in_background
from tests.chats import loop, reply, user, words, work
from tests.engine.background.rig import TOPICS, faithful, talk
from tests.images.agent import screenshot, sizes, sources
from tests.images.samples import flat, site
from tests.serve.rig import TOOL, Client, history
from tests.serve.team import BLUE, OPERATOR, RED, keyed


class Running:
    """A proxy whose settings can be replaced."""

    def __init__(self, stack, provider, upstream, settings):
        self.provider, self._numbers = provider, itertools.count()
        self.tenants = stack.enter_context(contextlib.closing(Tenants(settings)))
        self._upstream = upstream
        self.client = self.listen(stack)

    def listen(self, stack):
        return Client(stack.enter_context(in_background(serving(self.tenants, self._upstream, 0))))

    @property
    def core(self):
        return self.tenants.current["red"]

    def send(self, messages, wire="chat", **fields):
        """What the upstream sees of a new conversation, which has no recorded view to repeat."""
        sent = [user(f"This is visit {next(self._numbers)}.")]
        sent += [reply("Welcome."), *messages] if messages else []
        body = {"model": "m", "max_tokens": 50, "messages": sent} | fields
        answer = self.client.post(body, keyed(RED), wire)
        assert answer.status == 200, answer.body
        return self.provider.seen[-1]


def showing(*urls):
    return [user([{"type": "image_url", "image_url": {"url": url}} for url in urls])]


def png(seed, *shape):
    return f"data:image/png;base64,{screenshot(seed, *shape)}"


def folds(messages):
    return lambda proxy: len(proxy.send(messages).body["messages"]) < len(messages)


def shows(text, messages, **fields):
    return lambda proxy: text in proxy.send(messages, **fields).text


def is_shrunk(proxy):
    return sizes(proxy.send(showing(png(0, (400, 300))))) != [(400, 300)]


def downloads(proxy):
    """On Messages, which makes copies of images whatever the settings say."""
    with site(lambda request: request.reply(flat())) as server:
        image = {"type": "image", "source": {"type": "url", "url": server.url}}
        proxy.send([user([image])], "messages")
        return bool(server.asked)


def keeps_the_turn_before_last(proxy):
    sent = proxy.send(history(30)).body["messages"]
    return history(30)[-4] in sent


def splits_one_topic(proxy):
    """Only a closed block is summarised."""
    before = jobs(proxy, "summary")
    proxy.send(ONE_TOPIC)
    return jobs(proxy, "summary") > before


def jobs(proxy, kind):
    proxy.core.idle.settle()
    with proxy.core.store.db.reading() as db:
        return db.execute("SELECT count(*) FROM jobs WHERE kind = ?", (kind,)).fetchone()[0]


def reflects(proxy):
    before = jobs(proxy, "reflection")
    proxy.send(history(3))
    return jobs(proxy, "reflection") > before


def shows_all_of_the_memory(proxy):
    file = Path(proxy.core.settings.memory, "system/rules.md")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"First. {words(300)} Midway. {words(300)} Last.")
    return "Midway" in proxy.send([]).text


def lets_a_call_finish(proxy):
    arrived, hold, statuses = threading.Event(), threading.Event(), []

    def slow(seen):
        arrived.set()
        hold.wait(0.5)
        return fake.Say("Done.")

    def call(client):
        with contextlib.suppress(OSError):
            statuses.append(client.post({"model": "m", "messages": history(0)}, keyed(RED)).status)

    proxy.provider.model = slow
    with contextlib.ExitStack() as stack:
        caller = threading.Thread(target=call, args=(proxy.listen(stack),))
        caller.start()
        assert arrived.wait(30)
    hold.set()
    caller.join()
    return statuses == [200]


def opens(path, header):
    return lambda proxy: proxy.client.get(path, header).status == 200


class Case(NamedTuple):
    """`effect` is false with the value `off`, and true with `on`."""

    off: Any
    on: Any
    effect: Callable[[Running], bool]
    beside: dict[str, Any] = {}  # noqa: RUF012


LONG, SHORT = history(30), history(10)
RULE = f"{words(150)} Mind the zebra. {words(150)}"
TASK = [user("Do the work."), *work("read", RULE, command="cat notes.txt"), *loop(20)]
PIN_TASK = [user("Do the work."), *work("first", RULE), reply(), *LONG]
IDLE = {"summarizer": True, "summarizer_model": "s", "summarizer_window": 4096, "run_jobs": False}
ONE_TOPIC = talk(TOPICS[:1], turns=8)
# Just beyond that topic's length, where the bar for splitting it has fallen almost to nothing.
PEAK = sum(len(message["content"]) for message in ONE_TOPIC) + 50
ROOMY = IDLE | {"window": 128_000}
MEMORY = {"memory": True, "run_jobs": False, "window": 32_000}

CASES = {
    "enabled": Case(False, True, folds(LONG)),
    "recall_tool": Case(False, True, lambda p: len(p.send(SHORT, tools=[TOOL]).body["tools"]) > 1),
    "window": Case(4000, 1500, folds(SHORT)),
    "max_messages": Case(None, 8, folds(SHORT)),
    "max_images": Case(
        1, 2, lambda p: len(sources(p.send(showing(png(1), png(2))).body)) == 2, {"window": 32_000}
    ),
    "max_request_bytes": Case(10**6, 10_000, folds(LONG), {"window": 32_000}),
    "models": Case({}, {"m": {"window": 1500}}, folds(SHORT)),
    "mode": Case("fit", "thrifty", folds([*history(13)[:-1], user("New topic: violins")])),
    "threshold": Case(90, 30, folds(SHORT)),
    "keep_last_turns": Case(0, 2, keeps_the_turn_before_last, {"window": 5000}),
    "topic_split_start": Case(PEAK - 1, 0, splits_one_topic, ROOMY | {"topic_split_peak": PEAK}),
    "topic_split_peak": Case(90_000, 6000, splits_one_topic, ROOMY),
    "digests": Case({}, {"run": lambda arguments, text: "all quiet"}, shows("all quiet", TASK)),
    "pin_tools": Case((), ("run",), shows(RULE.strip(), PIN_TASK)),
    "pin_files": Case((), ("notes.txt",), shows("Mind the zebra", [*TASK, reply(), *LONG])),
    "wait_for_summary": Case(False, True, shows("they talked of", talk(turns=5)), IDLE),
    "memory_file_tokens": Case(50, 1000, shows_all_of_the_memory, MEMORY),
    "memory_total_tokens": Case(100, 3000, shows_all_of_the_memory, MEMORY),
    "reflect_every": Case(0, 2, reflects, IDLE | MEMORY),
    "compress_images": Case(False, True, is_shrunk, {"image_max_edge": 100}),
    "image_max_edge": Case(2048, 100, is_shrunk, {"compress_images": True}),
    "download_images": Case(False, True, downloads, {"private_image_hosts": True}),
    "private_image_hosts": Case(False, True, downloads, {"download_images": True}),
    "keys": Case({"red": RED}, {"red": [RED, BLUE]}, opens("/metrics", keyed(BLUE))),
    "metrics_key": Case(None, OPERATOR, opens("/metrics", {"Authorization": f"Bearer {OPERATOR}"})),
    "drain_seconds": Case(0, 30, lets_a_call_finish),
}


def test_each_setting_has_a_case_here_or_is_marked_as_needing_a_restart():
    # No running process holds `retention_days`: each run of `gc` reads it.
    reloaded = Settings.model_fields.keys() - marked(Settings, Mark.RESTART) - {"retention_days"}
    assert reloaded == CASES.keys()


@pytest.mark.parametrize("name", CASES)
def test_a_reloaded_setting_takes_effect(name, tmp_path):
    off, on, effect, beside = CASES[name]
    provider = fake.Provider()
    with contextlib.ExitStack() as stack:
        given = {"store": ":memory:", "window": 4000, "mode": "fit", "keys": {"red": RED}} | beside
        if "memory" in given:
            given["memory"] = tmp_path
        if "summarizer" in given:
            given["summarizer"] = stack.enter_context(fake.serving(fake.Provider(faithful)))
        upstream = stack.enter_context(fake.serving(provider))
        proxy = Running(stack, provider, upstream, validate(given | {name: off}))
        seen = [effect(proxy)]
        for value in (on, off):
            assert proxy.tenants.reload(validate(given | {name: value})) == ([name], [])
            seen.append(effect(proxy))
    assert seen == [False, True, False]
