"""ChatGPT's data export: each conversation is a tree, in which an edit or a retry is a branch."""

from itertools import groupby, pairwise
from typing import Any

from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._cli.replay.logs.content import epoch, text_of
from foldline._cli.replay.logs.transcript import BadRecord, Transcript

# By content type: text and code, browsing, a connector's output, and custom instructions.
_TEXT_FIELDS = ("text", "result", "output_str", "user_profile", "user_instructions")


def recognises(record: Json) -> bool:
    nodes = as_dict(record.get("mapping")).values()
    return any("author" in as_dict(as_dict(node).get("message")) for node in nodes)


def read(records: list[Json], out: Transcript) -> None:
    out.omits("ChatGPT exports no system prompt, tools or files")
    out.wire, out.title = "chat", as_text(records[0].get("title"))
    runs = [(role, list(run)) for role, run in groupby(_shown_branch(records[0]), _role)]
    called = False
    for (role, run), (next_role, _) in pairwise([*runs, ("", [])]):
        time, texts = epoch(run[0].get("create_time")), list(map(_text, run))
        if role == "assistant":
            out.model = as_text(as_dict(run[-1].get("metadata")).get("model_slug")) or out.model
            reply, tool = out.reply(time), run[-1].get("recipient")
            # The export lacks the results of some tools. Their calls stay text.
            if called := tool not in ("all", None) and next_role == "tool":
                out.call(reply, "", as_text(tool).replace(".", "_"), texts.pop())
            reply.texts += texts
            for message in run:
                thoughts = as_dicts(as_dict(message.get("content")).get("thoughts"))
                reply.reasoning += [as_text(thought.get("content")) for thought in thoughts]
        elif role == "tool" and called:
            out.result("", texts, time)
            called = False
        elif role == "tool":  # Nothing called it, so this is the text of an upload.
            out.output(texts, time)
        else:
            out.message({"role": role, "content": texts}, time)


def _shown_branch(conversation: Json) -> list[Json]:
    nodes = {key: as_dict(node) for key, node in as_dict(conversation.get("mapping")).items()}
    if not nodes:
        raise BadRecord(0, '"mapping" holds no messages')
    key, branch = as_text(conversation.get("current_node")), []
    if key not in nodes:
        times = {k: epoch(as_dict(n.get("message")).get("create_time")) for k, n in nodes.items()}
        key = max(reversed(times), key=lambda each: times[each] or 0)
    # Each node is taken once, so a cycle ends.
    while node := nodes.pop(key, None):
        branch.append(as_dict(node.get("message")))
        key = as_text(node.get("parent"))
    # Empty system messages lie between the others, and would split a reply.
    return [each for each in reversed(branch) if each and (_role(each) != "system" or _text(each))]


def _role(message: Json) -> str:
    if as_text(as_dict(message.get("content")).get("content_type")).endswith("_editable_context"):
        return "system"
    return as_text(as_dict(message.get("author")).get("role"))


def _text(message: Json) -> str:
    content = as_dict(message.get("content"))
    parts = content.get("parts")
    texts = list(map(_part, parts)) if isinstance(parts, list) else []
    return text_of([*texts, *(as_text(content.get(name)) for name in _TEXT_FIELDS)])


def _part(part: Any) -> Any:
    """Text, a transcript of speech, or a pointer to an image or a sound."""
    return part | {"type": part.get("content_type")} if isinstance(part, dict) else part
