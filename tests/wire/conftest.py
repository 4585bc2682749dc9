"""An agent that calls the fake provider through an exchange, with no HTTP in between."""

import json
from collections.abc import Iterator

import pytest

from foldline._base import settings as _settings
from foldline._engine import Core
from foldline._engine.exchange import Exchange
from foldline._wire import WIRES
from tests.fake import Provider, Say
from tests.wire.talk import Reply, Talk, filler


class Agent:
    def __init__(self, wire: str, store: str) -> None:
        self.talk, self.provider = Talk(wire), Provider(window=8000)
        self._settings = _settings.validate({"window": 8000, "store": store, "mode": "fit"})
        self.core = Core(self._settings)
        # What the client does to each body just before it goes, such as placing markers.
        self.finish = lambda body: body

    def restart(self) -> None:
        self.core.store.close()
        self.core = Core(self._settings)

    def call(self, *says: Say) -> Reply:
        """The provider's refusal is raised, and never retried."""
        waiting, wire = list(says or [Say("ok")]), self.talk.wire
        self.provider.model = lambda seen: waiting.pop(0)
        exchange, data = Exchange(self.core, WIRES[wire], self.finish(self.talk.body())), b""
        while (body := exchange.next_request()) is not None:
            exchange.begin(200, "application/json")
            exchange.feed(json.dumps(self.provider.answer(json.loads(body), wire)).encode())
            data = exchange.conclude()
        return self.talk.hear(json.loads(data))

    def work(self, rounds: int, thinking: str = "") -> None:
        for _ in range(rounds):
            reply = self.call(Say(calls=[("bash", {"command": "cat"})], thinking=thinking))
            self.talk.answer(reply, filler(len(self.talk.items), 100))

    @property
    def folds(self) -> int:
        return sum(not seen.extends for seen in self.provider.seen)


@pytest.fixture
def agent(wire, tmp_path) -> Iterator[Agent]:
    agent = Agent(wire, str(tmp_path / "store.db"))
    yield agent
    agent.core.store.close()
