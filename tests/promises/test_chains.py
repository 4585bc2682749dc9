"""The promises hold for a Responses client that sends only what follows `previous_response_id`."""

import json

from hypothesis import Phase, example, given, settings

from foldline import View
from foldline._engine.api import core_of
from foldline._engine.exchange import Exchange
from foldline._wire import WIRES
from tests.fake import Provider

from .client import Client, play
from .formats import Responses
from .stories import EVENTFUL, EXAMPLES, STORIES
from .test_fits import fits
from .test_hidden_rounds import Recalling
from .test_lossless import lossless
from .test_stable import stable
from .test_valid import valid


class Stored(Responses):
    def body(self, system, items):
        return super().body(system, items) | {"store": True}


class Chaining(Client):
    """It names the latest reply that its history holds, and sends what follows that."""

    def __init__(self, *args):
        super().__init__(*args)
        self.format, self.replies = Stored(), []

    def open(self, request):
        items = request["input"]
        for id, held in reversed(self.replies):
            if items[: len(held)] == held:
                request = request | {"previous_response_id": id, "input": items[len(held) :]}
                break
        return Exchange.open(core_of(self.engine), WIRES[self.wire], request, None)

    def note(self, request, answer):
        self.replies.append((answer["id"], [*request["input"], *answer["output"]]))

    def send(self, request, say, step):
        exchange = self.open(request)
        body, prepared = exchange.next_request(), exchange.prepared
        seen = self.provider.accept(json.loads(body), self.wire, size=len(body))
        # What the server holds and what it was sent add up to the view.
        assert seen.prompt.parts == Provider().accept(prepared.body, self.wire).prompt.parts
        exchange.begin(200, "application/json")
        exchange.feed(json.dumps(self.provider.render(seen, say)).encode())
        answer = json.loads(exchange.conclude())
        self.note(request, answer)
        point = core_of(self.engine).read(WIRES[self.wire], request, False).history.points[-1]
        tokens = prepared.budget.counted(prepared.size.tokens)
        return View(prepared.body, point, tokens, prepared.folded), seen, answer


class ChainingAndRecalling(Chaining):
    def send(self, request, say, step):
        view, seen, answer = Recalling.send(self, request, say, step)
        self.note(request, answer)
        return view, seen, answer


def for_every_story(test):
    test = example(story=EVENTFUL)(given(story=STORIES)(test))
    return settings(max_examples=EXAMPLES, phases=[Phase.explicit, Phase.generate])(test)


@for_every_story
def test_a_chain_fits_and_is_valid_stable_and_lossless(story):
    # `prepare`, which gives the view to compare with, declares `recall` only when it is told to.
    is_fixed, story = (
        story is EVENTFUL,
        story._replace(settings={"recall_tool": False} | story.settings),
    )
    checks = [promise("responses", story) for promise in (fits, valid, stable, lossless)]
    continued = []

    def check(call):
        for each in checks:
            each(call)
        continued.append("previous_response_id" in call.seen.body)

    play(story, "responses", check, make_client=Chaining)
    assert not is_fixed or 5 < sum(continued) < len(continued) - 5


@for_every_story
def test_so_is_every_hidden_round_of_a_chain(story):
    def check(call):
        assert all(each.mark in call.seen.text for each in call.branch.live[-1:] if each.text)

    story = story._replace(settings=story.settings | {"recall_tool": True})
    play(story, "responses", check, make_client=ChainingAndRecalling)
