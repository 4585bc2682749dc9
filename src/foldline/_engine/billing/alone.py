"""The agent without Foldline: where it compacts, and what it would send. Pure.

Every saving is measured against this, since no agent sends its whole history for ever.
"""

from collections.abc import Sequence
from typing import NamedTuple

from foldline._base.history import History
from foldline._base.prices import Prices
from foldline._engine.billing.bill import Prompt
from foldline._engine.models import agents

_NOMINAL_WINDOW = 200_000
_LONGEST_SUMMARY = 4000
# A shorter result may repeat by chance, as "ok" does.
_SHORTEST_REPAIR = 200


class Compactor(NamedTuple):
    """How an agent compacts, in the model's tokens."""

    # It compacts a prompt that is larger than this.
    limit: int
    summary: int
    # The newest tokens, which stay beside the summary.
    tail: int = 0
    # Whether it asks for the summary behind its cached prompt.
    cached: bool = True

    def cost(self, read: int, warm: bool, prices: Prices) -> float:
        """The call that summarises a prompt of `read` tokens."""
        rate = prices.cache_read if warm and self.cached else 1
        tier = prices.tier(read)
        return tier.input * rate * read + tier.output * prices.output * self.summary


def compactor(agent: str, window: int | None, long_context: bool = False) -> Compactor:
    """`agent` is a User-Agent or a log's format. An unknown one compacts at 85% of the window."""
    window, name = window or _NOMINAL_WINDOW, agents.name_of(agent)
    usual = Compactor(window * 85 // 100, min(window // 12, _LONGEST_SUMMARY))
    known = usual._replace(limit=agents.compacts_at(name, window, long_context) or usual.limit)
    if name == "pi":
        known = known._replace(tail=20_000, cached=False)
    # These agents' fixed margins are not meant for a small window.
    return known if known.limit - known.tail >= min(window, _NOMINAL_WINDOW) // 2 else usual


class State(NamedTuple):
    """What the agent alone would leave out of the history."""

    # Its summary stands for the messages before this.
    line: int = 0
    # The tokens of the repairs since then, which it would not have needed.
    spared: int = 0


class Step(NamedTuple):
    prompt: Prompt
    state: State
    # If it compacts before this call: the tokens that it has summarised.
    read: int = 0


def step(
    agent: Compactor,
    sizes: Sequence[int],
    whole: Prompt,
    state: State,
    *,
    start: int,
    newest: int,
    scale: float,
    forced: bool = False,
) -> Step:
    """One call. `whole` holds the messages from `start`, and its last round begins at `newest`."""
    summary = round(agent.summary / scale)

    def size(state: State) -> int:
        summarised = sum(sizes[start : state.line]) - summary if state.line > start else 0
        return whole.tokens - summarised - state.spared

    tokens, line, kept = size(state), newest, sum(sizes[newest:])
    if forced or tokens * scale > agent.limit:
        while line > max(state.line, start) and (kept + sizes[line - 1]) * scale <= agent.tail:
            line, kept = line - 1, kept + sizes[line - 1]
        # No agent compacts where the summary would be longer than what it replaces.
        if (after := size(State(line))) < tokens - summary:
            fresh = after if whole.fresh == whole.tokens else summary + kept
            read = min(tokens - (0 if agent.cached else after - summary), agent.limit / scale)
            return Step(Prompt(after, fresh), State(line), round(read))
    return Step(Prompt(tokens, min(whole.fresh, tokens)), state)


def is_repair(history: History, held: int, line: int) -> bool:
    """Whether the newest round only fetched again what a fold hid, and the agent alone held.

    The agent alone has the messages from `held`, and the view those from `line`.
    """
    newest = history.messages[history.anchor + 1 :]
    again = {result.text for message in newest for result in message.results}
    if line <= held or not again or min(map(len, again)) < _SHORTEST_REPAIR:
        return False

    def found(start: int, stop: int) -> set[str]:
        return again.intersection(r.text for m in history.messages[start:stop] for r in m.results)

    return not found(line, history.anchor) and found(held, min(line, history.anchor)) == again
