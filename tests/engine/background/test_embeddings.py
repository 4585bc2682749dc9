import asyncio
import json
import sqlite3
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from foldline import Engine, FoldlineError
from foldline._store import Store, erase
from tests.chats import body, reply, shown, user, words
from tests.fold.brief.histories import step

MEANINGS = (("sourdough", "loaf"), ("trains", "railway"), ("chatter",))
BREAD = "Let it rest overnight, under a cloth."
HISTORY = [
    user("Tell me about sourdough."),
    reply(f"On sourdough. {words(200)}\n\n{BREAD}\n\n{words(200)}"),
    user("New topic: trains."),
    reply(f"On trains. {words(200)}"),
    user("Thanks."),
]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append((self.path, self.headers["Authorization"], request))
        server.open.wait(10)
        vectors = [[0.1 + any(w in text for w in m) for m in MEANINGS] for text in request["input"]]
        rows = [{"index": i, "embedding": vector} for i, vector in enumerate(vectors)]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(server.junk or json.dumps({"data": rows[::-1]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.junk, server.open = [], b"", threading.Event()
        server.open.set()
        server.handle_error = lambda *_: None  # A hurried caller hangs up.
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.open.set()
        server.shutdown()


@pytest.fixture
def engine(server, tmp_path):
    url = f"http://127.0.0.1:{server.server_port}/v1"
    settings = {"embeddings_url": url, "embeddings_model": "small", "embeddings_key": "own-key"}
    with Engine(window=8000, store=tmp_path / "store.db", **settings) as engine:
        yield engine


def idle():
    deadline = time.monotonic() + 20
    while any(thread.name == "foldline-embeddings" for thread in threading.enumerate()):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_search_finds_by_meaning_and_each_message_is_embedded_once(engine, server):
    view = engine.prepare(body(HISTORY))
    idle()
    engine.prepare(body([*HISTORY, reply(), user("Bye.")]))
    idle()
    assert {(path, key, r["model"]) for path, key, r in server.requests} == {
        ("/v1/embeddings", "Bearer own-key", "small")
    }
    assert [len(request["input"]) for *_, request in server.requests] == [5, 2]
    assert "Tell me about sourdough." in engine.recall(view.point, query="loaf")
    assert "sourdough" not in engine.recall(view.point, query="railway")


def test_search_by_meaning_works_inside_an_event_loop(engine):
    async def search():
        return engine.recall(view.point, query="loaf")

    view = engine.prepare(body(HISTORY))
    idle()
    assert "Tell me about sourdough." in asyncio.run(search())


def test_a_block_near_in_meaning_keeps_its_detail(engine):
    steps = " ".join(f"Then came knead{k}a and rest{k}b." for k in range(40))
    messages = [HISTORY[0], reply(f"On sourdough. {steps}")]
    for n in range(5):
        fixes = (f"Then came x{n}y{k} and z{k}w{n}." for k in range(75))
        messages += [user(f"New topic: chatter {n}."), reply(f"chatter {' '.join(fixes)}")]
    messages += [user("New topic: my loaf is flat."), *step("ponder", "ok")]
    assert not engine.prepare(body(messages)).folded
    idle()
    messages += step("ponder", words(1900)) + step("ponder", words(600))
    view = engine.prepare(body(messages))
    assert view.folded
    without = Engine(window=8000, store=":memory:").prepare(body(messages))
    assert shown(view).count("knead") > 2 * shown(without).count("knead") + 5


def test_no_request_waits_for_the_endpoint(engine, server):
    server.open.clear()
    view = engine.prepare(body(HISTORY))
    assert "On trains." in engine.recall(view.point, query="trains")
    assert any(thread.name == "foldline-embeddings" for thread in threading.enumerate())
    server.open.set()
    idle()


@pytest.mark.parametrize(
    "junk", [b"<html>", b"[]", b'{"data": []}', b'{"data": [{"embedding": "x"}]}']
)
def test_a_broken_endpoint_is_reported_once_and_words_still_work(engine, server, caplog, junk):
    server.junk = junk
    for messages in (HISTORY[:1], HISTORY):
        view = engine.prepare(body(messages))
        idle()
    assert caplog.text.count("embeddings failed") == 1
    assert "On trains." in engine.recall(view.point, query="trains")


def test_forgetting_removes_the_vectors(engine, tmp_path):
    view = engine.prepare(body(HISTORY))
    idle()
    with (
        closing(sqlite3.connect(tmp_path / "store.db")) as db,
        closing(Store(str(tmp_path / "store.db"))) as store,
    ):
        assert db.execute("SELECT count(*) FROM vectors").fetchall() == [(5,)]
        erase.forget(store, view.point)
        assert db.execute("SELECT count(*) FROM vectors").fetchall() == [(0,)]


def test_the_url_needs_a_model():
    with pytest.raises(FoldlineError, match="embeddings_model"):
        Engine(store=":memory:", embeddings_url="http://127.0.0.1:1/v1")


def test_local_embeddings_name_their_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastembed", None)
    with pytest.raises(FoldlineError, match="the extra `embeddings`"):
        Engine(store=":memory:", embeddings_url="local")


def test_a_chats_turn_gets_a_passage_that_shares_no_word_with_it(engine):
    messages = HISTORY[:2]
    for n in range(30):
        messages += [user(f"Chatter {n}."), reply(f"I will chatter of x{n}. {words(250)}")]
    engine.prepare(body([*messages, user("Ok.")]))
    idle()
    view = engine.prepare(body([*messages, user("A loaf?")]))
    _, passages = view.request["messages"][-1]["content"]
    assert "On sourdough." in passages["text"]
