"""How a model's window is divided, and the other inputs of the planner."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from foldline._base.errors import CannotFit
from foldline._base.history import History, Size
from foldline._base.lineage import WHOLE, Lineage
from foldline._base.markup import MEMORY_CLOSES, MEMORY_OPENS
from foldline._base.prices import Prices
from foldline._base.settings import Settings
from foldline._fold import topics
from foldline._fold.excerpt import SMALLEST, excerpt
from foldline._fold.summaries.types import OwnNotes, Summary

UNLIMITED = 10**12
# Budgets are shares of the window. These replace a window that is unknown or very large.
_NOMINAL_WINDOW = 32_000
_LARGEST_WINDOW = 200_000
# By mode, a share of the room up to the nominal window, and one of the room beyond it. What the
# work needs does not grow with the window, and each token is paid for at every call.
_BRIEF = {"fit": (0.42, 0.125), "balanced": (0.42, 0.025), "thrifty": (0.32, 0.0)}
_TAIL = {"fit": (0.06, 0.1), "balanced": (0.06, 0.035), "thrifty": (0.06, 0.0)}
# The share of a chat's room that each turn's passages may take, and their most tokens.
_PASSAGES, _MOST_PASSAGES = 0.4, 4000
# The tokens that a chat template adds once, such as the opening of the reply.
_MARGIN = 8
# The history should have at least one part in this many of the window.
_CRAMPED = 8


@dataclass(frozen=True, slots=True)
class Budget:
    """The window and the output limit are in the model's tokens; sizes are in o200k tokens."""

    window: int | None
    output_limit: int
    scale: float
    fixed: Size
    max_bytes: int
    settings: Settings
    # The prompt's size, in the model's tokens, beyond which the client would compact by itself.
    ceiling: int | None = None
    # What the history may take.
    room: Size = field(init=False)

    def __post_init__(self) -> None:
        tokens = (self.window - self.reserve) / self.scale - _MARGIN if self.window else UNLIMITED
        # Where the system prompt and tools nearly reach it, no fold could keep the client off it.
        if self.ceiling and self.fixed.tokens * self.scale < self.ceiling * 3 // 4:
            tokens = min(tokens, self.ceiling / self.scale)
        messages = self.settings.max_messages or UNLIMITED
        limit = Size(int(tokens), self.max_bytes, self.settings.max_images, messages)
        object.__setattr__(self, "room", limit.less(self.fixed))

    @property
    def reserve(self) -> int:
        if not self.window:
            return 0
        return min(self.output_limit, self.window // 4) or self.window // 16

    @property
    def own_window(self) -> int | None:
        return int(self.window / self.scale) if self.window else None

    @property
    def threshold_is_reachable(self) -> bool:
        """False if the fixed part alone nearly reaches it: every call would fold, for no gain."""
        return not self.own_window or self._threshold >= self.own_window // 20

    @property
    def is_cramped(self) -> bool:
        """Whether the system prompt, the tools and the reserve leave too little room to work in."""
        return self.room.tokens < min(self.own_window or 0, self.ceiling or UNLIMITED) // _CRAMPED

    @property
    def high(self) -> int:
        """The tokens of history at which a fold is due."""
        if not self.own_window or not self.threshold_is_reachable:
            return self.room.tokens
        # A little is always left, for the results of `recall`.
        return min(self._threshold, self.room.tokens - self.room.tokens // 32)

    @property
    def _threshold(self) -> int:
        return int((self.own_window or 0) * self.settings.threshold / 100) - self.fixed.tokens

    def check(self) -> None:
        if self.room.tokens <= 0:
            raise CannotFit(
                f"The system prompt and tools take {self.counted(self.fixed.tokens):,} tokens and "
                f"the reply's reserve {self.reserve:,}, which leaves nothing of the window of "
                f"{self.window:,}. Shorten them, or use a model with a larger window."
            )
        if self.room.bytes <= 0 or self.room.images < 0:
            raise CannotFit("The system prompt and tools alone exceed the byte or image limit.")

    def counted(self, tokens: int) -> int:
        """Convert o200k tokens to the model's own count."""
        return math.ceil(tokens * self.scale)

    def lowered_output(self, tokens: int) -> int | None:
        """The output limit for a prompt of this size, if the request's own would overflow."""
        if not self.window or self.counted(tokens + _MARGIN) + self.output_limit <= self.window:
            return None
        # Some servers refuse a single token too many, and our count is an estimate.
        return max(self.window - self.counted(tokens + tokens // 20 + 4 * _MARGIN), self.reserve)


class Sources(Protocol):
    """What the planner may look up about a history. Each may cost I/O, so it is asked lazily."""

    def times(self) -> Sequence[float]:
        """When each message was first seen."""

    def summaries(self) -> Sequence[Summary]:
        """The summaries that are ready."""

    @property
    def own_notes(self) -> OwnNotes | None:
        """None unless the conversation's own model may be asked for notes in the background."""

    def nearness(self, indexes: range, /) -> Mapping[int, float]:
        """Each message's embedding similarity to the given ones, where the vectors are ready."""

    def nearness_to(self, text: str, /) -> Mapping[int, float]:
        """Each message's embedding similarity to a text, if that can be had at once."""

    def memory(self, tokens: int) -> str:
        """The memory's pinned text."""

    def thread(self, question: str, shown: str, tokens: int) -> str:
        """Notes from other conversations on the same work, less those already `shown`."""


@dataclass(frozen=True, slots=True)
class PlanInputs:
    """All that a plan depends on, besides the history and the previous plan."""

    settings: Settings
    prices: Prices
    # In o200k tokens, as all sizes are: the model's own count is already divided out.
    window: int | None
    # What the history may take beside the system prompt, the tools and the reply's reserve.
    room: Size
    # The tokens of history at which a fold is due.
    high: int
    sources: Sources
    # The earlier calls of this conversation that came through Foldline.
    calls: int
    # The cache has expired, so a fold costs nothing extra.
    cold: bool = False
    # What the client no longer sends of the history.
    lineage: Lineage = WHOLE
    # This request was planned before: only a hard limit may change its view.
    repeat: bool = False
    # The reply is in progress: its hidden `recall` rounds were sent with the previous view.
    pending: bool = False
    # The prefix has changed since the thinking in the history was signed.
    stale_thinking: bool = False
    # The user asked for a fold now. `focus` is what they asked it to keep.
    compacting: bool = False
    focus: str = ""
    # The name of the tool by which the model can recall, if it has one.
    recall: str = ""
    # What the window holds for the reply, beyond `room`.
    reserve: int = 0
    # How many of the messages the previous call had, under this model, system prompt and tools.
    previous: int = 0
    # A chat with no tools and no signed thinking. Its recalled passages last for one turn.
    chat: bool = False

    @property
    def least_line(self) -> int:
        """A new fold takes at least what the client has cut."""
        return self.lineage.cut.stop if self.lineage.cut else 0

    @property
    def scope(self) -> int:
        """The tokens that the brief and the tail take their shares of."""
        return min(self.high, _LARGEST_WINDOW if self.window else _NOMINAL_WINDOW)

    @property
    def brief_tokens(self) -> int:
        return self._share(*_BRIEF[self.settings.mode])

    @property
    def tail_tokens(self) -> int:
        return self._share(*_TAIL[self.settings.mode])

    @property
    def passage_tokens(self) -> int:
        """What a chat's view keeps free for each turn's passages, once it has folded."""
        return min(int(self.scope * _PASSAGES), _MOST_PASSAGES) if self.chat else 0

    @property
    def unnoted_tokens(self) -> int:
        """The tail's budget, where it takes in the rounds that came after the latest notes."""
        return 2 * self.tail_tokens

    @property
    def summary_tokens(self) -> int:
        """The part of a brief that notes may take."""
        return 0 if self.settings.summarizer == "off" else self.brief_tokens * 2 // 5

    @property
    def strictness(self) -> float:
        """How much text must be worth to be shown: 1 in a small window, less in a large one."""
        return 1 if self.settings.mode == "thrifty" else min(_NOMINAL_WINDOW / self.scope, 1)

    @property
    def largest_result(self) -> int:
        """A longer result is cut. In a cramped window, each whole one would force a fold."""
        window = self.window or UNLIMITED
        return (self.room.tokens if self.room.tokens < window // _CRAMPED else window) // 4

    def beside_pins(self, tokens: int, pinned: int) -> int:
        """A budget, shrunk by the share of the window that the pins take."""
        return tokens - tokens * pinned // max(self.high, 1)

    def memory_text(self) -> str:
        """The memory's pinned text at its longest."""
        return self.sources.memory(max(self.high // 4 - SMALLEST, 0))

    def memory_block(self, tokens: int) -> str:
        """The memory's pinned text between its markers, cut to `tokens`."""
        text = self.memory_text()
        if not text or tokens < 4 * SMALLEST:
            return ""
        text = excerpt(text, tokens - SMALLEST, "in the memory's files")
        return MEMORY_OPENS + text + MEMORY_CLOSES

    def block_starts(self, history: History) -> list[int]:
        start, peak = self.settings.topic_split_start, self.settings.topic_split_peak
        return topics.block_starts(
            history.messages, times=self.sources.times(), start=start, peak=peak
        )

    def opens_block(self, history: History) -> bool:
        """Whether what the user has said since the last reply changes the topic."""
        starts = self.block_starts(history)
        return bool(starts) and starts[-1] > history.anchor

    def _share(self, at_first: float, beyond: float) -> int:
        """One rate up to the nominal window and a lower one beyond: needs grow sublinearly."""
        first = min(self.scope, _NOMINAL_WINDOW)
        return int(first * at_first + (self.scope - first) * beyond)
