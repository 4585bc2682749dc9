"""SWE-agent trajectories: `history` holds the messages, before its history processors cut them."""

from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text, parsed
from foldline._cli.replay.logs.content import litellm_wire
from foldline._cli.replay.logs.transcript import Transcript, listed


def recognises(record: Json) -> bool:
    return "trajectory" in record and any("role" in m for m in as_dicts(record.get("history")))


def read(records: list[Json], out: Transcript) -> None:
    config = records[0].get("replay_config")
    agent = as_dict(as_dict(parsed(config) if isinstance(config, str) else config).get("agent"))
    out.model = as_text(as_dict(agent.get("model")).get("name"))
    out.wire = litellm_wire(out.model)
    if any("last_n" in as_text(p.get("type")) for p in as_dicts(agent.get("history_processors"))):
        out.notes.append("SWE-agent dropped old results: its real requests were smaller.")
    for message in listed(records[0], "history"):
        ids = message.get("tool_call_ids")
        if message.get("is_demo"):
            # A demonstration is part of the prompt, so its replies are not calls.
            out.output(message.get("content"), None)
        elif ids and isinstance(ids, list):
            out.result(ids[0], message.get("content"), None)
        else:
            out.message(message, None)
