"""The words of a search: where a text holds them, and the text with them marked."""

import re
from collections.abc import Iterable

from foldline._base import jsonutil

# Phones and Chinese keyboards type curly quotes.
_TERM = re.compile(r'["“]([^"”]+)["”]|(\S+)')
# A call's arguments may hold a program, which holds JSON.
_MOST_ESCAPINGS = 3
_MOST_MARKS = 50


class Words:
    """Words and "quoted phrases", in any case and with any spacing. There may be none."""

    def __init__(self, query: str) -> None:
        self.terms = [a or b for a, b in _TERM.findall(query) if (a or b).strip()]
        patterns = [r"\s+".join(map(re.escape, term.split())) for term in self.terms]
        self._patterns = [re.compile(pattern, re.IGNORECASE) for pattern in patterns]
        self._any = re.compile(f"({'|'.join(patterns) or '(?!)'})", re.IGNORECASE)

    def all_in(self, texts: Iterable[str]) -> bool:
        readings = [reading for text in texts for reading in _readings(text)]
        return all(any(map(pattern.search, readings)) for pattern in self._patterns)

    def find(self, text: str, *, decoded_first: bool = False) -> tuple[str, range]:
        """The reading of a text that holds a term, and where. The place is empty if none does."""
        raw, *decoded = _readings(text) if self.terms else [text]
        readings = [*decoded, raw] if decoded_first else [raw, *decoded]
        matches = (pattern.search(reading) for pattern in self._patterns for reading in readings)
        match = next(filter(None, matches), None)
        return (match.string, range(*match.span())) if match else (text, range(0))

    def marked(self, text: str) -> list[str]:
        """The text in parts. Every second part is a match."""
        return self._any.split(text, maxsplit=_MOST_MARKS)

    def excerpt(self, text: str, width: int) -> list[str]:
        """The marked text around the first match, or from its start if it has none."""
        text, match = self.find(text)
        start = max(match.start - width // 6, text.rfind("\n", 0, match.start) + 1)
        stop = max(start + width, match.stop)
        return self.marked("…" * bool(start) + text[start:stop] + "…" * (stop < len(text)))


def _readings(text: str) -> list[str]:
    """A text as it is, and with each level of JSON escapes decoded."""
    texts = [text]
    while len(texts) <= _MOST_ESCAPINGS and (text := jsonutil.unescaped(text)) != texts[-1]:
        texts.append(text)
    return texts
