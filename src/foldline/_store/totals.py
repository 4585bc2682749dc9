"""Sums over the `calls` table, without the calls that failed."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from foldline._base.jsonutil import Json
from foldline._store.store import Store

_ANSWERED = "calls WHERE error IS NULL"
_OWN = "(kind != 'reply' OR alone_event = 'repair')"
_CLIENT_BROKE = " OR ".join(
    f"""broke LIKE '{{"cause":"{cause}"%'""" for cause in ("system", "tools", "frame", "message")
)


def _aggregate(sql: str) -> Any:
    """A field of `Totals`, and the SQL that computes it."""
    return field(default=0, metadata={"sql": sql})


def _count(condition: str) -> Any:
    return _aggregate(f"count(CASE WHEN {condition} THEN 1 END)")


@dataclass(frozen=True, slots=True)
class Totals:
    """The bill covers all input tokens, and the output of calls that only one side makes."""

    conversations: int = _aggregate("count(DISTINCT conversation)")
    # The client's calls, then hidden `recall` rounds, then summaries, flushes and reflections.
    calls: int = _count("kind = 'reply'")
    recall_calls: int = _count("kind = 'recall'")
    idle_calls: int = _count("point IS NULL")
    # Of all three: those whose usage the upstream reported, and those with no known price.
    measured_calls: int = _aggregate("sum(measured)")
    unpriced_calls: int = _count("price IS NULL")
    # The recall rounds, idle calls and repairs that have a price.
    priced_own_calls: int = _count(f"{_OWN} AND price IS NOT NULL")
    folds: int = _aggregate("count(fold)")
    cache_breaks: int = _count(_CLIENT_BROKE)
    # The client's calls that only fetched again what a fold had hidden.
    repair_calls: int = _count("alone_event = 'repair'")
    # "Without" is the agent alone, compacting as it would. The rough calls are from a release that
    # recorded too little to follow that.
    compactions_without: int = _count("alone_event = 'compaction'")
    rough_calls: int = _count("alone_event = 'rough'")
    calls_over_window: int = _count("plain_prompt > window_tokens")
    tokens_sent: int = _aggregate("sum(prompt)")
    tokens_cached: int = _aggregate("sum(cached)")
    tokens_without: int = _aggregate("sum(alone_prompt)")
    tokens_cached_without: int = _aggregate("sum(alone_cached)")
    # In units of one uncached input token. `own` is the part spent on Foldline's own calls.
    bill: float = _aggregate("sum(cost)")
    bill_own: float = _aggregate(f"sum(CASE WHEN {_OWN} THEN cost END)")
    bill_without: float = _aggregate("sum(alone_cost)")
    # The same in dollars, of the calls that have a price.
    dollars: float = _aggregate("sum(cost * price) / 1e6")
    dollars_own: float = _aggregate(f"sum(CASE WHEN {_OWN} THEN cost * price END) / 1e6")
    dollars_without: float = _aggregate("sum(alone_cost * price) / 1e6")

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


_SUMS = ", ".join(each.metadata["sql"] for each in fields(Totals))


def totals(store: Store, since: float = 0.0, conversations: list[str] | None = None) -> Totals:
    query = f"SELECT {_SUMS} FROM {_ANSWERED} AND time >= ?"
    if conversations is None:
        return _read(store.row(query, (since,)))
    return _read(store.row(query + " AND conversation = ANY(?)", (since, conversations)))


def by_model(store: Store, since: float = 0.0) -> dict[str, Totals]:
    return _grouped(store, "model", "time >= ?", since)


def by_conversation(store: Store, ids: Sequence[str]) -> dict[str, Totals]:
    return _grouped(store, "conversation", "conversation = ANY(?)", list(ids))


def _grouped(store: Store, column: str, where: str, value: Any) -> dict[str, Totals]:
    query = f"SELECT {column}, {_SUMS} FROM {_ANSWERED} AND {where} GROUP BY 1 ORDER BY 1"
    return {name: _read(sums) for name, *sums in store.rows(query, (value,))}


def _read(sums: Sequence[Any]) -> Totals:
    """A sum over no rows is NULL."""
    types: list[Any] = [each.type for each in fields(Totals)]
    return Totals(*(cast(value or 0) for cast, value in zip(types, sums, strict=True)))
