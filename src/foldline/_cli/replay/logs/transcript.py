"""The builder that readers fill. It makes each reply one message, and pairs calls and results."""

from collections import Counter, deque
from dataclasses import dataclass, field
from statistics import mode
from typing import Any

from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._cli.replay.logs.content import (
    arguments_text,
    blocks,
    text_of,
    usage_of,
    user_content,
)
from foldline._wire.base import Usage

NO_RESULT = "[interrupted: no result]"
# A message's field for what Chat cannot hold: its Responses items, signed thinking or result block.
NATIVE = "native"
# This many replies with calls, and not one result, mean that the format was not understood.
_TOO_MANY_UNANSWERED = 3


@dataclass(frozen=True)
class Log:
    agent: str
    # The model that made most of the replies; empty when the log does not say.
    model: str
    tools: list[Json]
    # Chat Completions messages. Each assistant message is one model call.
    messages: list[Json]
    # Parallel to `messages`, in epoch seconds.
    times: list[float | None]
    # Sentences for the user, on how this differs from what the agent really sent.
    notes: list[str]
    # By the index of a reply: what its call was billed for, where the log says.
    usages: dict[int, Usage] = field(default_factory=dict)
    # The index of the first message after each of the agent's own compactions.
    compactions: list[int] = field(default_factory=list)
    # The format that the agent sent: "chat", "messages" or "responses".
    wire: str = "chat"

    @property
    def peak(self) -> int:
        """The largest prompt that was billed."""
        return max((usage.prompt for usage in self.usages.values()), default=0)


class BadRecord(Exception):
    """The record at `index` is invalid. `read_log` adds the file and the line."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


Timed = tuple[Json, float | None]


@dataclass
class LoggedReply:
    """One model call, gathered from however many records, and the results of its calls."""

    time: float | None
    model: str
    texts: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)
    results: dict[str, Timed] = field(default_factory=dict)
    usage: Usage | None = None
    native: list[Json] = field(default_factory=list)

    def messages(self) -> list[Timed]:
        text = "\n".join(filter(None, self.texts))
        message: Json = {"role": "assistant", "content": text}
        if reasoning := "\n".join(filter(None, self.reasoning)):
            message["reasoning_content"] = reasoning
        if self.calls:
            message |= {"content": text or None, "tool_calls": self.calls}
        if not (text or reasoning or self.calls):
            return []
        if self.native:
            message[NATIVE] = self.native
        unanswered = [call["id"] for call in self.calls if call["id"] not in self.results]
        placeholders = [(_result(call_id, NO_RESULT), self.time) for call_id in unanswered]
        return [(message, self.time), *self.results.values(), *placeholders]


class Transcript:
    def __init__(self, notes: list[str]) -> None:
        self.notes = notes
        self.tools: list[Json] = []
        # Readers keep this current: each new reply is credited to it.
        self.model = ""
        self.title = ""
        # As in `Log`. A reader sets it if it knows; otherwise the shapes of the messages decide.
        self.wire = ""
        self._shape = "chat"
        # How many entries came before each compaction.
        self._compactions: set[int] = set()
        self._entries: list[Timed | LoggedReply] = []
        self._replies: dict[str, LoggedReply] = {}
        # By logged id: the latest reply to use it, and our ids for its unanswered calls.
        self._waiting: dict[str, tuple[LoggedReply, deque[str]]] = {}
        self._ids: set[str] = set()
        self._omitted = ""
        self._counts: Counter[str] = Counter()

    def message(self, message: Json, time: float | None, key: str = "") -> None:
        """Add a message in Chat's, Anthropic's or pi's shape. `key` is as for `reply`."""
        role, content = message.get("role"), message.get("content")
        if role == "assistant":
            self.model = as_text(message.get("model")) or self.model
            self._extend(self.reply(time, key), message)
        elif role == "tool":
            self.result(message.get("tool_call_id"), content, time)
        elif role in ("system", "developer"):
            self.system(content, time)
        elif role == "user":
            self.user(content, time)
        else:
            # Agents add roles between releases, so this is a note and not a refusal.
            self.count("Messages with an unknown role, left out")

    def item(self, item: Json, time: float | None, key: str) -> None:
        """Add an item of OpenAI's Responses API. The model's go into the reply known by `key`."""
        kind = as_text(item.get("type"))
        if is_result(item):
            self.result(item.get("call_id"), item.get("output", item.get("tools")), time, item)
        elif kind == "reasoning":
            thought = text_of(item.get("content") or item.get("summary"))
            self.reply(time, key).reasoning.append(thought)
        elif kind.endswith("_call") and item.get("call_id"):
            name = item.get("name") or kind.removesuffix("_call")
            arguments = item.get("arguments") or item.get("input") or item.get("action")
            call_id = self.call(self.reply(time, key), item["call_id"], name, arguments)
            item = item | {"call_id": call_id}
        elif kind.endswith("_call"):
            # The provider ran it, as with a web search, so no result follows.
            self.reply(time, key).texts.append(text_of(item))
        elif "role" in item:
            self.message(item, time, key)
        if kind == "reasoning" or kind.endswith("_call") or (kind and "role" in item):
            self._shape = "responses"
            if item.get("role", "assistant") == "assistant" and key in self._replies:
                self._replies[key].native.append(item)

    def usage(self, key: str, usage: Any) -> None:
        """Credit a usage to the reply known by `key`, if there is one."""
        if reply := self._replies.get(key):
            reply.usage = usage_of(usage) or reply.usage

    def omits(self, what: str) -> None:
        """Say what the log leaves out of each request."""
        self._omitted = what

    def count(self, what: str) -> None:
        """Count something for the notes."""
        self._counts[what] += 1

    def compacted(self) -> None:
        self._compactions.add(len(self._entries))
        self.count("The agent's own compactions, read through without their summaries")

    def system(self, content: Any, time: float | None) -> None:
        if text := text_of(content):
            self._entries.append(({"role": "system", "content": text}, time))

    def user(self, content: Any, time: float | None) -> None:
        own = []
        for block in blocks(content):
            if block["type"] == "tool_result":
                self.result(block.get("tool_use_id"), block.get("content"), time, block)
            else:
                own.append(block)
        if said := user_content(own):
            self._entries.append(({"role": "user", "content": said}, time))

    def output(self, content: Any, time: float | None) -> None:
        """Text in the user's role that no person wrote. Its tag keeps it out of their words."""
        if text := text_of(content).strip():
            self.user(f"<tool_result>\n{text}\n</tool_result>", time)

    def reply(self, time: float | None, key: str = "") -> LoggedReply:
        """The reply known by `key`, created if it is new. Without a key it is always a new one."""
        if not key or key not in self._replies:
            self._replies[key] = LoggedReply(time, self.model)
            self._entries.append(self._replies[key])
        return self._replies[key]

    def call(self, reply: LoggedReply, logged_id: Any, name: Any, arguments: Any) -> str:
        """Returns the id that the call is given."""
        # Some servers give no ids, or the same ones in every reply. Providers refuse both.
        logged = call_id = as_text(logged_id)
        while not call_id or call_id in self._ids:
            call_id = f"{call_id or 'call'}_{len(self._ids)}"
        self._ids.add(call_id)
        if logged not in self._waiting or self._waiting[logged][0] is not reply:
            self._waiting[logged] = (reply, deque())
        self._waiting[logged][1].append(call_id)
        function = {"name": as_text(name) or "unknown", "arguments": arguments_text(arguments)}
        reply.calls.append({"id": call_id, "type": "function", "function": function})
        return call_id

    def result(
        self, logged_id: Any, content: Any, time: float | None, native: Json | None = None
    ) -> None:
        reply, unanswered = self._waiting.get(as_text(logged_id), (None, None))
        if reply and unanswered:
            call_id = unanswered.popleft()
            kept = {NATIVE: [native]} if native else {}
            reply.results[call_id] = (_result(call_id, text_of(content)) | kept, time)
        else:
            self.count("Results that answer no call, left out")

    def finish(self, agent: str) -> Log:
        replies = [entry for entry in self._entries if isinstance(entry, LoggedReply)]
        called = [reply for reply in replies if reply.calls]
        if len(called) >= _TOO_MANY_UNANSWERED and not any(reply.results for reply in called):
            raise BadRecord(0, "none of its tool calls has a result in a form that is known")
        timed: list[Timed] = []
        usages, compactions = {}, []
        for index, entry in enumerate(self._entries):
            if index in self._compactions:
                compactions.append(len(timed))
            messages = entry.messages() if isinstance(entry, LoggedReply) else [entry]
            if not messages:
                self.count("Empty replies, left out")
            elif isinstance(entry, LoggedReply) and entry.usage and entry.usage.prompt and timed:
                usages[len(timed)] = entry.usage
            timed += messages
        unanswered = sum(len(reply.calls) - len(reply.results) for reply in called)
        counts = {"Interrupted calls, given a placeholder result": unanswered, **self._counts}
        size = "their size is taken from its usage" if usages else "the real requests were larger"
        notes = [
            self.title and f'Its title is "{self.title[:80]}".',
            self._omitted and f"{self._omitted}: {size}.",
            *self.notes,
            *(f"{what}: {count}." for what, count in counts.items() if count),
        ]
        return Log(
            agent=agent,
            model=mode([reply.model for reply in replies if reply.model] or [self.model]),
            tools=self.tools,
            messages=[message for message, _ in timed],
            times=[time for _, time in timed],
            notes=list(filter(None, notes)),
            usages=usages,
            compactions=compactions,
            wire=self.wire or self._shape,
        )

    def _extend(self, reply: LoggedReply, message: Json) -> None:
        reply.usage = usage_of(message.get("usage")) or reply.usage
        thoughts = []
        for block in blocks(message.get("content") or message.get("refusal")):
            if block["type"] == "tool_use" or "signature" in block:
                self._shape = "messages"
            if block["type"] in ("thinking", "redacted_thinking"):
                thoughts.append(as_text(block.get("thinking")))
                if block.get("signature") or block.get("data"):
                    reply.native.append(block)
            elif block["type"] in ("tool_use", "toolCall"):
                arguments = block.get("input", block.get("arguments"))
                self.call(reply, block.get("id"), block.get("name"), arguments)
            else:
                reply.texts.append(text_of(block))
        beside = as_text(message.get("reasoning_content") or message.get("reasoning"))
        reply.reasoning += thoughts if any(thoughts) else [beside]
        for call in as_dicts(message.get("tool_calls")):
            function = as_dict(call.get("function") or call.get("custom"))
            arguments = function.get("arguments", function.get("input"))
            self.call(reply, call.get("id"), function.get("name"), arguments)


def listed(record: Json, key: str, bare: list[Json] | None = None) -> list[Json]:
    """A conversation's list of objects. `bare` stands in where a file may be that list itself."""
    if bare and key not in record:
        return bare
    if not isinstance(items := record.get(key), list) or len(as_dicts(items)) < len(items):
        raise BadRecord(0, f'"{key}" is not a list of objects')
    return items


def is_result(item: Json) -> bool:
    return as_text(item.get("type")).endswith("_output")


def _result(call_id: str, text: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": text}
