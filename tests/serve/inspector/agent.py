"""A scripted agent whose calls go through a real exchange to the fake provider, with no HTTP."""

import json
from dataclasses import dataclass, field, replace

from foldline._base.settings import validate
from foldline._engine import Core
from foldline._engine.exchange import Exchange
from foldline._serve.inspector.query import Query
from foldline._serve.inspector.routes import READERS
from foldline._wire import WIRES
from tests.engine.background.rig import origin_of
from tests.fake import Provider, Say
from tests.wire.talk import Reply, Talk, filler

MARKED = {"cache_control": {"type": "ephemeral"}}


class Clock:
    def __init__(self, now: float = 1_790_000_000.0) -> None:
        self.now = now

    def __call__(self) -> float:
        return self.now


def new_core(clock: Clock | None = None, **settings) -> Core:
    defaults = {"store": ":memory:", "window": 8000, "run_jobs": False}
    return Core(validate(defaults | settings), clock or Clock())


def read(core: Core, route: str, **query) -> dict:
    """What a page would be given."""
    values = {name: str(value) for name, value in query.items()}
    return json.loads(json.dumps(READERS[route](core, Query(values))))


@dataclass
class Agent:
    core: Core
    talk: Talk = field(default_factory=lambda: Talk("chat"))
    provider: Provider = field(default_factory=Provider)
    name: str = "scripted/1.0 (test)"
    # False for an upstream that reports no usage.
    usage: bool = True
    system: str = "You are terse."

    def __post_init__(self) -> None:
        self.id = ""
        # Each request as the client sent it.
        self.sent: list[dict] = []

    def call(self, *says: Say, seconds: float = 5) -> Reply:
        """One request. More than one `Say` makes hidden rounds."""
        waiting, wire = list(says), self.talk.wire
        self.provider.model = lambda seen: waiting.pop(0)
        self.core.clock.now += seconds
        body = json.loads(json.dumps(self.talk.body()).replace("You are terse.", self.system, 1))
        self.sent.append(body)
        origin = replace(origin_of(self.provider, wire), headers={"User-Agent": self.name})
        exchange = Exchange(self.core, WIRES[wire], body, origin=origin)
        while view := exchange.next_request():
            answer = self.provider.answer(json.loads(view), wire, {"anthropic-version": "1"})
            if not self.usage:
                del answer["usage"]
            exchange.begin(200, "application/json")
            exchange.feed(json.dumps(answer).encode())
            reply = exchange.conclude()
        self.core.idle.notes.wait(30)
        self.id = exchange.prepared.conversation
        return self.talk.hear(json.loads(reply))

    def ask(self, text: str, answer: str = "Done.", **timing) -> None:
        self.talk.say(text)
        self.call(Say(answer), **timing)

    def use(self, tool: str, arguments: dict, result: str, text: str = "", **timing) -> None:
        self.talk.answer(self.call(Say(text, [(tool, arguments)]), **timing), result)

    def work(self, rounds: int, lines: int = 30) -> None:
        """Each round adds about twelve tokens a line."""
        for _ in range(rounds):
            n = len(self.talk.items)
            self.use("bash", {"command": f"cat part_{n}.txt"}, filler(n, lines))

    def fork(self, keep: int) -> "Agent":
        talk = Talk(
            self.talk.wire, self.talk.tools, dict(self.talk.options), self.talk.items[:keep]
        )
        return Agent(self.core, talk, self.provider, self.name)
