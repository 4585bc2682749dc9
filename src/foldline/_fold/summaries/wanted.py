"""Which parts of a history are worth a summariser's time."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from foldline._base.history import History, rounds

# A summary of less than this would save next to nothing.
_LEAST_TOKENS = 300
_STEPS_AT_ONCE = 6
_LONG_REASONING = 2000


def wanted(history: History, starts: Sequence[int], stride: int) -> Iterator[tuple[str, range]]:
    """Kinds of summary and their spans. A longer history wants all that a shorter one did.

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
                yield "summary", range(start, i + 1)

    steps = [span for span in settled if any(messages[i].calls for i in span)]
    for last in range(_STEPS_AT_ONCE, len(steps) + 1, _STEPS_AT_ONCE):
        yield "steps", range(steps[last - _STEPS_AT_ONCE].start, steps[last - 1].stop)
    for i in range(history.anchor + 1):
        if len(messages[i].reasoning) >= _LONG_REASONING:
            yield "card", range(i, i + 1)
