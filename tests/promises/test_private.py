"""Private: two people send the same messages, and neither gets what was written for the other.

The model signs all that it writes with a mark of the person whom it is serving.
"""

import itertools
import json
import re
import tempfile
from contextlib import closing
from typing import NamedTuple

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from foldline._base.people import Sender
from foldline._base.settings import validate
from foldline._engine import Core
from foldline._engine.exchange import Exchange
from foldline._engine.types import Origin
from foldline._wire import WIRES
from tests.engine.background.rig import summary
from tests.fake import Provider, Say, serving

from .formats import FORMATS

# Plain words, since a summary with a name that the history lacks is rejected.
MARKS = {"first": "went smoothly", "second": "went slowly"}
WAYS = ("user", "safety_identifier", "metadata", "header", "prompt")
PATHS = {"chat": "chat/completions", "messages": "messages", "responses": "responses"}


class Case(NamedTuple):
    # How the application tells its users apart.
    way: str
    summarizer: str | None
    memory: bool
    turns: int
    # How many turns the first person is ahead of the second.
    lead: int
    # The turns in which the model calls one of Foldline's tools.
    calling: frozenset[int]


CASES = st.builds(
    Case,
    way=st.sampled_from(WAYS),
    summarizer=st.sampled_from([None, "off", "upstream", "named"]),
    memory=st.booleans(),
    turns=st.integers(2, 12),
    lead=st.integers(1, 12),
    calling=st.frozensets(st.integers(0, 11), max_size=3),
)


class Service:
    """An application with one engine. It notes which marks each person's views held."""

    def __init__(self, wire, case, core, provider, url):
        self.wire, self.case, self.core, self.provider, self.url = wire, case, core, provider, url
        self.histories = {name: [] for name in MARKS}
        self.heard = {name: set() for name in MARKS}

    def turn(self, name, number):
        format, items, mark = FORMATS[self.wire], self.histories[name], MARKS[name]
        items.append(format.user(f"Tell me about the garden and the tomato seedlings, {number}."))
        customer = f" The customer is the {name}." * (self.case.way == "prompt")
        # The engine's clock is on 28 May.
        body = format.body(f"Today is 2026-05-{27 + number % 3}.{customer}", list(items))
        body |= {"model": "fake"} | {
            "user": {"user": name},
            "safety_identifier": {"safety_identifier": name},
            "metadata": {"metadata": {"user_id": name}},
        }.get(self.case.way, {})
        sender = Sender.of({"x-foldline-user": name} if self.case.way == "header" else {})
        origin = Origin(f"{self.url}/{PATHS[self.wire]}", {"anthropic-version": "1"}, sender)

        text = "Water the garden and add compost. " * 45
        says = [Say(text)]
        if number in self.case.calling:
            note = {"name": "garden.md", "text": f"- The garden {mark}."}
            calls = [("recall", {"query": mark}), *[("memory_write", note)] * self.case.memory]
            says.insert(0, Say("", calls))
        self.provider.model = self.provider.notes = lambda seen: _idle_answer(seen, mark)
        exchange = Exchange(self.core, WIRES[self.wire], body, origin=origin)
        while sent := exchange.next_request():
            seen = self.provider.accept(json.loads(sent), self.wire)
            self.heard[name] |= {who for who in MARKS if MARKS[who].encode() in sent}
            exchange.begin(200, "application/json")
            exchange.feed(json.dumps(self.provider.render(seen, says.pop(0))).encode())
            exchange.conclude()
        items.append({"role": "assistant", "content": text})

        self.core.idle.notes.wait(30)
        self.core.idle.settle()
        while self.core.jobs.run_one():
            pass


def _idle_answer(seen, mark):
    if "Topic: a few words" in seen.text:
        return Say(
            f"Topic: it {mark}\n- The garden {mark}. [{re.findall(r'm[0-9]+', seen.text)[0]}]"
        )
    return Say(summary(f"the work {mark}"))


def heard(wire, case, **more):
    provider = Provider()
    with tempfile.TemporaryDirectory() as folder, serving(provider) as url:
        given = {"window": 3500, "store": ":memory:", "run_jobs": False, "mode": "fit"}
        given["summarizer"] = url if case.summarizer == "named" else case.summarizer
        given |= {"summarizer_model": "fake", "summarizer_window": 8000}
        given |= {"memory": folder} if case.memory else {}
        # Each reading of the clock is a second later, so no job waits for the server to go quiet.
        with closing(Core(validate(given | more), itertools.count(1.78e9).__next__)) as core:
            service = Service(wire, case, core, provider, url)
            lead = min(case.lead, case.turns)
            for step in range(case.turns + lead):
                if step < case.turns:
                    service.turn("first", step)
                if step >= lead:
                    service.turn("second", step - lead)
    return service.heard


@pytest.mark.parametrize("wire", WIRES)
@settings(max_examples=4)
@given(case=CASES)
@example(case=Case("prompt", "upstream", True, 12, 12, frozenset({0, 9})))
def test_nobody_hears_what_was_written_for_another(wire, case):
    assert all(marks <= {name} for name, marks in heard(wire, case).items())


@pytest.mark.parametrize(
    "case",
    [
        Case("prompt", None, False, 3, 3, frozenset({0})),
        Case("prompt", None, True, 2, 2, frozenset({1})),
        Case("prompt", None, False, 12, 12, frozenset()),
        Case("prompt", "named", False, 12, 12, frozenset()),
    ],
    ids=["hidden round", "memory", "own notes", "summariser"],
)
def test_each_kind_of_text_would_cross_if_the_two_were_one_person(case):
    assert "first" in heard("chat", case, single_user=True)["second"]
    apart = heard("chat", case)
    assert apart["first"] == {"first"} and "first" not in apart["second"]
