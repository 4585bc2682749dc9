"""What is known about each model: its window, its prices, and how its count differs from ours.

A limit learnt from one overflow error or one usage figure applies at once, but expires and is
never stored, so that a single odd answer does no lasting harm.
"""

import logging
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from cachetools import LRUCache

from foldline._base import forking
from foldline._base import prices as _prices
from foldline._base.errors import Unavailable
from foldline._base.prices import Prices
from foldline._base.settings import Settings
from foldline._base.warn import WarnOnce
from foldline._store import Store
from foldline._wire.overflow import Overflow

log = logging.getLogger("foldline")
T = TypeVar("T")

SMALLEST_WINDOW = 256
# In a shorter prompt, the chat template's fixed overhead distorts the token ratio.
_SMALLEST_SAMPLE = 400
_LARGEST_SCALE = 3.0
# Ratios of the reported count to ours that suggest, and that prove, a truncated prompt.
_DOUBTFUL, _TRUNCATED = 0.85, 0.6
# A count below this is a mock's or a gateway's placeholder: no server cuts a prompt so short.
_SMALLEST_CUT = 1000
_STEP_DOWN = 0.8
_EXPIRY_SECONDS = 600
# From gpt-5 on, this much of a large window is for output only, whatever the request asks for.
_SPLIT_WINDOW, _OUTPUT_ONLY = re.compile(r"\bgpt-[5-9]"), 128_000


class Window(NamedTuple):
    tokens: int
    source: str

    def __str__(self) -> str:
        return f"{self.tokens} ({self.source})"


def listed_window(model: str) -> Window | None:
    """The most that a hosted model reads, by the price table."""
    if not (tokens := _prices.look_up(model)[1]):
        return None
    if tokens > 2 * _OUTPUT_ONLY and _SPLIT_WINDOW.search(model):
        return Window(tokens - _OUTPUT_ONLY, "input limit")
    return Window(tokens, "price table")


def window_below(needed: float) -> int:
    """The window to assume once a request that needs this many tokens has been refused."""
    return max(int(needed * _STEP_DOWN), SMALLEST_WINDOW)


class _Sample(NamedTuple):
    counted: int
    reported: int

    @property
    def ratio(self) -> float:
        return self.reported / self.counted


class ExpiringValue(Generic[T]):
    """A value that lapses, and that lasts longer each time it has to be learnt again."""

    def __init__(self) -> None:
        self._value: T | None = None
        self._until, self._seconds = 0.0, _EXPIRY_SECONDS

    def get(self, now: float) -> T | None:
        return self._value if now < self._until else None

    def set(self, value: T | None, now: float) -> None:
        if value is not None and self._value is not None and now >= self._until:
            self._seconds *= 8
        self._value, self._until = value, now + self._seconds


@dataclass
class _Model:
    self_hosted: bool = False
    found: Window | None = None
    learnt: ExpiringValue[Window] = field(default_factory=ExpiringValue)
    announced: Window | None = None
    # The stored scale, None until it is read, and a higher one that holds until the next figure.
    scale: float | None = None
    trial: ExpiringValue[float] = field(default_factory=ExpiringValue)
    # A usage figure was low enough to doubt even a configured window.
    doubted: bool = False
    # It has refused a view for lack of thinking, which must therefore outlast a fold.
    needs_thinking: bool = False
    last: _Sample | None = None
    # The first of the present run of samples that agree in their ratio.
    anchor: _Sample | None = None


class Models:
    """Scales are stored. Windows are not: a server may be restarted with another one."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        clock: Callable[[], float] = time.monotonic,
        upstream: str = "",
    ) -> None:
        self._settings, self._store, self._clock = settings, store, clock
        self._lock = forking.lock()
        # By hash, since the client chooses a model's name, and its length.
        self._models: LRUCache[int, _Model] = LRUCache(1000)
        self._warn_once = WarnOnce()
        self._bytes: ExpiringValue[int] = ExpiringValue()
        self._upstreams: dict[str, Models] = {}
        # It follows a model's name in the store.
        self._suffix = f" at {upstream}" if upstream else ""

    def at(self, upstream: str) -> "Models":
        """What is known at one of several upstreams: each may run a model in its own way."""
        if not upstream:
            return self
        with self._lock:
            if upstream not in self._upstreams:
                self._upstreams[upstream] = Models(
                    self._settings, self._store, self._clock, upstream
                )
            return self._upstreams[upstream]

    def reload(self, settings: Settings) -> None:
        with self._lock:
            self._settings = settings
            for models in self._upstreams.values():
                models.reload(settings)

    @property
    def max_bytes(self) -> int:
        most = self._settings.max_request_bytes
        return min(most, self._bytes.get(self._clock()) or most)

    def configured_window(self, model: str) -> Window | None:
        tokens = self._settings.for_model(model).window or self._settings.window
        return Window(tokens, "config") if tokens else None

    def window(self, model: str) -> Window | None:
        known = self._of(model)
        stated = [self.configured_window(model), known.found]
        # The table has the size that a model was trained for, not the one that it is run with.
        # A gateway states the whole window even where the input limit is lower.
        asks_table = not known.found or _SPLIT_WINDOW.search(model)
        if asks_table and not stated[0] and not known.self_hosted:
            stated.append(listed_window(model))
        return min(filter(None, [*stated, known.learnt.get(self._clock())]), default=None)

    def wants_window(self, model: str) -> bool:
        """Whether to probe the server for the window."""
        return not self.configured_window(model) or self._of(model).doubted

    def self_hosted(self, model: str) -> None:
        self._of(model).self_hosted = True

    def needs_thinking(self, model: str) -> bool:
        return self._of(model).needs_thinking

    def missed_thinking(self, model: str) -> None:
        self._of(model).needs_thinking = True

    def found(self, model: str, window: Window) -> None:
        """Record the window that the server states. A change voids the one learnt from errors."""
        known = self._of(model)
        if known.found != window:
            known.found, known.learnt = window, ExpiringValue()

    def announce(self, model: str) -> None:
        """Log the window if it has changed."""
        known, window = self._of(model), self.window(model)
        if window and window != known.announced:
            known.announced = window
            log.info("ctx: %s for %.100r", window, model)

    def prices(self, model: str) -> Prices:
        listed, own = _prices.look_up(model)[0], self._settings.for_model(model)
        if not own.model_fields_set:
            return listed
        return listed._replace(**own.model_dump(exclude={"window"}, exclude_none=True))

    def scale(self, model: str) -> float:
        """Never below 1, so that a server which cuts prompts silently cannot make us send more."""
        return max(self._settled(model), self._of(model).trial.get(self._clock()) or 1.0)

    def calibrate(self, model: str, counted: int, reported: int) -> None:
        """Learn the ratio of the server's token count to ours.

        It is stored only if it holds across prompt sizes, which rules out truncated prompts and
        placeholder counts.
        """
        known, sample = self._of(model), _Sample(counted, reported)
        last = known.last
        if not reported or sample == last:
            return
        known.last = sample
        if counted < _SMALLEST_SAMPLE:
            return
        anchor, ratio = known.anchor, sample.ratio
        if not anchor or abs(ratio / anchor.ratio - 1) > 0.04:
            known.anchor = anchor = sample
        if abs(counted / anchor.counted - 1) > 0.1:
            self._settle(model, max(ratio, anchor.ratio))
        elif reported >= _SMALLEST_CUT and ratio < _DOUBTFUL * self._settled(model):
            self._suspect_cut(model, sample)
        # Apply a higher token ratio at once, unless the count is constant or over 3 times ours.
        plausible = ratio <= _LARGEST_SCALE and not (last and last.reported == reported)
        known.trial.set(ratio if plausible else None, self._clock())

    def overflowed(self, model: str, said: Overflow, counted: int, reserve: int, sent: int) -> None:
        """After an overflow error, tighten a limit so that the same view no longer fits."""
        known, now = self._of(model), self._clock()
        if said.of_bytes:
            self._bytes.set(min(self.max_bytes, max(int(sent * _STEP_DOWN), 100_000)), now)
            return
        stated = said.window >= SMALLEST_WINDOW
        if stated:
            known.learnt.set(Window(said.window, "overflow error"), now)
        if counted and said.prompt_tokens > counted * self.scale(model):
            known.trial.set(min(said.prompt_tokens / counted * 1.02, _LARGEST_SCALE), now)
        window, scale = self.window(model), self.scale(model)
        needed = counted * scale + reserve
        if not window or needed <= window.tokens:
            if stated and not said.prompt_tokens and scale < _LARGEST_SCALE:
                known.trial.set(min(scale / _STEP_DOWN, _LARGEST_SCALE), now)
            else:
                known.learnt.set(Window(window_below(needed), "overflow error"), now)
        self.announce(model)

    def accepted_within(self, model: str, tokens: int) -> None:
        """A view made for this window passed, where a larger one was refused in unknown words."""
        self._of(model).learnt.set(Window(tokens, "refused request"), self._clock())
        self.announce(model)

    def _suspect_cut(self, model: str, sample: _Sample) -> None:
        """Ollama drops the front of a long prompt, answers 200, and counts what was left."""
        self._of(model).doubted = True
        expected = round(sample.counted * self._settled(model))
        if sample.reported < _TRUNCATED * expected:
            self._warn_once(
                f"the upstream counted {sample.reported:,} tokens where about {expected:,} were "
                f"sent to {model!r}: it may be cutting prompts silently. If this goes on, set "
                "`window` to the size that it really runs with",
                about=f"truncated {model}",
            )

    def _of(self, model: str) -> _Model:
        with self._lock:
            if (known := self._models.get(hash(model))) is None:
                known = self._models[hash(model)] = _Model()
            return known

    def _settled(self, model: str) -> float:
        known = self._of(model)
        if known.scale is None:
            try:
                known.scale = self._store.scale(model + self._suffix)
            except Unavailable:
                return 1.0
        return known.scale

    def _settle(self, model: str, scale: float) -> None:
        scale = min(max(scale, 1.0), _LARGEST_SCALE)
        if abs(scale - self._settled(model)) > 0.005:
            self._of(model).scale = scale
            try:
                self._store.save_scale(model + self._suffix, scale)
            except Unavailable as error:
                log.warning("%s The token scale of %r is kept in memory only", error, model)
