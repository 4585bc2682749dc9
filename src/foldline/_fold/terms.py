"""All that a plan depends on, besides the history and the plan before it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from foldline._base.history import History, Size
from foldline._base.prices import Prices
from foldline._base.settings import Settings
from foldline._fold import topics
from foldline._fold.summaries import Summary

UNLIMITED = 10**12
# Budgets are shares of the window. These stand in for one that is unknown or vast.
_NOMINAL_WINDOW = 32_000
_LARGEST_WINDOW = 200_000


@dataclass(frozen=True, slots=True)
class Terms:
    settings: Settings
    prices: Prices
    # In o200k tokens, as all sizes are: the model's own count is already divided out.
    window: int | None
    # What the history may take beside the system prompt, the tools and the reply's reserve.
    room: Size
    # The tokens of history at which a fold is due.
    high: int
    # When each message was first seen. Asked for only when needed, as it costs a walk.
    times: Callable[[], Sequence[float]]
    # How close each message is in meaning to the given ones, where their vectors are ready.
    nearness: Callable[[range], Mapping[int, float]]
    # The earlier calls of this conversation that came through Foldline.
    calls: int
    # The cache has expired, so a fold costs nothing extra.
    cold: bool = False
    # This request was planned before: only a hard limit may change its view.
    repeat: bool = False
    # Its reply is in the making, and the hidden rounds so far were sent this view.
    pending: bool = False
    # The prefix has changed since the thinking in the history was signed.
    stale_thinking: bool = False
    # The user asked for a fold now, and perhaps for what it should keep.
    compacting: bool = False
    focus: str = ""
    # The summaries that are ready. Only a fold asks.
    summaries: Callable[[], Sequence[Summary]] = tuple
    # The memory's pinned text, and the thread that a question continues, given the notes in view.
    memory: Callable[[], str] = str
    thread: Callable[[str, str], str] | None = None

    @property
    def scope(self) -> int:
        """The tokens that the brief and the tail take their shares of."""
        return min(self.high, _LARGEST_WINDOW if self.window else _NOMINAL_WINDOW)

    @property
    def brief_tokens(self) -> int:
        return self._share(0.30, 0.15)

    @property
    def tail_tokens(self) -> int:
        return self._share(0.125, 0.085)

    @property
    def summary_tokens(self) -> int:
        """What summaries may add to a brief."""
        if not self.settings.summarizer:
            return 0
        return max(self.brief_tokens // 4, min(self.scope // 6, 600))

    def beside_pins(self, tokens: int, pinned: int) -> int:
        """A budget, shrunk by the share of the window that the pins take."""
        return tokens - tokens * pinned // max(self.high, 1)

    def block_starts(self, history: History) -> list[int]:
        start, peak = self.settings.topic_split_start, self.settings.topic_split_peak
        return topics.block_starts(history.messages, times=self.times(), start=start, peak=peak)

    def opens_block(self, history: History) -> bool:
        """Whether what the user has said since the last reply changes the topic."""
        starts = self.block_starts(history)
        return bool(starts) and starts[-1] > history.anchor

    def _share(self, at_first: float, beyond: float) -> int:
        """What is needed next grows more slowly than the window, so a large one gives less."""
        first = min(self.scope, _NOMINAL_WINDOW)
        return int(first * at_first + (self.scope - first) * beyond)
