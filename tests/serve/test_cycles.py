"""A server seldom collects old garbage, so no ending may leave a request in a reference cycle."""

import gc
import logging
import time

import pytest

from foldline._wire.request import Request
from tests.fake import Raw, Say
from tests.serve.rig import TOOL, request

RECALL = Say(calls=[("recall", {"handle": "m1"})])
ENDINGS = {
    "a reply": (lambda seen: Say("one"), ""),
    "a recall": (lambda seen: Say("found") if seen.results else RECALL, ""),
    "a broken stream": (lambda seen: Say("one two three", cut=True), ""),
    "an error": (lambda seen: Raw(500, "no"), ""),
    "no fit": (None, "Mind the rule. " * 2000),
}


@pytest.fixture
def uncollected():
    gc.disable()
    logging.disable()  # pytest keeps each record, and so its error and the frames in that.
    yield
    logging.disable(logging.NOTSET)
    gc.enable()


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_request_is_freed_when_it_ends(client, provider, uncollected, ending):
    def held():
        return any(type(each) is Request and each.model == ending for each in gc.get_objects())

    provider.model, system = ENDINGS[ending]
    body = request(stream=True, tools=[TOOL], model=ending)
    body["messages"].insert(0, {"role": "system", "content": f"Be brief. {system}"})
    assert client.post(body).body
    deadline = time.monotonic() + 10
    while held():
        assert time.monotonic() < deadline
        time.sleep(0.02)
