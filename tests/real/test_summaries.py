"""A real llama.cpp server summarises between turns, and what it writes is checked."""

import json
import time

import openai
import pytest

from foldline import Engine, wrap
from foldline._engine.api import core_of
from foldline._store.totals import totals
from foldline._wire import WIRES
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


def test_the_conversations_own_model_writes_notes_behind_its_cache(sandbox):
    llama = test_llama.Llama(sandbox, answers=f"root ::= {json.dumps(summary())}")
    plain = openai.OpenAI(base_url=f"{llama.address}/v1", api_key="none")
    messages = talk(TOPICS[:1], turns=20, repeats=12)
    with plain, Engine(store=":memory:") as engine:
        client, core = wrap(plain, engine), core_of(engine)
        for end in range(1, len(messages), 2):
            client.chat.completions.create(model="m", messages=messages[:end], max_tokens=4)
            computed = llama.computed()
            core.idle.notes.wait(120)
            if _ended(engine):
                break
        assert _ended(engine) == ["done"] and totals(core.store).idle_calls == 1
        # Little but the question is computed.
        assert llama.computed() - computed < 700
        for later in (end + 2, end + 4):
            client.chat.completions.create(model="m", messages=messages[:later], max_tokens=4)
        history = core.read(WIRES["chat"], body(messages[:later]), False).history
        assert "went smoothly" in "".join(core.store.last_plan(history).plan.fold.brief)
