"""How a model's window is divided: the fixed part, the history, and the reply's reserve."""

import math
from dataclasses import dataclass, field, replace

from foldline._base.errors import CannotFit
from foldline._base.history import Size
from foldline._base.settings import Settings
from foldline._fold.terms import UNLIMITED

# What a template adds once, such as the opening of the reply.
_MARGIN = 8


@dataclass(frozen=True, slots=True)
class Budget:
    """The window and the output limit are in the model's tokens; sizes are in ours."""

    window: int | None
    output_limit: int
    scale: float
    fixed: Size
    max_bytes: int
    settings: Settings
    # What the history may take.
    room: Size = field(init=False)

    def __post_init__(self) -> None:
        tokens = (self.window - self.reserve) / self.scale - _MARGIN if self.window else UNLIMITED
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
        """Not when the fixed part reaches it: every call would fold, and gain nothing."""
        return not self.own_window or self._threshold >= self.own_window // 20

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

    def at_scale(self, scale: float) -> "Budget":
        return replace(self, scale=scale)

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
        """Our count as the model's."""
        return math.ceil(tokens * self.scale)

    def lowered_output(self, tokens: int) -> int | None:
        """The output limit for a prompt of this size, if the request's own would overflow."""
        if not self.window or self.counted(tokens + _MARGIN) + self.output_limit <= self.window:
            return None
        # Some servers refuse a single token too many, and our count is an estimate.
        return max(self.window - self.counted(tokens + tokens // 20 + 4 * _MARGIN), self.reserve)
