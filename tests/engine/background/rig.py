"""A core whose jobs run when a test says so, and a scripted summariser over HTTP."""

import contextlib
import json

from foldline._base.settings import validate
from foldline._engine import Core
from foldline._engine.types import Origin
from foldline._wire import WIRES
from foldline._wire.request import read_request
from tests.chats import body, reply, user
from tests.fake import Provider, Raw, Say, serving

TOPICS = (
    "garden tomato seedling compost greenhouse watering",
    "invoice ledger payment customer quarter refund",
    "violin rehearsal concerto orchestra bowing tempo",
    "glacier summit rope crampon avalanche route",
)
SECTIONS = ("Requests", "Constraints", "Decisions", "Findings", "Current state", "Open work")
RULE = "Never order anything without asking me."


def summary(state="the work went smoothly", **sections):
    lines = dict.fromkeys(SECTIONS, "none") | {"Requests": "get advice", "Current state": state}
    lines |= {name.replace("_", " "): line for name, line in sections.items()}
    return "\n".join(f"## {name}\n- {line}" for name, line in lines.items())


def faithful(seen):
    """It names the topics that it was shown, so a test can tell which parts reached the end."""
    record = seen.text.partition("That was a record")[0]
    found = [topic.split()[0] for topic in TOPICS if topic.split()[0] in record]
    return Say(summary("they talked of " + " and ".join(found)))


def origin_of(provider, wire, url="https://provider.test/v1"):
    """An upstream whose calls for notes reach `provider` without HTTP."""

    def transport(headers, body, seconds, watch):
        seen = provider.accept(json.loads(body), wire, size=len(body))
        said = provider.say(seen)
        while getattr(said, "hold", None) and not said.hold.wait(0.005):
            watch()
        if isinstance(said, Raw):
            return said.status, b"{}"
        return 200, json.dumps(provider.render(seen, said)).encode()

    return Origin(url, {}, transport=transport)


def talk(topics=TOPICS, turns=3, repeats=25):
    """A block for each topic, and then a question."""
    messages = []
    for topic in topics:
        for n in range(turns):
            cue = "New topic: " if messages and not n else "" if messages else f"{RULE} "
            messages += [
                user(f"{cue}tell me about {topic}, part {n}"),
                reply(f"{topic} " * repeats),
            ]
    return [*messages, user("And what else?")]


class Rig:
    def __init__(self, provider, url, settings):
        self.provider, self.url, self.now, self._settings = provider, url, 1_000_000.0, settings
        self.core = self.open()

    def open(self, **settings):
        usual = {"store": ":memory:", "summarizer": self.url, "run_jobs": False, "mode": "fit"}
        usual |= {"window": 100_000, "summarizer_window": 4096}
        return Core(validate(usual | self._settings | settings), lambda: self.now)

    def request(self, messages):
        return read_request(WIRES["chat"], body(messages), False)

    def prepare(self, messages):
        prepared = self.core.prepare(self.request(messages))
        self.core.idle.settle()
        return prepared

    def shown(self, messages):
        return Provider().accept(self.prepare(messages).body).text

    def fold(self, messages):
        """What the model reads once a smaller window forces a fold."""
        self.core.reload(self.core.settings.model_copy(update={"window": 2000}))
        return self.shown(messages)

    def work(self):
        while self.core.jobs.run_one():
            pass

    def jobs(self, kind="summary"):
        with self.core.store.db.reading() as db:
            query = "SELECT state, tries, result FROM jobs WHERE kind = ? ORDER BY stop"
            return db.execute(query, (kind,)).fetchall()


@contextlib.contextmanager
def summarised(model=faithful, provider=None, **settings):
    provider = provider or Provider(model)
    with serving(provider) as url:
        rig = Rig(provider, url, settings)
        try:
            yield rig
        finally:
            rig.core.close()
