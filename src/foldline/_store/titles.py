"""A conversation's title: the user's own first words, and not what the agent put before them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from foldline._base import jsonutil
from foldline._base.errors import NotFound
from foldline._base.history import Message
from foldline._base.markup import one_line
from foldline._fold import voices
from foldline._store.browse import Overview
from foldline._store.store import Store
from foldline._wire import WIRES

_WIDTH = 160
# An agent may put this many messages of its own before the user's first words.
_OPENING_MESSAGES = 12
# The tags around a command of Claude Code's, and around Cline's task.
_WRAPPING = re.compile(r"<command-message>[^<]*</command-message>|</?(?:command-\w+|task)>")


def of_message(message: Message) -> str:
    typed = voices.typed(message.text) if message.role == "user" else ""
    return one_line(_WRAPPING.sub(" ", typed).strip(), _WIDTH)


def of_conversation(store: Store, about: Overview) -> str:
    """Empty if the user has not spoken."""
    if given := store.given_titles.get(about.id):
        return given
    wire = WIRES[about.wire]

    def first(messages: Iterable[object]) -> str:
        return next(filter(None, (of_message(wire.read(raw)) for raw in messages)), "")

    # A fork has its parent's opening, so its own first request makes a better title.
    bodies = filter(None, [about.parent and about.first_request, about.opening])
    if found := first(map(jsonutil.loads, bodies)):
        return found
    # The first call's history is short, where the whole conversation may be megabytes.
    for point in filter(None, [about.first_point, about.head]):
        with suppress(NotFound):
            if found := first(islice(store.originals(point)[1], _OPENING_MESSAGES)):
                return found
    return ""
