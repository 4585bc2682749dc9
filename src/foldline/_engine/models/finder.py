"""When to ask an upstream for a model's window. Whoever drives a finder only fetches:

for question in finder.questions(model):
    question.answer = get(question.url)
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cachetools import LRUCache

from foldline._base import forking, jsonutil
from foldline._base.jsonutil import Json, as_dict
from foldline._engine.models import probes as _windows
from foldline._engine.models.limits import SMALLEST_WINDOW, Models, Window
from foldline._engine.models.probes import Probe

TIMEOUT_SECONDS = 2
MAX_ANSWER_BYTES = 16 * 2**20
_LONGEST_PAUSE = 256


@dataclass
class Question:
    url: str
    # The body, whatever the status. None if there was no answer.
    answer: bytes | None = None
    # It was reached, but was too slow or broke off.
    gave_up: bool = False


@dataclass
class _Asked:
    # The probe that the server last understood, which is tried first.
    probe: Probe | None = None
    # The requests to let by before asking again, and how many that will be after the next miss.
    pause: int = 0
    next_pause: int = 0

    def back_off(self) -> None:
        self.pause, self.next_pause = self.next_pause, min(2 * self.next_pause + 1, _LONGEST_PAUSE)


class Finder:
    """A self-hosted server is asked before every request, and a silent one ever more rarely."""

    def __init__(self, models: Models, base_url: str) -> None:
        self._models, self._base_url = models, base_url
        self._local = _windows.is_local(base_url)
        self._asked: LRUCache[int, _Asked] = LRUCache(1000)
        self._lock = forking.lock()

    def questions(self, model: str) -> Iterator[Question]:
        """What to fetch before a request for this model. What is heard goes to `Models`."""
        if self._local:
            self._models.self_hosted(model)
        if not self._models.wants_window(model):
            return
        with self._lock:
            asked = self._asked.setdefault(hash(model), _Asked())
            if asked.pause:
                asked.pause -= 1
                return
        search = Search(self._base_url, model, asked.probe)
        yield from search
        if search.probe:
            asked.probe, asked.next_pause = search.probe, 0
            if search.probe.self_hosted:
                self._models.self_hosted(model)
            else:
                asked.pause = _LONGEST_PAUSE
        elif not search.unreachable:  # Else it may yet start, and a refusal costs no time.
            asked.back_off()
        if search.window:
            self._models.found(model, search.window)
        self._models.announce(model)


class Search:
    """One pass over the probes. Iterate it, answering each question, then read its fields."""

    def __init__(self, base_url: str, model: str, first: Probe | None = None) -> None:
        self._base_url, self._model = base_url, model
        self._probes = sorted(_windows.probes(base_url, model), key=lambda p: not _same(p, first))
        self.probe: Probe | None = None
        self.window: Window | None = None
        self.unreachable = False

    def __iter__(self) -> Iterator[Question]:
        answers: dict[str, Json] = {}
        for probe in self._probes:
            url = probe.url(self._base_url, self._model)
            if url not in answers:
                yield (question := Question(url))
                if question.answer is None:
                    self.unreachable = not question.gave_up
                    return
                answers[url] = as_dict(jsonutil.parsed(question.answer))
            if (tokens := probe.read(answers[url], self._model)) is not None:
                self.probe = probe
                self.window = Window(tokens, probe.source) if tokens >= SMALLEST_WINDOW else None
                return


def headers_for(of_request: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """A question carries the request's own credential, which may be in any header."""
    own = ("content-", "accept", "transfer-encoding", "idempotency-key")
    return [(name, value) for name, value in of_request if not name.lower().startswith(own)]


def _same(probe: Probe, other: Probe | None) -> bool:
    return other is not None and probe.server == other.server
