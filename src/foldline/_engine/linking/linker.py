"""The step that gives a request its conversation's whole history."""

import logging
from dataclasses import replace

from foldline._base.cache import Recent
from foldline._base.history import History, total
from foldline._engine import report
from foldline._engine.linking.ancestors import Ancestors
from foldline._engine.linking.search import Search
from foldline._engine.models.limits import Models
from foldline._fold.lineage import evidence, handover
from foldline._fold.lineage.handover import Fingerprint
from foldline._store import Store, links
from foldline._wire.request import Request

# Notes that are set aside and kept examples are never folded, so they get a share of the window.
_UNFOLDED_SHARE = 8


class Linker:
    def __init__(self, store: Store, models: Models) -> None:
        self._store, self._models, self._ancestors = store, models, Ancestors()
        # The last points of recent requests. A history that extends one needs no search.
        self._recent = Recent[str, bool](4096)

    def remember(self, history: History) -> None:
        self._recent[history.points[-1]] = True

    def clear(self) -> None:
        self._ancestors.clear()
        self._recent.clear()

    def link(self, request: Request) -> Request:
        """The request as it is, unless its client left out or changed what the store holds."""
        sent = request.history
        if not self._may_differ(sent):
            return request
        try:
            with links.reading(self._store, sent.user, request.person) as reader:
                found = Search(reader, self._ancestors, request.wire, sent.user).run(sent)
        except Exception as error:
            report.failure(error, "The history is taken as it came", logging.WARNING)
            return request
        if found is None:
            return request
        history, lineage = found
        asides = total(aside.size for aside in lineage.asides)
        lead = total(history.sizes[: lineage.lead])
        window = self._models.at(request.sender.upstream).window(request.model)
        if window and asides.tokens > window.tokens // _UNFOLDED_SHARE:
            return request
        if window and lead.tokens > 2 * window.tokens // _UNFOLDED_SHARE:
            lineage, lead = replace(lineage, lead=0), total([])
        return replace(
            request,
            unlinked=request,
            history=history,
            fixed=total([request.fixed, asides, lead]),
            lineage=replace(
                lineage, tokens=total(sent.sizes).tokens, beside=asides.tokens + lead.tokens
            ),
        )

    def keep_summary(self, history: History, summary: Fingerprint) -> None:
        """Keep the fingerprint of a reply to a stored history, to know the one that it opens."""
        links.save_summary(self._store, history, summary)

    def _may_differ(self, sent: History) -> bool:
        reply = evidence.last_reply(sent)
        if not reply or sent.messages[reply].carried:
            return handover.summary_at(sent) is not None
        return not self._recent.get(sent.points[reply - 1])
