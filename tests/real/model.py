"""A scripted model for the strict fake, and the checks that every run must pass."""

from collections.abc import Callable, Generator
from itertools import pairwise, takewhile

from foldline._base.markup import FOR_THIS_TURN
from tests.fake import Provider, Say, Seen

from . import notes

# A script yields each reply, and is sent the request that follows it.
Script = Generator[Say, Seen, None]


class Model:
    def __init__(self, script: Script, window: int) -> None:
        self.provider = Provider(self._answer, window)
        self.count_folds: Callable[[], int] = lambda: 0
        self._script = script
        self._failure: Exception | None = None
        self._folds: list[int] = []

    def _answer(self, seen: Seen) -> Say:
        # The proxy logs a fold before it sends the view, so this dates each fold to its request.
        self._folds.append(self.count_folds())
        try:
            return self._script.send(seen if seen.number else None)
        except Exception as error:
            # Raising it here would be a 500, which clients retry for minutes.
            self._failure = self._failure or error
            return Say("The script has failed.")

    def check_valid(self) -> None:
        assert not self.provider.rejected
        if self._failure:
            raise AssertionError("the script failed, or was asked past its end") from self._failure

    def check_stable(self) -> None:
        folded = [n for n in range(1, len(self._folds)) if self._folds[n] > self._folds[n - 1]]
        changed = [b.number for a, b in pairwise(self.provider.seen) if not _keeps_prefix(a, b)]
        assert changed == folded, "the prefix must change at folds, and only there"

    def figures(self, history: int) -> str:
        seen = self.provider.seen
        cached = sum(each.cached for each in seen) / sum(each.tokens for each in seen)
        return (
            f"{len(seen)} calls, {self._folds[-1]} folds, "
            f"{len(self.provider.noted)} calls for notes, "
            f"{history:,} tokens of results in a "
            f"window of {self.provider.window:,}, {cached:.0%} cached"
        )


def _keeps_prefix(before: Seen, after: Seen) -> bool:
    """In a chat without tools, the passages at the end of a request may leave at the next."""
    parts = before.prompt.parts
    kept = list(takewhile(lambda part: not part.text.startswith(FOR_THIS_TURN), parts))
    if before.tools or any(part.text for part in parts[len(kept) + 1 :]):
        return after.extends
    return after.prompt.parts[: len(kept)] == kept


def recalling(seen: Seen, subject: str, text: str, **how: str) -> Generator[Say, Seen, str]:
    """Get a hidden fact back. It is taken from the result of `recall`, and from nowhere else."""
    assert notes.secret(subject) not in seen.text, f"the words of the {subject} are still in view"
    seen = yield Say(text, [("recall", how)], thinking="That was folded.")
    return notes.find(subject, seen.results[0])
