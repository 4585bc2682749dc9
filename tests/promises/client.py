"""A client that acts a story out, through `Engine.prepare`, against the strict provider."""

import itertools
import logging
import pickle
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from foldline import Engine, View
from foldline._base import jsonutil
from tests.fake import Provider, Say, Seen

from .formats import FORMATS, picture
from .stories import PHRASES, Step, Text

LIMITS = (100, 900, 3000, 64_000)
UNKNOWN = {"x_unknown": {"kept": [1, None, "é"]}}


class Original(NamedTuple):
    # A word that only this text holds.
    mark: str
    text: str
    role: str
    index: int
    handle: str
    images: int


@dataclass(frozen=True)
class Branch:
    items: tuple = ()
    originals: tuple[Original, ...] = ()
    # The request that is being answered, if any.
    live: tuple[Original, ...] = ()
    # The last call, while the next one has to extend it.
    before: Seen | None = None
    system: str = "Be careful."
    model: str = "fake"
    limit: int | None = None


class Call(NamedTuple):
    step: Step
    branch: Branch
    request: dict
    view: View
    seen: Seen
    log: list[str]
    # Another engine on the same store.
    replica: Engine


@contextmanager
def logged():
    """The log's lines. The fall-back would mask a bug, so reaching it is a failure."""
    lines, logger = [], logging.getLogger("foldline")
    handler, level = logging.Handler(), logger.level
    handler.emit = lambda record: lines.append(handler.format(record))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield lines
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    assert not [line for line in lines if "last good view" in line]


def play(story, wire, check, make_engine=Engine, make_client=None):
    """Call `check` on every request. The provider raises if it refuses one."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:

        def start():
            return stack.enter_context(make_engine(store=f"{folder}/store.db", **story.settings))

        client = (make_client or Client)(story.settings, wire, start)
        for number, step in enumerate(story.steps):
            try:
                check(client.call(step))
            except Exception as error:
                error.add_note(f"At step {number}: {step}")
                raise


class Client:
    def __init__(self, settings, wire, start):
        self.wire, self.format, self.start = wire, FORMATS[wire], start
        self.engine, self.replica = start(), start()
        self.provider = Provider(
            window=settings["window"],
            max_images=settings.get("max_images"),
            max_bytes=settings.get("max_request_bytes", 30_000_000),
        )
        self.serial = itertools.count()
        self.branch = Branch()
        self.opening = None
        self.turn_ends, self.left = [], []

    def call(self, step):
        self._happen(step)
        if not self.branch.live:
            self._ask(step.ask)
        if step.event in ("reminder", "interrupt"):
            self._ask(Text(), joins=step.event == "reminder")
        self.opening = self.opening or self.branch

        branch, items = self.branch, list(self.branch.items)
        temporary = step.event == "temporary"
        if temporary:
            items[-1] = self.format.with_block(items[-1], f"It is {next(self.serial)} o'clock.")
        request = self.format.body(branch.system, items) | {"model": branch.model} | UNKNOWN
        if branch.limit:
            request[self.format.limit_field] = branch.limit
        untouched = pickle.loads(pickle.dumps(request))
        # Thinking signed over a temporary block would be refused without Foldline too.
        say = self._say(step, thinks=step.thinks and not temporary)
        with logged() as log:
            view, seen, answer = self.send(request, say, step)
        assert request == untouched
        self._hear(step, answer)
        self.branch = replace(self.branch, before=None if temporary else seen)
        if not self.branch.live:
            self.turn_ends.append(replace(self.branch, before=None))
        return Call(step, branch, request, view, seen, log, self.replica)

    def send(self, request, say, step):
        """The view, what the provider made of it, and its answer."""
        view = self.engine.prepare(request, self.wire)
        seen = self.provider.accept(view.request, self.wire, size=len(jsonutil.dumps(view.request)))
        return view, seen, self.provider.render(seen, say)

    def _happen(self, step):
        branch = self.branch
        match step.event:
            case "rewind" if self.turn_ends:
                self.left.append(branch)
                self.branch = self.turn_ends[step.pick % len(self.turn_ends)]
            case "twin" if self.opening:
                self.left.append(branch)
                self.branch = self.opening
            case "switch" if self.left:
                self.left.append(branch)
                self.branch = self.left.pop(step.pick % len(self.left))
            case "trim" if not branch.live:
                self._trim()
            case "system":
                self.branch = replace(branch, system=f"Day {next(self.serial)}.", before=None)
            case "model":
                self.branch = replace(branch, model=f"fake-{next(self.serial)}", before=None)
            case "limit":
                self.branch = replace(branch, limit=LIMITS[step.pick % len(LIMITS)])
            case "restart":
                self.engine.close()
                self.engine = self.start()
            case "replica":
                self.engine, self.replica = self.replica, self.engine

    def _trim(self):
        branch = self.branch
        asks = [each.index for each in branch.originals if each.role == "user"]
        if len(asks) > 1:
            gone = asks[1]
            first, *rest = map(self.format.without_thinking, branch.items[gone:])
            # With its new opening edited, it is a new conversation. test_lineage.py has the rest.
            items = (first | {"x_edited": next(self.serial)}, *rest)
            originals = tuple(
                each._replace(index=each.index - gone)
                for each in branch.originals
                if each.index >= gone
            )
            self.branch = replace(branch, items=items, originals=originals, before=None)

    def _write(self, text):
        mark = f"mark{next(self.serial)}x"
        words = f"{mark} {PHRASES[text.kind] * (text.tokens // 10)}end" if text.tokens else ""
        return mark, words, [picture(280 + 28 * n) for n in range(text.images)]

    def _ask(self, text, joins=True):
        branch, (mark, words, images) = self.branch, self._write(text)
        asked = Original(mark, words, "user", len(branch.items), "m{}", len(images))
        joins = joins and branch.live and branch.live[-1].index == asked.index - 1
        self.branch = replace(
            branch,
            items=(*branch.items, self.format.user(words, images) | UNKNOWN),
            originals=(*branch.originals, asked),
            live=(*branch.live, asked) if joins else (asked,),
        )

    def _say(self, step, thinks):
        commands = ["ls " * step.argument_tokens] + ["ls"] * len(step.results)
        calls = [("run", {"command": command}) for command in commands[: len(step.results)]]
        number = next(self.serial)
        return Say(f"Reply {number}.", calls, thinking=f"Thought {number}." if thinks else "")

    def _hear(self, step, answer):
        reply, ids = self.format.reply(answer)
        written = [self._write(text) for text in step.results]
        results = self.format.results([(id, *w[1:]) for id, w in zip(ids, written, strict=True)])

        branch, together = self.branch, len(results) == 1
        first = len(branch.items) + len(reply)
        originals = [
            Original(mark, words, "tool", first, f"m{{}}.{n + 1}", 0)
            if together
            else Original(mark, words, "tool", first + n, "m{}.1", 0)
            for n, (mark, words, _) in enumerate(written)
        ]
        self.branch = replace(
            branch,
            items=(*branch.items, *reply, *results),
            originals=(*branch.originals, *originals),
            live=branch.live if ids else (),
        )
