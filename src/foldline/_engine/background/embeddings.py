"""Vectors for the dialogue, from an OpenAI-style endpoint. Without them, words alone are used."""

import logging
import math
import operator
import threading
import time
from array import array
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, islice
from statistics import fmean

from foldline._base import forking, jsonutil
from foldline._base.errors import FoldlineError, Unavailable, UpstreamFailed
from foldline._base.history import History, Message
from foldline._base.http import json_headers
from foldline._base.settings import Settings
from foldline._engine.background.fetch import fetch
from foldline._store import Store

log = logging.getLogger("foldline")

# Small models read about 512 tokens, and some servers refuse more.
_EMBEDDED_BYTES = 1000
_BATCH, _MOST_WAITING = 32, 20_000
_BATCH_SECONDS, _QUERY_SECONDS = 60, 3
_HURRIED_SECONDS = 0.25
_REST_SECONDS = 30
_UNRELATED = (
    "How long should I boil an egg?",
    "Why does the linker fail on this build?",
    "Book a hotel near the station for Friday.",
    "What is the tax on a second income?",
)
# RuntimeError: the interpreter is ending, and starts no thread.
_FAILURES = (FoldlineError, RuntimeError, LookupError, TypeError, ValueError, ArithmeticError)


class Embeddings:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._model = settings.embeddings_model or ""
        self._lock = forking.lock()
        # Texts by their message's key. A thread runs only while there are some.
        self._waiting: dict[str, str] = {}
        self._working = False
        self._failed_at = self._slow_at = -math.inf
        self._floor: float | None = None
        forking.in_child(self, Embeddings._forked)

    def _forked(self) -> None:
        self._waiting, self._working = {}, False

    def schedule(self, history: History) -> None:
        """Queue a stored history's dialogue. Whatever a failure drops, the next request queues."""
        if not self._settings.embeddings_url or self._resting:
            return
        pairs = zip(reversed(history.keys), reversed(history.messages), strict=True)
        texts = {key: _clipped(message.text) for key, message in pairs if _is_dialogue(message)}
        with self._lock:
            self._waiting.update(islice(texts.items(), max(_MOST_WAITING - len(self._waiting), 0)))
            if self._waiting and not self._working:
                self._working = True
                threading.Thread(target=self._work, name="foldline-embeddings", daemon=True).start()

    def to_messages(self, keys: Sequence[str], focus: Iterable[int]) -> dict[int, float]:
        """Each message's nearness to the centroid of some, from stored vectors alone."""
        vectors = self._stored(keys)
        chosen = [vectors[i] for i in focus if i in vectors]
        return _nearness(vectors, _unit(map(sum, zip(*chosen, strict=False)))) if chosen else {}

    def to_query(self, keys: Sequence[str], query: str) -> dict[int, float]:
        """Each message's nearness to a search query, which is embedded now, or not at all."""
        vectors = {} if self._resting else self._stored(keys)
        try:
            return (
                _nearness(vectors, self._embed([_clipped(query)], _QUERY_SECONDS)[0])
                if vectors
                else {}
            )
        except _FAILURES as error:
            self._rest(error)
            return {}

    def centroid(self, texts: Sequence[str]) -> bytes | None:
        """The mean vector of some texts. It waits for the endpoint, so it is for idle time."""
        if not self._settings.embeddings_url or self._resting:
            return None
        try:
            vectors = self._embed([_clipped(text) for text in texts], _BATCH_SECONDS)
            return _unit(map(sum, zip(*vectors, strict=True))).tobytes()
        except _FAILURES as error:
            self._rest(error)
            return None

    def to_groups(
        self, text: str, groups: Mapping[int, Sequence[bytes]], *, hurry: bool
    ) -> dict[int, float]:
        """A text's nearness to each group's centroid: 0 is that of unrelated texts, 1 the same."""
        slow = hurry and time.monotonic() - self._slow_at < _REST_SECONDS
        if not groups or not self._settings.embeddings_url or self._resting or slow:
            return {}
        texts = [_clipped(text), *(_UNRELATED if self._floor is None else ())]
        try:
            vector, *others = self._embed(texts, _HURRIED_SECONDS if hurry else _BATCH_SECONDS)
            if self._floor is None:
                # Some models put any two texts at 0.1, and others at 0.8.
                self._floor = fmean(sum(map(operator.mul, *two)) for two in combinations(others, 2))
        except _FAILURES:
            self._slow_at = time.monotonic()
            return {}
        centroids: dict[int, Sequence[float]] = {
            id: _unit(map(sum, zip(*(array("f", each) for each in group), strict=False)))
            if len(group) > 1
            else array("f", group[0])
            for id, group in groups.items()
        }
        spread = max(1 - self._floor, 0.01)
        return {id: (n - self._floor) / spread for id, n in _nearness(centroids, vector).items()}

    def _stored(self, keys: Sequence[str]) -> dict[int, Sequence[float]]:
        try:
            found = self._store.vectors(keys, self._model) if self._settings.embeddings_url else {}
        except Unavailable:
            return {}
        return {i: array("f", found[key]) for i, key in enumerate(keys) if key in found}

    def _work(self) -> None:
        while True:
            with self._lock:
                texts, self._waiting = {} if self._resting else self._waiting, {}
                self._working = bool(texts)
            if not texts:
                return
            try:
                keys = self._store.lacking_vectors(list(texts), self._model)
                for start in range(0, len(keys), _BATCH):
                    batch = keys[start : start + _BATCH]
                    vectors = self._embed([texts[key] for key in batch], _BATCH_SECONDS)
                    made = {key: v.tobytes() for key, v in zip(batch, vectors, strict=True)}
                    self._store.save_vectors(made, self._model)
            except _FAILURES as error:
                self._rest(error)

    def _embed(self, texts: list[str], seconds: float) -> "list[array[float]]":
        url = f"{(self._settings.embeddings_url or '').removesuffix('/embeddings')}/embeddings"
        body = jsonutil.dumps({"model": self._model, "input": texts})
        headers = json_headers(self._settings.embeddings_key)
        # In a thread, because the caller's own may be running an event loop.
        with ThreadPoolExecutor(1) as pool:
            try:
                status, answer = pool.submit(
                    fetch, url, headers, body, seconds, lambda: None
                ).result()
            except UpstreamFailed:
                raise Unavailable("no answer") from None
        if status != 200:
            raise Unavailable(f"status {status}")
        rows = jsonutil.as_dicts(jsonutil.loads(answer)["data"])
        return [_unit(row["embedding"]) for row in sorted(rows, key=lambda r: r.get("index", 0))]

    @property
    def _resting(self) -> bool:
        return time.monotonic() - self._failed_at < _REST_SECONDS

    def _rest(self, error: Exception) -> None:
        if self._failed_at == -math.inf:
            # Other errors may quote a header.
            cause = error if isinstance(error, Unavailable) else "a malformed reply"
            log.warning("embeddings failed (%s), so words alone are used until they work", cause)
        self._failed_at = time.monotonic()


def _is_dialogue(message: Message) -> bool:
    return message.role in ("user", "assistant") and bool(message.text[:_EMBEDDED_BYTES].strip())


def _clipped(text: str) -> str:
    return text[:_EMBEDDED_BYTES].encode(errors="replace")[:_EMBEDDED_BYTES].decode(errors="ignore")


def _unit(values: Iterable[float]) -> "array[float]":
    vector = array("f", values)
    length = math.hypot(*vector)
    if not math.isfinite(length):
        raise ValueError("not a vector")
    return array("f", (value / (length or 1) for value in vector))


def _nearness(vectors: dict[int, Sequence[float]], to: Sequence[float]) -> dict[int, float]:
    return {i: sum(map(operator.mul, v, to)) for i, v in vectors.items() if len(v) == len(to)}
