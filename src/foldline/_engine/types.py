"""What `Core` takes and returns, and the events that it emits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from foldline._base.history import Size
from foldline._base.jsonutil import Json
from foldline._base.people import Sender
from foldline._base.plan import Plan
from foldline._fold.budget import Budget
from foldline._wire.base import Usage
from foldline._wire.request import Request

# Posts with these headers and body, and returns the status and the answer. It gives up after the
# seconds, or when the last argument, which it calls as it waits, raises.
Transport = Callable[[Mapping[str, str], bytes, float, Callable[[], None]], tuple[int, bytes]]


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a request goes upstream. It holds a credential, so it is never stored or logged."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    sender: Sender = field(default_factory=Sender, repr=False)
    # A wrapped client may have its own proxy, certificates or transport, which no call may bypass.
    transport: Transport | None = field(default=None, repr=False)

    @property
    def agent(self) -> str:
        return next((v for name, v in self.headers.items() if name.lower() == "user-agent"), "")


class Compacted(NamedTuple):
    """What came of a request to fold now."""

    outcome: Literal["folded", "nothing", "failed"]
    message: str
    """One line for the user: what was folded, or why the history was kept."""


@dataclass(frozen=True, slots=True)
class Prepared:
    """A view: the body to send, and the plan that made it."""

    body: Json
    plan: Plan
    budget: Budget
    # The whole view, the fixed part included.
    size: Size
    # Empty when nothing was recorded.
    conversation: str = ""
    folded: bool = False
    # The line that reports the fold, if this call made one.
    report: str = ""
    # How long it took to prepare.
    seconds: float = 0
    # Call it once the upstream has answered and so cached the view, with whether the turn is over.
    answered: Callable[[bool], None] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class ModelCall:
    """A call of the conversation's own model."""

    request: Request
    prepared: Prepared
    time: float
    # A "recall" call is one more round of the same reply, after a hidden one.
    kind: Literal["reply", "recall"] = "reply"
    # None when the upstream reported none, or its reply is not seen, as with `Engine.prepare`.
    usage: Usage | None = None
    # The client's User-Agent.
    agent: str = ""
    # Columns of its bills that are known already, as they are in a replay.
    bills: Json = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class FailedCall:
    """A call of the conversation's own model that was refused, or broke."""

    request: Request
    # None if Foldline refused it before there was a view.
    prepared: Prepared | None
    time: float
    agent: str
    # 200 if the error came inside a reply.
    status: int
    message: str


@dataclass(frozen=True, slots=True)
class HelperCall:
    """A call that Foldline made for a conversation: notes, a summary, a flush or a reflection."""

    conversation: str
    kind: str
    model: str
    time: float
    seconds: float
    usage: Usage
    # The server reported no usage, so this is our own count.
    estimated: bool
