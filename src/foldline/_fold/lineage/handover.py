"""A client's own summary: the request for it, its fingerprint, and the history that it opens."""

import hashlib
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from foldline._base import cache
from foldline._base.errors import NotFound
from foldline._base.history import History, Message
from foldline._base.jsonutil import as_dict, as_text
from foldline._fold import voices

_SHORTEST_SUMMARY, _SHORTEST_SENTENCE, _LONGEST_TEXT = 160, 12, 200_000
_MARKS = 2
# How far from either end of a message its instruction may be.
_INSTRUCTION = 8000
_HEADING = 400

# These two are for lower-case text: ignoring case makes a search many times slower.
_SUMMARY = re.compile(r"summar|compact|hand-?(?:off|over)|总结|摘要|要約|요약")
_CONVERSATION = re.compile(
    r"conversation|session|chat|history|context|so far|对话|会话|聊天|上下文|会話|대화"
)
_NEAR = 90
_AGENT_ASKS = re.compile(
    r"Your task is to create a detailed summary of"  # Claude Code
    r"|You are performing a CONTEXT CHECKPOINT COMPACTION"  # Codex
)
# Claude Code keeps only this element of the reply.
_KEPT = re.compile(r"<summary>(.*)</summary>", re.DOTALL)
_HANDLE = re.compile(r"\bm\d{1,9}(?:-m\d{1,9}|\.i?\d{1,9})?\b")
_SENTENCE_END = re.compile(r"\n|</?summary>|(?<=[.!?:])\s|(?<=[。！？：])")


class Fingerprint(NamedTuple):
    """A summary without its text, in a form that survives a client's wrapping and respacing."""

    # The hash and the length of each sentence.
    sentences: list[tuple[str, int]]

    @property
    def marks(self) -> list[str]:
        """The hashes to find it by."""
        longest = sorted(dict(self.sentences).items(), key=lambda each: -each[1])
        return [hash for hash, _ in longest[:_MARKS]]

    def is_in(self, hashes: Collection[str]) -> bool:
        """The client's own words may run into its first sentence or its last."""
        found = sum(length for hash, length in self.sentences if hash in hashes)
        inner = all(hash in hashes for hash, _ in self.sentences[1:-1])
        return inner and 2 * found > sum(length for _, length in self.sentences)


def asks_for_summary(history: History) -> bool:
    """A request without replies may hold the conversation as a transcript, in any wording."""
    text = _instruction(history).lower()
    return any(
        history.anchor < 0 or _CONVERSATION.search(text, max(at - _NEAR, 0), at + _NEAR)
        for at in (match.start() for match in _SUMMARY.finditer(text))
    )


def agent_compacts(history: History) -> bool:
    """Whether a known agent asks for the summary that will replace this history."""
    return history.anchor >= 0 and bool(_AGENT_ASKS.search(_instruction(history)))


def written(history: History, reply: Sequence[Message]) -> Fingerprint | None:
    """The fingerprint of a reply that may come to replace this history."""
    if compaction := next(filter(None, map(sealed, reply)), None):
        return compaction
    if any(message.calls for message in reply) or not asks_for_summary(history):
        return None
    return _fingerprint("\n".join(message.text for message in reply))


def _fingerprint(reply: str) -> Fingerprint | None:
    kept = _KEPT.search(reply[:_LONGEST_TEXT].rpartition("</analysis>")[2])
    found = sentences(kept[1] if kept else reply)
    return Fingerprint(found) if sum(n for _, n in found) >= _SHORTEST_SUMMARY else None


def sentences(text: str) -> list[tuple[str, int]]:
    pieces = (" ".join(each.split()) for each in _SENTENCE_END.split(text[:_LONGEST_TEXT]))
    return [(_hash(each), len(each)) for each in pieces if len(each) >= _SHORTEST_SENTENCE]


def sealed(message: Message) -> Fingerprint | None:
    """That of a provider's own compaction, whose summary is encrypted."""
    item = as_dict(message.raw) if message.carried else {}
    text = as_text(item.get("encrypted_content")) if item.get("type") == "compaction" else ""
    return Fingerprint([(_hash(text), len(text))]) if text else None


def hashes(history: History, index: int) -> frozenset[str]:
    """Those of a message's sentences, among which a summary's are sought."""
    message = history.messages[index]
    return cache.get(history.keys[index], len(message.text) + 1, _hashes, message)


def _hashes(message: Message) -> frozenset[str]:
    found = sealed(message) or Fingerprint(sentences(message.text))
    return frozenset(hash for hash, _ in found.sentences)


def summary_at(history: History) -> int | None:
    """The message before the first reply that presents itself as a summary."""
    found = None
    for i, message in enumerate(history.messages):
        if message.role == "assistant":
            return i if sealed(message) else found
        if len(message.text) < _SHORTEST_SUMMARY // 4:
            continue
        headed = _SUMMARY.search(message.text[:_HEADING].lower()) and not is_agents(history, found)
        found = i if headed or is_agents(history, i) else found
    return found


def is_agents(history: History, index: int | None) -> bool:
    """Whether a message holds a provider's summary, or one in the wording of a known agent."""
    if index is None:
        return False
    parts = voices.parts(history, index)
    return bool(sealed(history.messages[index])) or any(p.voice == "handover" for p in parts)


def check_handle(history: History, name: str) -> None:
    """Refuse a handle that an opening summary quotes: it is another history's, never linked."""
    at = summary_at(history)
    if at is None or not is_agents(history, at):
        return
    if (name := name.strip().lower()) in _HANDLE.findall(history.messages[at].text):
        first = name.partition("-")[0].partition(".")[0]
        raise NotFound(
            f"The summary's {name} is a handle of an earlier conversation, which is out of reach. "
            f"For this conversation's own {first}, ask for {first}-{first}."
        )


def _instruction(history: History) -> str:
    after = (history.messages[i] for i in range(len(history) - 1, history.anchor, -1))
    text = next((message.text for message in after if message.role != "system"), "")
    return text if len(text) <= 2 * _INSTRUCTION else text[:_INSTRUCTION] + text[-_INSTRUCTION:]


def _hash(sentence: str) -> str:
    return hashlib.blake2b(sentence.encode(errors="replace"), digest_size=8).hexdigest()
