"""Faithful: the user's words stay verbatim and in order, and nothing is invented."""

import json
import re

from tests.fake.prompt import count

from .client import play
from .formats import FORMATS
from .stories import for_every_story

PASSAGES = re.compile(
    r"^\((?:Earlier passages|From earlier in)[^\n]*\n(?:(`{3,})[^\n]*\n.*?\n\1$\n?)+", re.S | re.M
)


def in_order(texts, shown):
    """Passages come back behind a later request, under their own handles."""
    told = PASSAGES.sub("", shown)
    places = [told.index(text) for text in texts if text in told]
    return places == sorted(places)


def faithful(wire, story):
    window = story.settings["window"]
    most_bytes = story.settings.get("max_request_bytes", 10**9)
    format, warned = FORMATS[wire], set()

    def check(call):
        shown, branch = call.seen.text, call.branch
        warned.update(re.findall(r"message (m\d+) does not fit", "\n".join(call.log)))

        tokens = sum(count(each.text) + 300 * each.images for each in branch.live)
        size = sum(len(json.dumps(each.text)) for each in branch.live)
        for each in branch.live:
            if tokens < window // 2 and size < most_bytes // 2:
                assert each.text in shown
            elif each.text not in shown:
                assert each.mark in shown and f"m{each.index + 1}" in warned

        spoken = [each for each in branch.originals if each.role == "user"]
        few = sum(count(each.text) + 30 for each in spoken) < window // 20
        if few and sum(len(each.text) for each in spoken) < most_bytes // 20:
            assert all(each.text in shown for each in spoken)
        # A request that is still being answered follows the brief, which may tell of later words.
        earlier = [each.text for each in spoken if each.text in shown and each not in branch.live]
        assert in_order(earlier[:-1], shown)

        # Nothing comes from another branch, and no word is put in the assistant's mouth.
        assert set(re.findall(r"mark\d+x", shown)) <= {each.mark for each in branch.originals}
        own = [format.without_thinking(item) for item in branch.items]
        for item in call.view.request[format.field]:
            if item.get("role") == "assistant" or item.get("type") == "function_call":
                assert format.without_thinking(item) in own

    return check


@for_every_story
def test_the_users_words_stay_and_nothing_is_invented(wire, story):
    play(story, wire, faithful(wire, story))
