"""Cut a text to its head, its tail and the error lines between, with a handle to the whole."""

import re
from collections.abc import Sequence

from foldline._base import tokenizer

ERROR_LINE = re.compile(
    r"\b(?:error|errors|failed|failure|fatal|panic|exception|traceback)\b[:\[( ]"
    r"|(?-i:\b(?:ERROR|FAIL|FAILED|FATAL|Traceback)\b|\w(?:Error|Exception)\b|^E {3})"
    r"|错误|錯誤|失败|失敗|异常|異常",
    re.IGNORECASE,
)
_ERROR_WIDTH = 240
# The longest marker, with no text around it.
SMALLEST = 32


def excerpt(text: str, tokens: int, handle: str) -> str:
    """At most `tokens`, or the marker alone when even that does not fit."""
    if tokenizer.fits(text, tokens):
        return text
    room = tokens - SMALLEST
    while True:
        cut = _cut(text, room, handle)
        over = tokenizer.count(cut) - tokens
        if over <= 0 or room <= 0:
            return cut
        room -= over


def _cut(text: str, room: int, handle: str) -> str:
    head, tail = _ends(text, room * 4 // 5)
    errors = _errors(text[len(head) : len(text) - len(tail)], room // 5 - SMALLEST // 2)
    head, tail = _ends(text, room - tokenizer.count(errors))
    start, stop = len(head), len(text) - len(tail)
    marker = f"[cut: characters {start}-{stop} of {len(text)}; the whole is {handle}]"
    return "\n".join(filter(None, (head.removesuffix("\n"), marker, errors, tail)))


def _ends(text: str, room: int) -> tuple[str, str]:
    """Whole lines, unless that would waste much of the room."""
    head = tokenizer.head(text, room * 3 // 5)
    if (end := head.rfind("\n") + 1) > len(head) * 0.8:
        head = head[:end]
    tail = tokenizer.tail(text[len(head) :], room * 2 // 5)
    if (start := tail.find("\n") + 1) < len(tail) * 0.2:
        tail = tail[start:]
    return head, tail


def _errors(text: str, room: int) -> str:
    found: dict[str, None] = {}
    for line in text.split("\n"):
        if room <= 0:
            break
        if (match := ERROR_LINE.search(line)) is None:
            continue
        start = max(match.start() - _ERROR_WIDTH // 2, 0) if len(line) > _ERROR_WIDTH else 0
        line = line[start : start + _ERROR_WIDTH]
        if line not in found and (room := room - tokenizer.count(line) - 1) >= 0:
            found[line] = None
    return "\n".join(["[error lines from the cut:]", *found, "[end of the cut]"]) if found else ""


def fair_shares(wants: Sequence[int], total: int) -> list[int]:
    """Max-min fair shares of a budget: what a small text does not need goes to the others."""
    shares = [0] * len(wants)
    for done, i in enumerate(sorted(range(len(wants)), key=wants.__getitem__)):
        shares[i] = min(wants[i], total // (len(wants) - done))
        total -= shares[i]
    return shares
