"""SillyTavern chats: a header line, then one line a message. `mes` is the swipe that was chosen."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._cli.replay.logs.content import epoch
from foldline._cli.replay.logs.transcript import Transcript

# As in "June 19, 2023 2:20pm" and "2024-6-5 @14h 56m 50s 682ms", without spaces or milliseconds.
_OLDER_DATES = ("%B%d,%Y%I:%M%p", "%Y-%m-%d@%Hh%Mm%Ss")


def recognises(record: Json) -> bool:
    return "mes" in record and "is_user" in record


def read(records: list[Json], out: Transcript) -> None:
    out.omits("SillyTavern logs no character card, lorebook or prompt")
    lines = [record for record in records if "mes" in record]
    characters = {as_text(e.get("name")) for e in lines if not e.get("is_user") and _is_speech(e)}
    for line in lines:
        extra, time = as_dict(line.get("extra")), _time(line.get("send_date"))
        text, calls = as_text(line["mes"]), as_dicts(extra.get("tool_invocations"))
        if model := as_text(extra.get("model")):
            out.model, out.wire = model, "messages" if extra.get("api") == "claude" else "chat"
        if calls:
            reply = out.reply(time)
            for call in calls:
                out.call(reply, call.get("id"), call.get("name"), call.get("parameters"))
                out.result(call.get("id"), call.get("result"), time)
        elif extra.get("type") == "narrator":
            out.system(text, time)
        elif _is_speech(line):
            if line.get("is_system"):
                out.count("Messages that were hidden later, kept")
            if line.get("is_user"):
                out.user(text, time)
            else:
                speaker = f"{as_text(line.get('name'))}: " if len(characters) > 1 else ""
                out.reply(time).texts.append(speaker + text)


def _is_speech(line: Json) -> bool:
    """`is_system` marks a hidden message too; only the program's own notices have a type."""
    extra = as_dict(line.get("extra"))
    return not (extra.get("type") or extra.get("isSmallSys") or extra.get("tool_invocations"))


def _time(value: Any) -> float | None:
    for form in _OLDER_DATES:
        with suppress(ValueError):
            moment = datetime.strptime(re.sub(r"\s|\d{1,3}ms$", "", as_text(value)), form)
            return moment.replace(tzinfo=UTC).timestamp()
    return epoch(value)
