"""Vectors for the dialogue, from a server or a local model. Without them, matching is lexical."""

import logging
import math
import operator
from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, islice
from statistics import fmean

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError, Unavailable, UpstreamFailed
from foldline._base.history import History, Message
from foldline._base.http import json_headers
from foldline._engine.background.local_embeddings import DEFAULT_MODEL, LocalModel
from foldline._engine.background.worker import Worker
from foldline._engine.client import Backoff, Endpoint
from foldline._engine.services import Services
from foldline._store.derived import lacking_vectors, load_vectors, save_vectors

log = logging.getLogger("foldline")

# Small models read about 512 tokens, and some servers refuse more.
_EMBEDDED_BYTES = 1000
_BATCH, _MOST_WAITING = 32, 20_000
_BATCH_SECONDS, _QUERY_SECONDS = 60, 3
_HURRIED_SECONDS = 0.25
# Requests can wait on this endpoint, so even its first pause is long.
_FIRST_PAUSE = 30
_UNRELATED = (
    "How long should I boil an egg?",
    "Why does the linker fail on this build?",
    "Book a hotel near the station for Friday.",
    "What is the tax on a second income?",
)
# RuntimeError: no thread can start during interpreter shutdown.
_FAILURES = (FoldlineError, RuntimeError, LookupError, TypeError, ValueError, ArithmeticError)


class Embeddings:
    def __init__(self, services: Services) -> None:
        self._settings = settings = services.settings
        self._store, self._client = services.store, services.client
        self._model = settings.embeddings_model or DEFAULT_MODEL
        self._local = LocalModel(self._model) if settings.embeddings_url == "local" else None
        url = f"{(settings.embeddings_url or '').removesuffix('/embeddings')}/embeddings"
        self._endpoint = Endpoint("the endpoint", url, json_headers(settings.embeddings_key))
        # Texts by their message's key.
        self._worker = Worker[str, str]("embeddings", self._save, _MOST_WAITING)
        # An endpoint that is too slow for a live request may still serve background work.
        self._backoff, self._hurried = Backoff(_FIRST_PAUSE), Backoff(_FIRST_PAUSE)
        self._floor: float | None = None

    def close(self) -> None:
        self._worker.close()

    def schedule(self, history: History) -> None:
        """Queue a stored history's dialogue. After a failure, a later request queues it again."""
        if not self._available:
            return
        pairs = zip(reversed(history.keys), reversed(history.messages), strict=True)
        texts = {key: _clipped(message.text) for key, message in pairs if _is_dialogue(message)}
        room = max(_MOST_WAITING - len(self._worker), 0)
        self._worker.add(dict(islice(texts.items(), room)))

    def to_messages(self, keys: Sequence[str], focus: Iterable[int]) -> dict[int, float]:
        """Each message's similarity to the centroid of `focus`, from stored vectors alone."""
        vectors = self._stored(keys)
        chosen = [vectors[i] for i in focus if i in vectors]
        return _nearness(vectors, _unit(map(sum, zip(*chosen, strict=False)))) if chosen else {}

    def to_query(self, keys: Sequence[str], query: str, *, hurry: bool = False) -> dict[int, float]:
        """Each message's similarity to a query. Empty if the query cannot be embedded in time."""
        slow = hurry and self._is_slow
        if slow or not self._available or not (vectors := self._stored(keys)):
            return {}
        try:
            [vector] = self._embed([_clipped(query)], _HURRIED_SECONDS if hurry else _QUERY_SECONDS)
        except _FAILURES as error:
            if hurry:
                self._hurried.fail()
            else:
                self._fail(error)
            return {}
        if hurry:
            self._hurried.succeed()
        return _nearness(vectors, vector)

    def centroid(self, texts: Sequence[str]) -> bytes | None:
        """The mean vector of some texts. It waits for the endpoint, so it is for idle time."""
        if not self._available:
            return None
        try:
            vectors = self._embed([_clipped(text) for text in texts], _BATCH_SECONDS)
            return _unit(map(sum, zip(*vectors, strict=True))).tobytes()
        except _FAILURES as error:
            self._fail(error)
            return None

    def to_groups(
        self, text: str, groups: Mapping[int, Sequence[bytes]], *, hurry: bool
    ) -> dict[int, float]:
        """A text's similarity to each group's centroid, from 0 (unrelated) to 1 (identical)."""
        slow = hurry and self._is_slow
        if not groups or not self._available or slow:
            return {}
        texts = [_clipped(text), *(_UNRELATED if self._floor is None else ())]
        try:
            vector, *others = self._embed(texts, _HURRIED_SECONDS if hurry else _BATCH_SECONDS)
            if self._floor is None:
                # Unrelated texts have a cosine of 0.1 in some models, and 0.8 in others.
                self._floor = fmean(sum(map(operator.mul, *two)) for two in combinations(others, 2))
        except _FAILURES:
            self._hurried.fail()
            return {}
        self._hurried.succeed()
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
            found = (
                load_vectors(self._store, keys, self._model)
                if self._settings.embeddings_url
                else {}
            )
        except Unavailable:
            return {}
        return {i: array("f", found[key]) for i, key in enumerate(keys) if key in found}

    def _save(self, texts: dict[str, str]) -> None:
        try:
            if self._local and self._available:
                self._local.load()
            keys = lacking_vectors(self._store, list(texts), self._model) if self._available else []
            for start in range(0, len(keys), _BATCH):
                batch = keys[start : start + _BATCH]
                vectors = self._embed([texts[key] for key in batch], _BATCH_SECONDS)
                made = {key: v.tobytes() for key, v in zip(batch, vectors, strict=True)}
                save_vectors(self._store, made, self._model)
            if keys:
                self._backoff.succeed()
        except _FAILURES as error:
            self._fail(error)

    def _embed(self, texts: list[str], seconds: float) -> "list[array[float]]":
        if self._local:
            return list(map(_unit, self._local.embed(texts)))
        body = {"model": self._model, "input": texts}
        status, answer = self._client.post(self._endpoint, body, seconds)
        if status != 200:
            raise UpstreamFailed(f"status {status}")
        rows = jsonutil.as_dicts(jsonutil.loads(answer)["data"])
        return [_unit(row["embedding"]) for row in sorted(rows, key=lambda r: r.get("index", 0))]

    @property
    def _is_slow(self) -> bool:
        return not self._local.is_loaded if self._local else self._hurried.paused

    @property
    def _available(self) -> bool:
        return bool(self._settings.embeddings_url) and not self._backoff.paused

    def _fail(self, error: Exception) -> None:
        if not self._backoff.failing and not self._worker.closed:
            # Other errors may quote a header.
            cause = (
                error if isinstance(error, Unavailable | UpstreamFailed) else "a malformed reply"
            )
            log.warning("embeddings failed (%s), so words alone are used until they work", cause)
        self._backoff.fail()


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
