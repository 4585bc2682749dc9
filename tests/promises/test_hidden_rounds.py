"""Fits, Valid and Stable hold through the exchange too, while the model recalls."""

import json
from dataclasses import replace

from hypothesis import example

from foldline import View
from foldline._engine.api import core_of
from foldline._engine.exchange import Exchange
from foldline._wire import WIRES
from tests.fake import Rejected, Say

from .client import Client, logged, play
from .stories import EVENTFUL, for_every_story

# What the model does before its reply: rounds of calls, and calls beside the client's own.
HABITS = (
    ([], []),
    ([[{"handle": "m1"}]], []),
    ([], [{"query": "parser log"}]),
    ([[{"handle": "m1-m3"}, {"query": "数据库"}], [{"handle": "m999"}]], [{"handle": "m1"}]),
)


class Recalling(Client):
    """Every round of every reply is checked as it is sent."""

    def open(self, request):
        return Exchange(core_of(self.engine), WIRES[self.wire], request)

    def send(self, request, say, step):
        rounds, beside = HABITS[(step.pick + len(self.branch.items)) % len(HABITS)]
        says = [Say("", [("recall", each) for each in calls], say.thinking) for calls in rounds]
        ours = [("recall", each) for each in beside] if say.calls else []
        says.append(replace(say, calls=[*ours, *say.calls]))

        window, before = self.provider.window, self.branch.before
        limit = request.get(self.format.limit_field, 0)
        exchange = self.open(request)
        while not exchange.done:
            with logged() as log:
                body = exchange.next_request()
            try:
                seen = self.provider.accept(json.loads(body), self.wire, size=len(body))
            except Rejected as refusal:
                # On Responses, a fold can part reasoning from the hidden call that it led to.
                # That one flaw is mended only once the upstream has named it.
                assert "without its required following item" in str(refusal)
                exchange.begin(400, "application/json")
                exchange.feed(json.dumps(refusal.body).encode())
                assert not exchange.conclude()
                before = None
                continue
            assert seen.tokens <= window - (min(limit, window // 4) or window // 16)
            if before and not any(": folded " in line for line in log):
                assert seen.prompt.parts[: len(before.prompt.parts)] == before.prompt.parts
            before = seen
            exchange.begin(200, "application/json")
            exchange.feed(json.dumps(self.provider.render(seen, says.pop(0))).encode())
            answer = exchange.conclude()
        assert not says and b'"recall"' not in answer
        return View(seen.body, ""), seen, json.loads(answer)


@for_every_story
@example(story=EVENTFUL)
def test_every_round_fits_is_valid_and_extends_the_one_before(wire, story):
    def check(call):
        assert all(each.mark in call.seen.text for each in call.branch.live[-1:] if each.text)

    story = story._replace(settings=story.settings | {"recall_tool": True})
    play(story, wire, check, make_client=Recalling)
