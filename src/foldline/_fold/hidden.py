"""Put hidden `recall` rounds back in their place when the client returns their reply."""

from collections.abc import Collection, Iterable, Mapping

from foldline._base import jsonutil
from foldline._base.history import Call, History, Message, rounds
from foldline._base.plan import Hidden, Plan
from foldline._fold.edits import revise


def reply_key(reply: Iterable[Message], ours: Collection[str] = ()) -> str:
    """A hash that survives a client's resending: the text without spaces, and its calls."""
    words, calls = "", []
    for message in reply:
        words += "".join(message.text.split())
        calls += [_call_key(call) for call in message.calls if call.name not in ours]
    return jsonutil.content_hash([words, calls])


def _call_key(call: Call) -> tuple[object, ...]:
    # A client may fill in or rewrite arguments. Anthropic's ids are unique, so they are enough.
    if call.id.startswith("toolu_"):
        return call.id, call.name
    return (
        call.id,
        call.name,
        jsonutil.parsed(call.arguments or "{}") or call.arguments.strip("{} "),
    )


def points_to_ask(history: History, plan: Plan, seen: int) -> list[str]:
    """The points of the requests whose replies are new in this history."""
    return [history.points[reply[0] - 1] for reply in _new_replies(history, plan, seen)]


def restore(
    history: History,
    plan: Plan,
    seen: int,
    found: Mapping[tuple[str, str], Hidden],
    owners: Collection[str],
) -> Plan:
    """`found` is keyed by a point, and by a reply's key followed by whose rounds they are."""
    if not found:
        return plan
    edits = dict(plan.edits)
    for reply in _new_replies(history, plan, seen):
        point, key = history.points[reply[0] - 1], reply_key(history.messages[i] for i in reply)
        if own := [found[point, key + owner] for owner in owners if (point, key + owner) in found]:
            edits[reply[-1]] = revise(history, reply[-1], None, hidden=own[0])
    return Plan(plan.fold, edits)


def _new_replies(history: History, plan: Plan, seen: int) -> list[list[int]]:
    spans = rounds(history.messages, max(seen, plan.line, 1))
    replies = ([i for i in span if history.messages[i].role == "assistant"] for span in spans)
    return [reply for reply in replies if reply]
