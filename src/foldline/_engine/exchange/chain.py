"""One link of a Responses chain, whose client sends only what follows `previous_response_id`.

The history is rebuilt from the store and planned like any other. While the view extends what the
server holds, only the rest is sent. Any other view goes in full, and the server holds that next.
"""

from collections.abc import Sequence
from typing import Any

from foldline._base import history, jsonutil, people
from foldline._base.errors import Forbidden, Unavailable
from foldline._base.jsonutil import Json
from foldline._base.people import Sender
from foldline._engine import Core
from foldline._engine.report import log
from foldline._store.replies import Place, Reply
from foldline._wire.base import Wire
from foldline._wire.request import Request, read_items
from foldline._wire.responses import chain
from foldline._wire.responses.format import Responses
from foldline._wire.responses.items import listed


class Chain:
    """On other wires, and with no stored reply to follow, it leaves every body as it is."""

    def __init__(self, core: Core, wire: Wire, body: Json, sender: Sender) -> None:
        self._core, self._wire, self._asked = core, wire, body
        self._previous: Reply | None = None
        # The items of the last view, and of the last round as the server holds it.
        self._view: list[Any] = []
        self._round: list[Json] = []
        # What the client has been given, over all rounds.
        self._output: list[Json] = []
        self._applies = isinstance(wire, Responses) and isinstance(body, dict)
        self.previous_id = chain.previous_id(body) if self._applies else ""
        # The client's request, with its whole history if that is known.
        self.body = body
        if self.previous_id and (found := self._load(sender)):
            self._previous, items = found
            self.body = chain.whole(body, [*items, *self._previous.output])

    def to_send(self, view: Json) -> Json:
        if not self._applies:
            return view
        self._view = items = listed(view)
        if not (previous := self._previous):
            return view
        if jsonutil.content_hash(items[: previous.held]) == previous.held_hash:
            return chain.continued(view, previous.last_round, items[previous.held :], self._asked)
        return view | {"input": self._wire.resendable(view, items)}

    def redirected(self) -> Json | None:
        """For a request that gets no view: its body, if hidden rounds make it need a change."""
        previous, asked = self._previous, self._asked
        if not previous or (previous.last_round == self.previous_id and not previous.answers):
            return None
        items = [*previous.answers, *listed(asked)]
        return chain.continued(asked, previous.last_round, items, asked)

    def add_round(self, items: list[Json], ours: Sequence[str]) -> None:
        if self._applies:
            self._round = chain.replayable(items)
            self._output += chain.replayable(items, ours)

    def save(
        self, request: Request, conversation: str, ids: tuple[str, str], answers: list[Json]
    ) -> None:
        """Store the reply, under the first of `ids`. The second is that of its last round."""
        if self.body.get("store") is False:
            return
        held, items = [*self._view, *self._round], listed(self.body)
        user, held_hash = request.history.user, jsonutil.content_hash(held)
        reply = Reply(user, self._output, ids[1], answers, len(held), held_hash)
        keys = read_items(self._wire, items).keys
        start = request.history.points[-1]
        end = [start, *history.chain(read_items(self._wire, self._output).keys, start)][-1]
        try:
            self._core.store.save_reply(ids[0], reply, Place(conversation, start, end), items, keys)
        except Unavailable as error:
            log.warning("%s A chain that goes on from this reply will not be folded", error)

    def _load(self, sender: Sender) -> tuple[Reply, list[Any]] | None:
        try:
            found = self._core.store.reply(self.previous_id)
        except Unavailable as error:
            # The server holds the last good view.
            log.warning("%s `previous_response_id` is relayed as it came", error)
            return None
        person = people.identify(self._asked, sender) or ""
        # Relaying would leak too: the server's copy may hold the other person's memory.
        if found and found[0].user != (person if person.startswith(people.USER) else ""):
            raise Forbidden(
                "'previous_response_id' names a reply to another end user. "
                "Name the same user in every request of a chain."
            )
        return found
