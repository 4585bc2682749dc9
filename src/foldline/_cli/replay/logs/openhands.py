"""OpenHands before version 1: actions and observations, which quote the model's whole response."""

from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text, dumps
from foldline._cli.replay.logs.content import epoch, image, litellm_wire
from foldline._cli.replay.logs.transcript import BadRecord, Transcript, listed

# These change the agent's state. The model neither wrote nor read them.
_UNSENT = ("null", "change_agent_state", "agent_state_changed", "condensation_request")


def recognises(record: Json) -> bool:
    # A benchmark's output holds one conversation a line.
    return any(
        event.get("source") in ("user", "agent") and {"args", "extras"} & event.keys()
        for event in [record, *as_dicts(record.get("history"))]
        if "action" in event or "observation" in event
    )


def read(records: list[Json], out: Transcript) -> None:
    events = listed(records[0], "history", bare=records)
    require_whole(events)
    if all(event.get("action") != "system" for event in events):
        out.omits("OpenHands logged no system prompt or tools")
    seen: set[str] = set()
    for event in events:
        kind, time = event.get("action") or event.get("observation"), epoch(event.get("timestamp"))
        args, call = as_dict(event.get("args")), as_dict(event.get("tool_call_metadata"))
        response = as_dict(call.get("model_response"))
        if "observation" in event and call:
            shell = as_dict(as_dict(event.get("extras")).get("metadata"))
            texts = (shell.get("prefix"), event.get("content"), shell.get("suffix"))
            out.result(call.get("tool_call_id"), "".join(map(as_text, texts)), time)
        elif choices := as_dicts(response.get("choices")):
            # Each of a response's parallel calls is an action that quotes all of it.
            if (key := dumps([response.get("id"), choices]).decode()) not in seen:
                seen.add(key)
                message = as_dict(choices[0].get("message"))
                if kind == "finish":  # No result follows, and it is sent back as text.
                    message = {"content": [message.get("content"), args.get("final_thought")]}
                billed = {name: response.get(name) for name in ("model", "usage")}
                out.message(message | billed | {"role": "assistant"}, time)
        elif kind == "system":
            out.system(args.get("content"), time)
            out.tools = as_dicts(args.get("tools"))
        elif kind == "recall":
            extras = as_dict(event.get("extras"))
            skills = [each.get("content") for each in as_dicts(extras.get("microagent_knowledge"))]
            out.output([extras.get("repo_instructions"), *skills], time)
        elif kind == "condensation":
            out.compacted()
        elif "observation" in event and kind not in _UNSENT:
            out.output(event.get("content"), time)
        elif kind and kind not in _UNSENT:
            role = "assistant" if event.get("source") == "agent" else "user"
            out.message({"role": role, "content": _content(event, args)}, time)
    out.wire = litellm_wire(out.model)


def require_whole(events: list[Json]) -> None:
    if len(events) == 1:
        raise BadRecord(0, "this is one event of OpenHands; give the folder that holds them all")


def _content(event: Json, args: Json) -> list[object]:
    """A message, or an action from before OpenHands used tool calls."""
    urls = args.get("image_urls")
    texts = [args.get(name) for name in ("thought", "command", "code", "path", "content")]
    return [*texts, *map(image, urls if isinstance(urls, list) else [])]
