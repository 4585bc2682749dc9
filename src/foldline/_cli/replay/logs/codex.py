"""Codex rollouts: Responses items, among events that mostly repeat them for the screen."""

from foldline._base.jsonutil import Json, as_count, as_dict, as_text
from foldline._cli.replay.logs.content import epoch, text_of
from foldline._cli.replay.logs.transcript import BadRecord, Transcript, is_result

# Codex writes these in the user's role, but they start no turn.
_CONTEXT = (
    "# AGENTS.md instructions",
    "<environment_context>",
    "<skill>",
    "<subagent_notification>",
    "<turn_aborted>",
    "<user_instructions>",
    "<user_shell_command>",
)


def recognises(record: Json) -> bool:
    # The first releases logged bare items, between lines that have a `record_type`.
    wrapped = record.get("type") in ("session_meta", "response_item") and "payload" in record
    return wrapped or record.get("record_type") == "state"


def read(records: list[Json], out: Transcript) -> None:
    out.wire = "responses"
    out.omits("Codex logs no tools")
    meta = next((record for record in records if record.get("type") == "session_meta"), {})
    instructions = as_dict(_payload(meta).get("base_instructions")).get("text")
    out.system(instructions, epoch(meta.get("timestamp")))

    # Items do not name their reply. A token count follows each reply, and is the surer sign
    # of its end: some releases log each parallel call directly before its own result.
    counted = any(_is_count(_payload(record)) for record in records)
    reply = 0
    for record in _live(records):
        item = _payload(record)
        if record.get("type") == "turn_context":
            out.model = as_text(item.get("model")) or out.model
        elif record.get("type") == "compacted":
            out.compacted()
        elif _is_count(item):
            out.usage(str(reply), as_dict(item["info"]).get("last_token_usage"))
        elif record.get("type") == "response_item" or "payload" not in record:
            out.item(item, epoch(record.get("timestamp")), str(reply))
        if item.get("role") == "user" or (_is_count(item) if counted else is_result(item)):
            reply += 1


def _live(records: list[Json]) -> list[Json]:
    """Without the turns that the user rolled back, or the replies that are compaction summaries."""
    live: list[Json] = []
    turns: list[int] = []
    last_reply, last_text = 0, ""
    for index, record in enumerate(records):
        if record.get("type") == "response_item" and not isinstance(record.get("payload"), dict):
            raise BadRecord(index, '"payload" is not an object')
        item = _payload(record)
        text = text_of(item.get("content")) if "role" in item else ""
        if item.get("type") == "thread_rolled_back":
            for _ in range(min(as_count(item.get("num_turns")), len(turns))):
                del live[turns.pop() :]
            last_text = ""
        elif record.get("type") == "compacted":
            if last_text and as_text(item.get("message")).endswith(last_text):
                live[last_reply] = {}
        elif item.get("role") == "assistant":
            last_reply, last_text = len(live), text
        elif item.get("role") == "user" and not text.lstrip().startswith(_CONTEXT):
            turns.append(len(live))
            last_text = ""
        live.append(record)
    return live


def _payload(record: Json) -> Json:
    return as_dict(record.get("payload", record))


def _is_count(item: Json) -> bool:
    return item.get("type") == "token_count" and bool(item.get("info"))
