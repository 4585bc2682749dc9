"""OpenHands since version 1: a tree of events, with their usage in `base_state.json`."""

from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._cli.replay.logs.content import blocks, epoch, litellm_wire
from foldline._cli.replay.logs.openhands import require_whole
from foldline._cli.replay.logs.transcript import Transcript, listed
from foldline._cli.replay.logs.tree import live_branch

_KINDS = ("SystemPromptEvent", "MessageEvent", "ActionEvent", "ObservationEvent")


def recognises(record: Json) -> bool:
    return any(event.get("kind") in _KINDS for event in [record, *as_dicts(record.get("history"))])


def read(records: list[Json], out: Transcript) -> None:
    events = [event for event in listed(records[0], "history", bare=records) if "kind" in event]
    require_whole(events)
    out.omits("OpenHands logs no tool schemas")
    state = records[-1]
    llm = as_dict(as_dict(state.get("agent")).get("llm"))
    out.model = as_text(llm.get("model") or state.get("llm_model"))
    out.wire = litellm_wire(out.model)
    # A state update may hang off any branch, so it cannot be the leaf.
    events = [event for event in events if event["kind"] != "ConversationStateUpdateEvent"]
    parents = (
        None if e.get("parent_id") == "__root__" else e.get("parent_id") or "" for e in events
    )
    for index in sorted(live_branch(zip((e.get("id") for e in events), parents, strict=True))):
        _add(out, events[index])
    metrics = as_dict(state.get("stats")).get("usage_to_metrics")
    for each in as_dict(metrics or {"": state.get("metrics")}).values():
        for usage in as_dicts(as_dict(each).get("token_usages")):
            out.usage(as_text(usage.get("response_id")), usage)


def _add(out: Transcript, event: Json) -> None:
    kind, time = event["kind"], epoch(event.get("timestamp"))
    key, added = as_text(event.get("llm_response_id")), blocks(event.get("extended_content"))
    if kind == "SystemPromptEvent":
        out.system([event.get("system_prompt"), event.get("dynamic_context")], time)
    elif kind == "MessageEvent":
        message = as_dict(event.get("llm_message"))
        out.message(message | {"content": blocks(message.get("content")) + added}, time, key)
    elif kind == "ActionEvent":
        thought = {"role": "assistant", "content": event.get("thought")}
        out.message(thought | {"reasoning": event.get("reasoning_content")}, time, key)
        arguments = as_dict(event.get("tool_call")).get("arguments")
        out.call(out.reply(time, key), event.get("tool_call_id"), event.get("tool_name"), arguments)
    elif kind == "Condensation":
        out.compacted()
    elif "tool_call_id" in event:
        seen = as_dict(event.get("observation"))
        content = seen.get("content") or seen.get("output")
        content = content or event.get("error") or event.get("rejection_reason")
        out.result(event["tool_call_id"], blocks(content) + added, time)
