"""The properties can fail: their stories reach the hard cases, and a broken engine is caught."""

from collections import Counter
from dataclasses import replace
from functools import partial

import pytest

from foldline import Engine
from foldline._wire import WIRES
from tests.fake import Rejected

from .client import play
from .formats import FORMATS
from .stories import EVENTFUL, EVENTS
from .test_faithful import faithful, in_order
from .test_fits import fits
from .test_lossless import lossless
from .test_stable import stable
from .test_transparent import transparent
from .test_unhurried import play_unhurried
from .test_valid import valid


@pytest.mark.parametrize("wire", WIRES)
def test_the_fixed_story_reaches_the_hard_cases_and_keeps_every_promise(wire):
    met = Counter()
    promises = fits, valid, stable, lossless, faithful, transparent
    checks = [promise(wire, EVENTFUL) for promise in promises]

    def note(call):
        for check in checks:
            check(call)
        log, folded = "\n".join(call.log), call.view.folded
        sent = call.view.request[FORMATS[wire].field]
        met["a fold inside a turn"] += folded and call.branch.items[-1].get("x_unknown") is None
        met["a folded view that grows"] += call.seen.extends and len(sent) < len(call.branch.items)
        met["an excerpt"] += "[cut: " in call.seen.text
        met["a cut request"] += "does not fit" in log
        met["too many images"] += "did not fit" in call.seen.text
        met["a lowered output limit"] += (call.branch.limit or 0) > call.seen.prompt.output_limit
        met["thinking"] += any(part.kind == "thinking" for part in call.seen.prompt.parts)

    play(EVENTFUL, wire, note)
    assert all(met.values()), met
    assert met["a fold inside a turn"] >= 3
    assert {step.event for step in EVENTFUL.steps} == {None, *EVENTS}


def _rewriting(change):
    """An engine whose views have their messages changed."""

    class Broken(Engine):
        def prepare(self, request, wire):
            view = super().prepare(request, wire)
            messages = change(view.request["messages"], view.folded)
            return replace(view, request=view.request | {"messages": messages})

    return Broken


class _Inexact(Engine):
    def recall(self, *args, **kwargs):
        return super().recall(*args, **kwargs)[:-1]


def _no_reserve(window, **settings):
    return Engine(window * 5 // 4, **settings, mode="fit", threshold=100)


def _dated(messages, _):
    return [{"role": "system", "content": f"{len(messages)} messages"}, *messages[1:]]


def _unpaired(messages, folded):
    return [m for m in messages if not (folded and m["role"] == "assistant")]


def _unasked(messages, folded):
    return [m | {"content": "Go on."} if folded and m["role"] == "user" else m for m in messages]


def _rebuilt(messages, _):
    return [{name: value for name, value in m.items() if name != "x_unknown"} for m in messages]


@pytest.mark.parametrize(
    ("promise", "broken"),
    [
        (fits, _no_reserve),
        (valid, _rewriting(_unpaired)),
        (stable, _rewriting(_dated)),
        (lossless, _Inexact),
        (faithful, _rewriting(_unasked)),
        (transparent, _rewriting(_rebuilt)),
    ],
)
def test_a_broken_promise_is_caught(promise, broken):
    with pytest.raises((AssertionError, Rejected)):
        play(EVENTFUL, "chat", promise("chat", EVENTFUL), broken)


def test_an_engine_that_waits_for_its_summariser_is_caught():
    with pytest.raises(AssertionError, match="waited"):
        play_unhurried("chat", 1, partial(Engine, wait_for_summary=True))


def test_order_is_judged_outside_the_passages():
    passages = "(Earlier passages that may bear on this.)\n```m1 user\nfirst\n```\n"
    assert in_order(["first", "second"], f"second\n{passages}")
    assert not in_order(["first", "second"], f"second\n{passages}first")
