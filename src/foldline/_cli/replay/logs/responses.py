"""Items of OpenAI's Responses API, which both Codex and mini-swe-agent log."""

from foldline._base.jsonutil import Json, as_text
from foldline._cli.replay.logs.content import text_of
from foldline._cli.replay.logs.transcript import Transcript


def is_result(item: Json) -> bool:
    return as_text(item.get("type")).endswith("_output")


def add_item(out: Transcript, item: Json, time: float | None, key: str) -> None:
    """Add one item. The model's items go into the reply known by `key`."""
    kind = as_text(item.get("type"))
    if is_result(item):
        out.result(item.get("call_id"), item.get("output", item.get("tools")), time)
    elif kind == "reasoning":
        out.reply(time, key).reasoning.append(text_of(item.get("content") or item.get("summary")))
    elif kind.endswith("_call") and item.get("call_id"):
        name = item.get("name") or kind.removesuffix("_call")
        arguments = item.get("arguments") or item.get("input") or item.get("action")
        out.call(out.reply(time, key), item["call_id"], name, arguments)
    elif kind.endswith("_call"):
        # The provider ran it, as with a web search, so no result follows.
        out.reply(time, key).texts.append(text_of(item))
    elif "role" in item:
        out.message(item, time, key)
