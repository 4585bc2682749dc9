"""`opencode export`: one conversation, whose messages hold their parts, results included."""

import re
from itertools import takewhile

from foldline._base.jsonutil import Json, as_count, as_dict, as_dicts, as_text
from foldline._cli.replay.logs.content import epoch, image
from foldline._cli.replay.logs.transcript import Transcript, listed
from foldline._wire.base import Usage

_WIRES = {"anthropic": "messages", "openai": "responses", "azure": "responses"}
# Up to 1.0.61, `input` is the provider's own count, and only Anthropic's leaves out the cache.
_RAW_INPUT = re.compile(r"0\.[1-9].*|1\.0\.(?:[1-5]?\d|6[01])")


def recognises(record: Json) -> bool:
    return any("info" in each and "parts" in each for each in as_dicts(record.get("messages")))


def read(records: list[Json], out: Transcript) -> None:
    out.omits("opencode logs no system prompt or tools")
    session = as_dict(records[0].get("info"))
    raw_input = bool(_RAW_INPUT.fullmatch(as_text(session.get("version"))))
    # Undone messages stay in the export until the user sends another.
    undone = as_dict(session.get("revert")).get("messageID", "")
    messages = listed(records[0], "messages")
    for message in takewhile(lambda each: as_dict(each.get("info")).get("id") != undone, messages):
        info, parts = as_dict(message.get("info")), as_dicts(message.get("parts"))
        time = epoch(as_dict(info.get("time")).get("created"))
        if info.get("role") != "assistant":
            out.message({"role": info.get("role"), "content": list(map(_said, parts))}, time)
        elif info.get("summary") is True:
            out.compacted()
        elif as_dict(info.get("error")).get("name") in (None, "MessageAbortedError"):
            out.model = as_text(info.get("modelID")) or out.model
            out.wire = _WIRES.get(as_text(info.get("providerID")), "chat")
            _add_replies(out, parts, time, raw_input and out.wire != "messages")


def _said(part: Json) -> Json | str | None:
    if part.get("type") == "file" and as_text(part.get("mime")).startswith("image/"):
        return image(part.get("url"))
    unsent = part.get("ignored") or as_dict(part.get("metadata")).get("compaction_continue")
    return as_text(part.get("text")) if part.get("type") == "text" and not unsent else None


def _add_replies(out: Transcript, parts: list[Json], time: float | None, whole: bool) -> None:
    """Older releases put all the steps of a turn in one message. Each step is a call."""
    reply = None
    for part in parts:
        kind, state = part.get("type"), as_dict(part.get("state"))
        if kind in ("text", "reasoning", "tool"):
            reply = reply or out.reply(time)
        if reply and kind in ("text", "reasoning"):
            (reply.texts if kind == "text" else reply.reasoning).append(as_text(part.get("text")))
        elif reply and kind == "tool":
            out.call(reply, part.get("callID"), part.get("tool"), state.get("input"))
            time = epoch(as_dict(state.get("time")).get("end")) or time
            if state.get("status") in ("completed", "error"):
                out.result(part.get("callID"), state.get("output", state.get("error")), time)
        elif reply and kind == "step-finish":
            reply.usage, reply = _usage(as_dict(part.get("tokens")), whole), None


def _usage(tokens: Json, whole: bool) -> Usage:
    """`whole` says that `input` may count the cached tokens too."""
    counts = tokens | as_dict(tokens.get("cache"))
    prompt, read, written = (as_count(counts.get(name)) for name in ("input", "read", "write"))
    counted = whole and prompt >= read and not written
    return Usage(prompt if counted else prompt + read + written, read, written)
