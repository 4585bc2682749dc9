"""Claude Code: a tree of lines, with one line for each block of a reply."""

from collections.abc import Iterable, Iterator

from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._cli.replay.logs.content import blocks, epoch, text_of
from foldline._cli.replay.logs.transcript import BadRecord, Transcript
from foldline._cli.replay.logs.tree import live_branch

_SPEAKERS = ("user", "assistant")
_OPENS, _CLOSES = "<system-reminder>\n", "\n</system-reminder>"
_TYPED = "The user sent a new message while you were working:\n"
# Our own field on a line: the role in which its reminder was sent.
_SENT_AS = "sent_as"


def recognises(record: Json) -> bool:
    return record.get("type") in _SPEAKERS and "message" in record


def read(records: list[Json], out: Transcript) -> None:
    for index, record in enumerate(records):
        if recognises(record) and not isinstance(record["message"], dict):
            raise BadRecord(index, '"message" is not an object')
    lines = _own_lines(records)
    out.wire = "messages"
    # Newer releases log the prompt, and whether the model takes system messages in mid-history.
    attachments = [as_dict(line.get("attachment")) for line in lines]
    prompt = [{}, *(each for each in attachments if each.get("type") == "prompt_snapshot")][-1]
    out.system([prompt.get("cliPrefix"), *blocks(prompt.get("systemPrompt"))], None)
    out.tools = as_dicts([tool.get("schema") for tool in as_dicts(prompt.get("tools"))])
    if not out.tools:
        out.omits("Claude Code logged no system prompt or tools")
    for line in _with_reminders(_live(lines), bool(prompt.get("systemTurns"))):
        if line.get("subtype") == "compact_boundary":
            out.compacted()
        elif recognises(line) and not _is_synthetic(line):
            role, time = line.get(_SENT_AS, line["type"]), epoch(line.get("timestamp"))
            out.message(line["message"] | {"role": role}, time, _reply_id(line))


def _with_reminders(lines: Iterable[Json], system_turns: bool) -> list[Json]:
    """Each attachment that the model read, as a message or at the end of the result before it."""
    sent: list[Json] = []
    last: Json = {}
    for line in lines:
        if recognises(line):
            last = [{}, *blocks(line["message"].get("content"))][-1]
        if not (content := _reminder(line)):
            sent.append(line)
            continue
        role, text = "user", text_of(content)
        if system_turns and line.get("renderedRole") == "system" and len(content) == 1:
            content = blocks(text.removeprefix(_OPENS).removesuffix(_CLOSES))
            role = "user" if line["attachment"].get("type") == "queued_command" else "system"
        elif len(content) == 1 and "tool_use_id" in last and isinstance(last.get("content"), str):
            last["content"] = f"{last['content'].rstrip()}\n\n{text}"
            continue
        sent.append(line | {"type": "user", _SENT_AS: role, "message": {"content": content}})
    return sent


def _reminder(line: Json) -> list[Json]:
    """Older releases log no reminder's text, but that of a message which came during a turn."""
    if not (attachment := as_dict(line.get("attachment"))):
        return []
    if rendered := as_dicts(line.get("rendered")):
        return [block for each in rendered for block in blocks(each.get("content"))]
    prompt = blocks(attachment.get("prompt")) if attachment.get("type") == "queued_command" else []
    if not prompt:
        return []
    lead = "" if attachment.get("commandMode") == "task-notification" else _TYPED
    text = text_of([block for block in prompt if block["type"] == "text"])
    return blocks(f"{_OPENS}{lead}{text}{_CLOSES}") + [b for b in prompt if b["type"] != "text"]


def _own_lines(records: list[Json]) -> list[Json]:
    """The lines of the main conversation, or of the subagent when the file holds nothing else."""
    main = [r for r in records if not (r.get("isSidechain") or r.get("parent_tool_use_id"))]
    # A resumed conversation may repeat earlier lines.
    unique: dict[str | int, Json] = {}
    for index, record in enumerate(main if any(map(recognises, main)) else records):
        if "uuid" in record or recognises(record):
            unique.setdefault(as_text(record.get("uuid")) or index, record)
    return list(unique.values())


def _live(lines: list[Json]) -> Iterator[Json]:
    """The live branch, and the parts of its rounds that parallel calls put on side branches."""
    # Bookkeeping after the last message may hang off any branch, so it cannot be the leaf.
    leaf = max((index for index, line in enumerate(lines) if recognises(line)), default=-1)
    calls = set().union(*(_ids(line, "id") for line in lines))
    branch = live_branch((line.get("uuid"), _parent(line, calls)) for line in lines[: leaf + 1])
    replies = {_reply_id(lines[index]) for index in branch} - {""}
    live_calls: set[str] = set()
    siblings: set[str] = set()
    for index, line in enumerate(lines):
        # A skill's text, say, hangs off the result that loaded it.
        injected = line.get("isMeta") or line.get("type") == "attachment"
        if index not in branch:
            if not (
                _reply_id(line) in replies
                or _ids(line, "tool_use_id") & live_calls
                or (injected and as_text(line.get("parentUuid")) in siblings)
            ):
                continue
            siblings |= {as_text(line.get("uuid"))} - {""}
        live_calls |= _ids(line, "id")
        yield line


def _parent(line: Json, calls: set[str]) -> object:
    """The parent's id, as `live_branch` takes it: "" is the line before."""
    if line.get("subtype") == "compact_boundary":
        return line.get("logicalParentUuid") or ""
    # A call's progress may be logged long after it, and the next message then hangs off that.
    if line.get("type") == "progress" and as_text(line.get("parentToolUseID")) in calls:
        return ""
    return line.get("parentUuid", "")


def _is_synthetic(line: Json) -> bool:
    flagged = line.get("isCompactSummary") or line.get("isApiErrorMessage")
    return bool(flagged) or line["message"].get("model") == "<synthetic>"


def _reply_id(line: Json) -> str:
    return as_text(as_dict(line.get("message")).get("id"))


def _ids(line: Json, key: str) -> set[str]:
    blocks = as_dicts(as_dict(line.get("message")).get("content"))
    return {as_text(block.get(key)) for block in blocks} - {""}
