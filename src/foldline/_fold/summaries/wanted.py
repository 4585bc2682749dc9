"""Which parts of a history a named summariser is asked about, and how long notes may be."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from foldline._base.history import History, rounds

# A summary of less than this would save next to nothing.
_LEAST_TOKENS = 300
# The longest and the shortest length to ask for: about 1,200 and 300 words.
_LONGEST, _SHORTEST = 2400, 600


def length_for(read: int, room: int, *, first: bool) -> int:
    """The tokens of notes on `read` tokens of messages, where all notes have `room`."""
    # The first notes must also set out the task and its background.
    return min(max(read // (10 if first else 16), _SHORTEST), _LONGEST, room * 3 // 5)


def wanted(history: History, starts: Sequence[int], stride: int) -> Iterator[range]:
    """The spans to summarise. A longer history wants all that a shorter one did.

    `starts` are those of the later blocks. A block is also summarised so far after each `stride`
    tokens, since an agent's one turn may be folded many times before it ends.
    """
    messages = history.messages
    # The last reply's round may still grow, and what follows it may be temporary.
    settled = [span for span in rounds(messages) if span.stop <= history.anchor + 1]
    ends = {span.stop for span in settled if span.stop < len(messages)}
    for start, stop in pairwise([0, *starts, len(messages)]):
        tokens = since = 0
        for i in range(start, stop):
            tokens += history.sizes[i].tokens
            since += history.sizes[i].tokens
            if i + 1 in ends and tokens >= _LEAST_TOKENS and (i + 1 == stop or since >= stride):
                since = 0
                yield range(start, i + 1)
