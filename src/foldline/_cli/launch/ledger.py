"""The report of one run: the recorded totals of its own conversations, since it began."""

from foldline._base.errors import Unavailable
from foldline._cli.output import run_report
from foldline._engine import Core
from foldline._engine.types import HelperCall, ModelCall
from foldline._store.totals import totals


class Ledger:
    def __init__(self, core: Core) -> None:
        self._store, self._since = core.store, core.clock()
        # Another process may be writing to the same store.
        self._conversations: set[str] = set()
        core.listeners.append(self._note)

    def report(self) -> str:
        try:
            sums = totals(self._store, self._since, list(self._conversations))
        except Unavailable as error:
            return f"Foldline: no figures. {error}"
        if not sums.calls:
            return "Foldline: no model call was answered through the proxy."
        return "Foldline: " + "\n  ".join(run_report(sums))

    def _note(self, call: ModelCall | HelperCall) -> None:
        if isinstance(call, ModelCall):
            self._conversations.add(call.prepared.conversation)
