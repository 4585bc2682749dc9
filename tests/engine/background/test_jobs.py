import itertools
import json
import subprocess
import sys
import threading

from foldline._engine.background.jobs import Jobs
from foldline._engine.exchange import Exchange
from foldline._engine.types import Origin
from foldline._store import erase
from foldline._wire import WIRES
from tests.chats import body, user
from tests.fake import Provider, Raw, Say
from tests.serve.rig import dead_address, proxy

from .rig import TOPICS, faithful, summarised, talk

ONE_JOB = talk(TOPICS[:2])


class Hanging:
    """A summariser whose first answer never comes."""

    def __init__(self):
        self.asked = threading.Event()

    def __call__(self, seen):
        self.asked.set()
        return faithful(seen) if seen.number else Say("late", hold=threading.Event())


def test_a_failing_summariser_is_tried_three_times_with_pauses(caplog):
    with summarised(lambda seen: Raw(500, "oops")) as rig:
        asked = []
        for _ in range(12):
            rig.prepare(ONE_JOB)
            rig.work()
            asked.append(len(rig.provider.seen))
            rig.now += 1
        assert asked == [1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3]
        assert rig.jobs()[0][:2] == ("failed", 3)
    assert caplog.text.count("status 500") == 1


def test_jobs_wait_for_a_summariser_that_is_down(caplog):
    with dead_address() as dead, summarised(summarizer=dead) as rig:
        rig.prepare(ONE_JOB)
        for _ in range(6):
            rig.work()
            rig.now += 100
        assert rig.jobs()[0][:2] == ("queued", 0)
    assert caplog.text.count("cannot be reached") == 1


def test_the_watchdog_ends_a_call_that_hangs():
    with summarised(Hanging(), summarizer_timeout=0.5, summarizer_model="m") as rig:
        rig.prepare(ONE_JOB)
        rig.work()
        assert "no answer in 0.5 s" in rig.jobs()[0][2]
        assert rig.provider.dropped.wait(10)
        rig.now += 10
        rig.work()
        assert rig.jobs()[0][0] == "done"


def test_a_job_survives_a_kill(tmp_path):
    model, store = Hanging(), str(tmp_path / "store.db")
    script = (
        "import foldline, json, sys\n"
        "engine = foldline.Engine(100_000, sys.argv[1], summarizer=sys.argv[2])\n"
        "engine.prepare(json.loads(input()))\n"
        "input()"
    )
    with summarised(model, store=store) as rig:
        command = [sys.executable, "-c", script, store, rig.url]
        with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as process:
            print(json.dumps(body(ONE_JOB)), file=process.stdin, flush=True)
            asked = model.asked.wait(60)
            process.kill()
        assert asked and rig.jobs()[0][0] == "running"
        assert not rig.core.jobs.run_one()
        rig.now = 1e10
        rig.work()
        assert rig.jobs()[0][:2] == ("done", 2)


def test_a_job_gives_way_to_a_request_on_its_server_and_loses_no_try():
    model = Hanging()
    with summarised(model) as rig:
        rig.prepare(ONE_JOB)
        worker = threading.Thread(target=rig.core.jobs.run_one)
        worker.start()
        assert model.asked.wait(30)

        def ask(url):
            exchange = Exchange(rig.core, WIRES["chat"], body([user("Hi")]), origin=Origin(url, {}))
            exchange.next_request()
            return exchange

        elsewhere = ask("http://127.0.0.1:1/v1/chat/completions")
        assert not rig.provider.dropped.wait(0.1)
        live = ask(rig.url.replace("127.0.0.1", "localhost") + "/chat/completions")
        assert rig.provider.dropped.wait(30)
        worker.join()
        assert rig.jobs()[0][:2] == ("queued", 0)
        assert not rig.core.jobs.run_one()
        assert not live.done and not elsewhere.done


def test_the_summariser_gets_its_own_key_and_never_the_clients():
    model = Hanging()
    with summarised(model) as rig, summarised(provider=Provider()) as upstream:
        with proxy(
            upstream.url, window=100_000, summarizer=rig.url, summarizer_key="own"
        ) as client:
            secrets = {"Authorization": "Bearer client", "X-Api-Key": "client"}
            assert client.post(body(ONE_JOB), secrets).status == 200
            assert model.asked.wait(30)
            # The summariser hangs, and the next request is answered all the same.
            assert client.post(body(talk()), secrets).status == 200
        headers = rig.provider.seen[0].headers
    assert headers["authorization"] == "Bearer own" and "client" not in str(headers)


def test_a_process_leaves_alone_what_was_queued_for_another_summariser(tmp_path):
    with summarised(store=tmp_path / "store.db") as rig:
        rig.prepare(ONE_JOB)
        other = rig.open(summarizer=rig.url + "/other", run_jobs=True)
        assert not other.jobs.run_one()
        other.close()
        assert rig.jobs()[0][:2] == ("queued", 0)


def test_forgetting_a_conversation_removes_its_summaries():
    with summarised() as rig:
        conversation = rig.prepare(ONE_JOB).conversation
        rig.work()
        assert rig.jobs()
        erase.forget(rig.core.store, conversation)
        assert not rig.jobs()


def test_the_model_and_the_window_are_asked_of_the_server():
    routes = {
        "/v1/models": {"data": [{"id": "tiny"}]},
        "/props": {"default_generation_settings": {"n_ctx": 1500}},
    }
    provider = Provider(faithful, window=1500, routes=routes)
    with summarised(provider=provider, summarizer_window=None) as rig:
        rig.prepare(talk(TOPICS[:2], turns=9))
        rig.work()
        assert rig.jobs()[0][0] == "done"
    assert provider.seen[0].body["model"] == "tiny" and not provider.rejected


def test_an_unforeseen_error_does_not_end_idle_work():
    claims, again = [], threading.Event()

    class Flaky:
        def claim(self, now, *_):
            claims.append(now)
            if len(claims) == 1:
                raise ValueError("a row that cannot be read")
            again.set()

    jobs = Jobs(Flaky(), None, itertools.count(0, 100).__next__, lambda: None)
    jobs.start()
    jobs.wake()
    assert again.wait(30)
    jobs.close()
