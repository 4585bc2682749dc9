"""A client that compacts, trims, blanks results and moves a note, through the exchange."""

import json
import random
from dataclasses import dataclass

from foldline._engine.api import core_of
from foldline._engine.exchange import Exchange
from foldline._wire import WIRES
from tests.fake import Provider, Say
from tests.real.notes import WORDS

from .client import logged
from .formats import FORMATS

CLEARED = "[Old tool result content cleared]"
NOTE = {"role": "system", "content": "[Note: it is raining.]"}
# How a client asks for a summary, and how it opens its history with one.
WORDINGS = {
    "claude": (
        "Respond with TEXT ONLY. Your task is to create a detailed summary of the conversation.",
        "This session is being continued from a previous conversation. Summary:\n{}",
    ),
    "codex": (
        "You are performing a CONTEXT CHECKPOINT COMPACTION. Respond with TEXT ONLY.",
        "Another language model started to solve this problem and produced a summary.\n{}",
    ),
    "pi": (
        "The messages above are a conversation to summarize.",
        "The conversation history before this point was compacted into the following summary:"
        "\n\n<summary>\n{}\n</summary>",
    ),
    "plain": ("Summarise this chat. Respond with TEXT ONLY.", "The summary so far: {}"),
}


@dataclass(frozen=True)
class Habits:
    # Send only this many of the last turns, after these turns of few-shot examples.
    keeps: int | None = None
    examples: int = 0
    # Blank all results but this many.
    blanks: int | None = None
    # Keep a note before this many of the last replies.
    depth: int | None = None
    thinks: bool = False


class Editor:
    """Its words depend only on `seed`, so two with the same seed are look-alikes."""

    def __init__(self, engine, wire, habits, seed=0, system="Be careful.", user=None, window=10**6):
        self.engine, self.wire, self.habits = engine, wire, habits
        self.format, self.provider = FORMATS[wire], Provider(window=window)
        self.chance, self.system, self.user = random.Random(seed), system, user
        self.examples = [
            item
            for n in range(habits.examples)
            for item in (
                self.format.user(f"Example {n}: {' '.join(WORDS[n:])}"),
                {"role": "assistant", "content": f"Answer {n}: {' '.join(WORDS[:n:-1])}"},
            )
        ]
        # Each turn is a list of items.
        self.turns = []
        self.check = lambda: None
        # The model calls `recall` before its next reply.
        self.recalls = False
        # With an origin, the model writes notes.
        self.origin = None

    def words(self, count):
        return " ".join(self.chance.choices(WORDS, k=count))

    def turn(self, text="", results=(), size=40):
        self.turns.append([self.format.user(text or f"Tell me of the {self.words(12)}.")])
        for result in results:
            ids = self._reply(Say(self.words(12), [("run", {"command": self.words(6)})]))
            self.turns[-1] += self.format.results([(ids[0], result, [])])
        self._reply(Say(f"{self.words(size)}."))

    def compact(self, wording):
        ask, opening = WORDINGS[wording]
        summary = "\n".join(f"We spoke of the {self.words(9)}." for _ in range(5))
        kept = []
        if wording == "pi":
            kept = [list(map(self.format.without_thinking, turn)) for turn in self.turns[-3:]]
            text = f"<conversation>{json.dumps(self.turns[:-3])[:2000]}</conversation>\n{ask}"
            self.send([self.format.user(text)], Say(summary), "You write summaries.")
        else:
            reply = f"<analysis>Let me think.</analysis><summary>{summary}</summary>"
            reply = reply if wording == "claude" else summary
            self.send([*self.items(), self.format.user(ask)], Say(reply))
        users = [turn[0] for turn in self.turns[:2]] * (wording == "codex")
        self.turns = [[*users, self.format.user(opening.format(summary))], *kept]

    def items(self):
        habits, format = self.habits, self.format
        turns = self.turns[-habits.keeps :] if habits.keeps else self.turns
        if len(turns) < len(self.turns):
            # Thinking that was signed over the trimmed messages is no longer valid.
            turns = [*([format.without_thinking(i) for i in t] for t in turns[:-1]), turns[-1]]
        items = [item for turn in turns for item in turn]
        read = [WIRES[self.wire].read(item) for item in items]
        if habits.blanks:
            for i in [i for i, each in enumerate(read) if each.results][: -habits.blanks]:
                [items[i]] = format.results([(read[i].results[0].call_id, CLEARED, [])])
        roles = [each.role == "assistant" for each in read]
        replies = [i for i in range(1, len(read)) if roles[i] and not roles[i - 1]]
        if habits.depth and replies:
            items.insert(replies[-habits.depth :][0], NOTE)
        return [*self.examples, *items]

    def send(self, items, say, system=None):
        self.request = self.format.body(system or self.system, items) | {"model": "fake"}
        self.request |= {"metadata": {"user_id": self.user}} if self.user else {}
        with logged() as self.log:
            core, wire = core_of(self.engine), WIRES[self.wire]
            exchange = Exchange(core, wire, self.request, origin=self.origin)
            self.views = []
            for each in [*[Say("", [("recall", {"query": "gate"})])] * self.recalls, say]:
                self.seen = self.provider.accept(json.loads(exchange.next_request()), self.wire)
                self.views.append((self.seen, exchange.prepared.folded))
                exchange.begin(200, "application/json")
                exchange.feed(json.dumps(self.provider.render(self.seen, each)).encode())
                answer = exchange.conclude()
        self.recalls = False
        assert not [line for line in self.log if "internal error" in line]
        self.prepared, self.conversation = exchange.prepared, exchange.prepared.conversation
        return json.loads(answer)

    def recall(self, **how):
        return self.engine.recall(self.conversation, max_tokens=10**6, **how)

    @property
    def everything(self):
        """The view, and all that `recall` reaches."""
        _, items, _ = core_of(self.engine).store.originals(self.conversation)
        return self.seen.text + json.dumps(items)

    def _reply(self, say):
        say.thinking = f"Thought of the {self.words(3)}." * self.habits.thinks
        items, ids = self.format.reply(self.send(self.items(), say))
        self.check()
        self.turns[-1] += items
        return ids
