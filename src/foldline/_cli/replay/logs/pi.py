"""pi: one line a message; a plain sequence in version 1, and a tree since."""

from statistics import mode

from foldline._base.jsonutil import Json, as_dict, as_text
from foldline._cli.replay.logs.content import blocks, epoch
from foldline._cli.replay.logs.transcript import BadRecord, Transcript
from foldline._cli.replay.logs.tree import live_branch

# By the last word of a reply's `api`, such as "anthropic-messages" or "openai-codex-responses".
_WIRES = ("messages", "responses")


def recognises(record: Json) -> bool:
    return record.get("type") == "message" and isinstance(record.get("message"), dict)


def read(records: list[Json], out: Transcript) -> None:
    if all(as_dict(record.get("message")).get("role") != "system" for record in records):
        out.omits("pi logged no system prompt or tools")
    apis = (as_text(as_dict(record.get("message")).get("api")) for record in records)
    api = mode([api.rpartition("-")[2] for api in apis if api] or [""])
    out.wire = api if api in _WIRES else "chat"
    branch = live_branch((record.get("id"), record.get("parentId", "")) for record in records)
    for index in sorted(branch):
        record = records[index]
        kind, time = record.get("type"), epoch(record.get("timestamp"))
        if recognises(record):
            _add(out, record["message"], time)
        elif kind == "message":
            raise BadRecord(index, '"message" is not an object')
        elif kind == "custom_message":
            out.user(record.get("content"), time)
        elif kind == "branch_summary":
            # Keep this summary: the model saw nothing else of the abandoned branch.
            out.output(record.get("summary"), time)
        elif kind == "compaction":
            out.compacted()
        elif "message" in record:
            # Whether pi sent it is not known. Other unknown records are bookkeeping.
            out.count("Records of an unknown type that hold a message, left out")


def _add(out: Transcript, message: Json, time: float | None) -> None:
    role = message.get("role")
    if role == "toolResult":
        out.result(message.get("toolCallId"), message.get("content"), time)
    elif role in ("custom", "hookMessage"):
        out.user(message.get("content"), time)
    elif role == "bashExecution":
        # The user's own `!command`. With `!!` it is not sent.
        if not message.get("excludeFromContext"):
            out.output([f"$ {as_text(message.get('command'))}", message.get("output")], time)
    else:
        out.message(message | {"content": list(map(_signed, blocks(message.get("content"))))}, time)


def _signed(block: Json) -> Json:
    """Claude's thinking as it is sent. Other providers' signatures hold JSON or a field's name."""
    signature = as_text(block.get("thinkingSignature"))
    if not signature or signature.startswith(("{", "reasoning")):
        return block
    return {"type": "thinking", "thinking": block.get("thinking"), "signature": signature}
