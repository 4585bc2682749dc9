"""A forked child uses the store beside its parent, and no original is lost."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest

from foldline import Engine
from foldline._base import cache as memo
from foldline._base import forking
from foldline._engine.api import core_of
from tests.chats import body, loop, user
from tests.engine.background.rig import faithful, talk
from tests.fake import Provider, serving

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork"),
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),
]
PATIENCE = 30


@contextmanager
def child(work):
    """Runs `work(pipe)` in a fork, which must end well. Gives the pipe's other end."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=work, args=(theirs,))
    process.start()
    theirs.close()
    try:
        yield ours
        process.join(PATIENCE)
        assert process.exitcode == 0
    finally:
        process.kill()
        ours.close()


def heard(pipe):
    assert pipe.poll(PATIENCE)
    return pipe.recv()


@contextmanager
def repeating(*works):
    stop, errors = threading.Event(), []

    def repeat(work):
        try:
            while not stop.is_set():
                work()
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=repeat, args=(work,)) for work in works]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert not errors


def say(engine, text):
    return text, engine.prepare(body([user(text), *loop(3)])).point


def assert_kept(address, said):
    with Engine(store=address) as engine:
        for text, point in said:
            assert engine.recall(point, handle="m1") == text


@pytest.mark.parametrize("inherited", [False, True], ids=["own", "inherited"])
@pytest.mark.parametrize("first", ["parent", "child"])
def test_no_original_is_lost_whoever_closes_first(address, inherited, first):
    def work(pipe):
        own = engine if inherited else Engine(4000, address)
        pipe.send(say(own, "The child, early."))
        heard(pipe)
        pipe.send(say(own, "The child, late."))
        if first == "child":
            own.close()
            engine.close()

    with Engine(4000, address) as engine:
        said = [say(engine, "Before the fork.")]
        with child(work) as pipe:
            said += [heard(pipe), say(engine, "The parent, meanwhile.")]
            if first == "parent":
                engine.close()
            pipe.send("Go on.")
            said.append(heard(pipe))
        if first == "child":
            said.append(say(engine, "The parent, afterwards."))
    assert_kept(address, said)


def test_a_child_that_exits_as_programs_do_leaves_its_parents_store_working(address):
    program = """if True:
        import os, sys, foldline
        engine = foldline.Engine(4000, sys.argv[1])
        say = lambda text: engine.prepare({"messages": [{"role": "user", "content": text}]}).point
        say("before")
        if not os.fork():
            sys.exit(print(say("child")))
        assert os.wait()[1] == 0
        print(say("parent"))
    """
    command = [sys.executable, "-c", program, address]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert_kept(address, zip(["child", "parent"], ran.stdout.split(), strict=True))


def test_a_fork_amid_other_threads_calls_costs_neither_side_anything(address):
    said = []
    with Engine(4000, address) as engine:

        def call():
            said.append(say(engine, f"Call {len(said)}."))

        with repeating(call, call, call):
            for n in range(6):
                with child(lambda pipe, n=n: pipe.send(say(engine, f"Child {n}."))) as pipe:
                    said.append(heard(pipe))
    assert_kept(address, said)


def test_a_child_has_its_own_copy_of_a_store_in_memory():
    def work(pipe):
        pipe.send([engine.recall(p, handle="m1") for _, p in (before, say(engine, "After."))])

    with Engine(4000, ":memory:") as engine:
        before = say(engine, "Before.")
        with repeating(lambda: say(engine, "Meanwhile.")), child(work) as pipe:
            assert heard(pipe) == ["Before.", "After."]


def test_idle_jobs_run_in_a_child_that_was_forked_amid_one(address):
    asked, forked = threading.Event(), threading.Event()

    def model(seen):
        asked.set()
        forked.wait(PATIENCE)
        return faithful(seen)

    def work(pipe):
        heard(pipe)
        point = engine.prepare(body([user("From the child."), *talk()[1:]])).point
        store = core_of(engine).store
        query = "SELECT 1 FROM jobs WHERE state = 'done' AND conversation = ?"
        conversation, done = store.resolve(point), None
        while not done:
            time.sleep(0.02)
            with store.db.reading() as db:
                done = db.execute(query, (conversation,)).fetchone()
        pipe.send("summarised")

    with ExitStack() as stack:
        url = stack.enter_context(serving(Provider(model)))
        engine = stack.enter_context(Engine(2600, address, summarizer=url, summarizer_window=4096))
        engine.prepare(body(talk()))
        assert asked.wait(PATIENCE)
        with child(work) as pipe:
            forked.set()
            engine.close()
            pipe.send("The parent is done.")
            assert heard(pipe) == "summarised"


def test_a_child_finds_nested_locks_free_and_their_data_whole():
    locks, counts = [forking.lock() for _ in range(4)], [0, 0]

    def change():
        with locks[0], locks[1], forking.lock(), locks[2], locks[3]:
            counts[0] += 1
            time.sleep(0.001)
            counts[1] += 1

    def work(pipe):
        pipe.send((counts[0] - counts[1], any(each.locked() for each in locks)))

    with repeating(change, change):
        for _ in range(3):
            with child(work) as pipe:
                assert heard(pipe) == (0, False)


def test_a_thread_that_a_fork_waits_for_can_log_and_use_a_pool():
    program = """if True:
        from foldline._base import forking
        import logging, os, threading, time
        from concurrent.futures import ThreadPoolExecutor
        def work():
            time.sleep(0.1)
            logging.getLogger("new")
            ThreadPoolExecutor(1).submit(held.release)
        (held := forking.lock()).acquire()
        threading.Thread(target=work).start()
        os._exit(os.fork() and os.wait()[1])
    """
    assert subprocess.run([sys.executable, "-c", program], timeout=PATIENCE).returncode == 0


def test_a_fork_waits_for_an_import_that_a_call_has_begun(tmp_path, monkeypatch):
    (tmp_path / "slow.py").write_text("import time\ntime.sleep(0.2)\nWHOLE = True\n")
    monkeypatch.syspath_prepend(tmp_path)
    thread = threading.Thread(target=memo.get, args=("slow", 0, __import__, "slow"))
    thread.start()
    while "slow" not in sys.modules:
        time.sleep(0.001)
    with child(lambda pipe: pipe.send(__import__("slow").WHOLE)) as pipe:
        assert heard(pipe)
    thread.join()
    del sys.modules["slow"]
