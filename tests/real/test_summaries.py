"""A real llama.cpp server summarises between turns, and what it writes is checked."""

import json
import time

import pytest

from foldline import Engine
from foldline._engine.api import core_of
from tests.chats import body, reply, shown, user
from tests.engine.background.rig import TOPICS, summary, talk

from . import test_llama


def _ended(engine):
    with core_of(engine).store.db.reading() as db:
        query = "SELECT state FROM jobs WHERE state NOT IN ('queued', 'running')"
        return [state for (state,) in db.execute(query)]


# The model is cut to a few layers, so a grammar decides what it writes.
@pytest.mark.parametrize(
    ("said", "state"), [("all went well", "done"), ("it cost 4711", "rejected")]
)
def test_a_summary_between_turns(said, state, sandbox):
    llama = test_llama.Llama(sandbox, answers=f"root ::= {json.dumps(summary(said))}")
    messages = talk(TOPICS[:2], turns=4)
    with Engine(2400, ":memory:", summarizer=f"{llama.address}/v1", mode="fit") as engine:
        assert not engine.prepare(body(messages)).folded
        deadline = time.monotonic() + 120
        while not _ended(engine) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert _ended(engine) == [state]
        view = engine.prepare(body([*messages, reply("more " * 900), user("Go on.")]))
    assert view.folded and (said in shown(view)) == (state == "done")
    assert llama.computed() > 500
