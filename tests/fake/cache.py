"""Prefix caches. Using one gives the tokens read from it and the tokens written to it."""

import re
from itertools import accumulate
from os.path import commonprefix

from .prompt import Part, Prompt, count, total

STEP = 128
LOOK_BACK = 20
HOUR = 3600


def lifetime(body: dict) -> int:
    """The seconds for which a request's prompt stays cached."""
    version = re.search(r"gpt-(\d+(?:\.\d)?)", str(body.get("model")))
    if body.get("prompt_cache_retention") == "24h" or (version and 5.5 <= float(version[1]) < 35):
        return 24 * HOUR
    if (body.get("prompt_cache_options") or {}).get("ttl") == "30m":
        return HOUR // 2
    holders = [body, *(body.get("messages") or ())]
    for content in [body.get("system"), *(each.get("content") for each in holders)]:
        holders += content if isinstance(content, list) else []
    marked = any((each.get("cache_control") or {}).get("ttl") == "1h" for each in holders)
    return HOUR if marked else 300


class Cache:
    def __init__(self) -> None:
        self._tree: dict[Part, dict] = {}  # every prompt so far, part by part
        self._entries: set[int] = set()  # the prefixes that ended at a breakpoint
        self._until = 0.0

    def use(self, prompt: Prompt, now: float, seconds: int) -> tuple[int, int]:
        if now > self._until:
            self._tree, self._entries = {}, set()
        self._until = now + seconds
        return self._automatic(prompt.parts) if prompt.blocks is None else self._explicit(prompt)

    def _automatic(self, parts: list[Part]) -> tuple[int, int]:
        """The longest prefix shared with any earlier prompt, even if it ends inside a text."""
        node, read = self._tree, 0
        for part in parts:
            if part in node:
                read += part.tokens
            elif node and part.tokens >= STEP:
                pairs = ([part.text, other.text] for other in node)
                shared = max(map(commonprefix, pairs), key=len)
                read += min(count(shared), part.tokens) // STEP * STEP
            node = node.setdefault(part, {})
        return read, total(parts) - read

    def _explicit(self, prompt: Prompt) -> tuple[int, int]:
        """Entries exist only where a breakpoint was, and are found only from one close behind."""
        chain = list(accumulate(prompt.parts, lambda link, part: hash((link, part.key)), initial=0))
        marked = [prompt.blocks[at] for at in prompt.breakpoints]
        searched = [
            end
            for at in prompt.breakpoints
            for end in prompt.blocks[max(0, at + 1 - LOOK_BACK) : at + 1]
        ]
        hit = max((end for end in searched if chain[end] in self._entries), default=0)
        self._entries.update(chain[end] for end in marked)
        return total(prompt.parts[:hit]), total(prompt.parts[hit : max(marked, default=0)])
