"""Sums over the `calls` table."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from foldline._base.jsonutil import Json
from foldline._store.store import Store


@dataclass(frozen=True, slots=True)
class Totals:
    """The bill covers all input tokens, and only the output of Foldline's own calls."""

    conversations: int = 0
    # The client's calls, then hidden `recall` rounds, then summaries, flushes and reflections.
    calls: int = 0
    recall_calls: int = 0
    idle_calls: int = 0
    # Of all three: those whose usage the upstream reported, and those with no known price.
    measured_calls: int = 0
    unpriced_calls: int = 0
    # The recall rounds and idle calls that have a price.
    priced_own_calls: int = 0
    folds: int = 0
    cache_breaks: int = 0
    calls_over_window: int = 0
    tokens_sent: int = 0
    tokens_cached: int = 0
    tokens_without: int = 0
    tokens_cached_without: int = 0
    # In units of one uncached input token. `own` is the part spent on Foldline's own calls.
    bill: float = 0
    bill_own: float = 0
    bill_without: float = 0
    # The same in dollars, of the calls that have a price.
    dollars: float = 0
    dollars_own: float = 0
    dollars_without: float = 0

    @property
    def in_dollars(self) -> bool:
        """Whether to show dollars. False if only the summariser has a known price."""
        return self.dollars_without > 0 or (self.dollars > 0 and not self.unpriced_calls)

    @property
    def own_in_bill(self) -> bool:
        """Whether the bill includes Foldline's own calls. Unpriced ones must not look free."""
        return not self.in_dollars or self.priced_own_calls > 0

    @property
    def saved(self) -> float | None:
        if self.dollars_without:
            return 1 - self.dollars / self.dollars_without
        return 1 - self.bill / self.bill_without if self.bill_without else None

    @property
    def cache_hits(self) -> float | None:
        return self.tokens_cached / self.tokens_sent if self.tokens_sent else None

    @property
    def basis(self) -> str:
        """How the figures with Foldline were obtained. Those without it are always estimates."""
        if not self.measured_calls:
            return "estimated"
        every = self.calls + self.recall_calls + self.idle_calls
        return "measured" if self.measured_calls == every else "partly measured"

    def as_json(self) -> Json:
        derived = ("in_dollars", "own_in_bill", "saved", "cache_hits", "basis")
        return asdict(self) | {name: getattr(self, name) for name in derived}


def _count(condition: str) -> str:
    return f"count(CASE WHEN {condition} THEN 1 END)"


_CLIENT_BROKE = " OR ".join(
    f"""broke LIKE '{{"cause":"{cause}"%'""" for cause in ("system", "tools", "frame", "message")
)
_COUNTS = {
    "conversations": "count(DISTINCT conversation)",
    "calls": _count("kind = 'reply'"),
    "recall_calls": _count("kind = 'recall'"),
    "idle_calls": _count("point IS NULL"),
    "measured_calls": "sum(measured)",
    "unpriced_calls": _count("price IS NULL"),
    "priced_own_calls": _count("kind != 'reply' AND price IS NOT NULL"),
    "folds": "count(fold)",
    "cache_breaks": _count(_CLIENT_BROKE),
    "calls_over_window": _count("plain_prompt > window_tokens"),
    "tokens_sent": "sum(prompt)",
    "tokens_cached": "sum(cached)",
    "tokens_without": "sum(plain_prompt)",
    "tokens_cached_without": "sum(plain_cached)",
}
_AMOUNTS = {
    "bill": "sum(cost)",
    "bill_own": "sum(CASE WHEN kind != 'reply' THEN cost END)",
    "bill_without": "sum(plain_cost)",
    "dollars": "sum(cost * price) / 1e6",
    "dollars_own": "sum(CASE WHEN kind != 'reply' THEN cost * price END) / 1e6",
    "dollars_without": "sum(plain_cost * price) / 1e6",
}
_SUMS = ", ".join([*_COUNTS.values(), *_AMOUNTS.values()])


def totals(store: Store, since: float = 0.0, conversations: list[str] | None = None) -> Totals:
    query = f"SELECT {_SUMS} FROM calls WHERE time >= ?"
    with store.db.reading() as db:
        if conversations is None:
            return _read(db.execute(query, (since,)).fetchone())
        query += " AND conversation = ANY(?)"
        return _read(db.execute(query, (since, conversations)).fetchone())


def by_model(store: Store, since: float = 0.0) -> dict[str, Totals]:
    return _grouped(store, "model", "time >= ?", since)


def by_conversation(store: Store, ids: Sequence[str]) -> dict[str, Totals]:
    return _grouped(store, "conversation", "conversation = ANY(?)", list(ids))


def _grouped(store: Store, column: str, where: str, value: Any) -> dict[str, Totals]:
    query = f"SELECT {column}, {_SUMS} FROM calls WHERE {where} GROUP BY {column} ORDER BY {column}"
    with store.db.reading() as db:
        return {name: _read(sums) for name, *sums in db.execute(query, (value,))}


def _read(sums: Sequence[Any]) -> Totals:
    named = zip([*_COUNTS, *_AMOUNTS], sums, strict=True)
    values: Json = {name: (int if name in _COUNTS else float)(sum or 0) for name, sum in named}
    return Totals(**values)
