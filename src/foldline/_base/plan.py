"""What was decided about a history. Decisions are recorded, so that a view repeats exactly."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from foldline._base.history import History, Size, total
from foldline._base.jsonutil import Json

# In `Edit.texts`, a message's own text. Its results are 0, 1, 2 and so on.
OWN_TEXT = -1


@dataclass(frozen=True, slots=True)
class Hidden:
    """A reply as the model really made it, with the `recall` rounds that the client never saw."""

    items: list[Json]
    # The results of `recall` calls that were made beside the client's own calls.
    answers: list[Json]
    recalled: str
    signed: bool
    size: Size


@dataclass(frozen=True, slots=True)
class Edit:
    """How one message is sent, when not as it came."""

    size: Size
    texts: Mapping[int, str] = field(default_factory=dict)
    # How many of its attachments are left out, counting from the first.
    detached: int = 0
    # Text that follows its content.
    note: str = ""
    # Its signed thinking is left out.
    unsigned: bool = False
    # Set on the last item of a reply. It replaces the whole reply.
    hidden: Hidden | None = None
    # The data URIs that are sent in place of some of its attachments, by their position.
    images: Mapping[int, str] = field(default_factory=dict)
    # Its row in the store, once it has one. A changed copy must not keep it.
    id: int | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Fold:
    """The rounds before `line` are replaced by the brief."""

    line: int
    # The brief in parts. The first `stable` of them are likely to outlast the next fold.
    brief: tuple[str, ...]
    stable: int
    # Messages before the line that are still sent: the live request, and carried items.
    request: tuple[int, ...]
    carried: tuple[int, ...]
    size: Size
    # The last message that it depends on. Only a history that holds that point may reuse it.
    reach: int
    why: str
    # Folded messages that the model never saw, whose attachments go in the opening message.
    attached: tuple[int, ...] = ()
    # The tokens of the brief's pins, and the handles of those that it could not hold whole.
    pinned: int = 0
    cut_pins: tuple[str, ...] = ()
    # The start and stop of each span whose summary the brief holds.
    summarised: tuple[tuple[int, int], ...] = ()
    # The brief may hold more than the history says: a summary, the memory or a hidden round.
    personal: bool = True
    # The brief leaves out a cut that may be the user's deletion.
    omits: bool = False
    id: int | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Plan:
    """The fold and the edits that turn a history into a view."""

    fold: Fold | None = None
    edits: Mapping[int, Edit] = field(default_factory=dict)

    @property
    def line(self) -> int:
        return self.fold.line if self.fold else 0

    @property
    def image_bytes(self) -> int:
        """Roughly the bytes of the images stored in the plan: smaller copies and recalled ones."""
        holders = (edit for edit in self.edits.values() if edit.images or edit.hidden)
        return sum(edit.size.bytes for edit in holders if edit.size.images)

    def shown(self, history: History) -> list[int]:
        """The indexes of the messages that the view holds."""
        kept = (*self.fold.carried, *self.fold.request) if self.fold else ()
        return [*kept, *range(self.line, len(history))]

    def size(self, history: History) -> Size:
        line, sizes = self.line, list(history.sizes[self.line :])
        for i, edit in self.edits.items():
            if line <= i < len(history):
                sizes[i - line] = edit.size
        if not self.fold:
            return total(sizes)
        sizes.append(size_of(history, self.edits, (*self.fold.carried, *self.fold.request)))
        # The brief shares a message with the request, or with a user message that opens the tail.
        opens_with_user = line < len(history) and history.messages[line].role == "user"
        shared = len(self.fold.request) or int(opens_with_user)
        return total([*sizes, self.fold.size, Size(messages=-shared)])

    def folds(self, before: "Plan", seen: int) -> bool:
        """Whether it changes the view of the first `seen` messages, by a new fold or new cuts."""
        if self.fold is not before.fold:
            return True
        sent = (i for i in self.edits.keys() | before.edits.keys() if i < seen)
        return any(_cuts(self.edits.get(i)) != _cuts(before.edits.get(i)) for i in sent)


def _cuts(edit: Edit | None) -> tuple[object, ...]:
    return (edit.texts, edit.detached, edit.hidden, edit.images) if edit else ({}, 0, None, {})


def size_as_sent(history: History, edits: Mapping[int, Edit], index: int) -> Size:
    return edits[index].size if index in edits else history.sizes[index]


def size_of(history: History, edits: Mapping[int, Edit], indexes: Iterable[int]) -> Size:
    return total(size_as_sent(history, edits, i) for i in indexes)
