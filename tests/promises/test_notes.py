"""Fits, Valid and Stable hold with notes by the conversation's own model, and for its calls."""

import json

import pytest
from hypothesis import Phase, example, given, settings

from foldline import View
from foldline._engine.api import core_of
from foldline._engine.exchange import Exchange
from foldline._wire import WIRES
from tests.engine.background.rig import origin_of, summary
from tests.fake import Say

from .client import Client, play
from .stories import EVENTFUL, EXAMPLES, STORIES, Step, Story, Text
from .test_fits import fits
from .test_stable import stable

_work = Step(results=(Text("code", 300),))
STEADY = Story([*[_work] * 7, Step(), _work._replace(event="restart")] * 4, {"window": 6000})


class Noting(Client):
    """It lets each call for notes end before it goes on. The provider checks those calls too."""

    def write_notes(self, seen):
        # The question is the last part, and what precedes it has been sent before.
        cached = seen.prompt.parts[:-2]
        assert any(s.prompt.parts[: len(cached)] == cached for s in self.provider.seen)
        return Say(summary())

    def send(self, request, say, step):
        core, origin = core_of(self.engine), origin_of(self.provider, self.wire)
        self.provider.notes = self.write_notes
        exchange = Exchange(core, WIRES[self.wire], request, origin=origin)
        body = exchange.next_request()
        seen = self.provider.accept(json.loads(body), self.wire, size=len(body))
        exchange.begin(200, "application/json")
        exchange.feed(json.dumps(self.provider.render(seen, say)).encode())
        answer = json.loads(exchange.conclude())
        self.settle(core)
        prepared = exchange.prepared
        tokens = prepared.budget.counted(prepared.size.tokens)
        return View(prepared.body, "", tokens, prepared.folded), seen, answer

    def settle(self, core):
        core.idle.notes.wait(30)
        assert not self.provider.rejected


def play_with_notes(wire, story):
    """Returns whether each fold's view held notes."""
    story = story._replace(settings=story.settings | {"recall_tool": True})
    checks, folds = [fits(wire, story), stable(wire, story)], []

    def check(call):
        assert not [line for line in call.log if "may lack its notes" in line]
        for each in checks:
            each(call)
        folds.extend(["went smoothly" in call.seen.text] * call.view.folded)

    play(story, wire, check, make_client=Noting)
    return folds


@pytest.mark.parametrize("wire", WIRES)
@settings(max_examples=EXAMPLES // 2, phases=[Phase.explicit, Phase.generate])
@given(story=STORIES)
@example(story=EVENTFUL)
def test_views_with_notes_fit_extend_and_repeat(wire, story):
    play_with_notes(wire, story)


@pytest.mark.parametrize("wire", WIRES)
def test_a_steady_story_has_notes_at_every_fold(wire):
    folds = play_with_notes(wire, STEADY)
    assert len(folds) > 1 and all(folds)
