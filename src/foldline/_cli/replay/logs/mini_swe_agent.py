"""mini-swe-agent trajectories: the messages as they were sent, each with an unsent `extra`.

Text actions stay text, and their output a user message, because that is what a proxy would see.
"""

from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._cli.replay.logs.content import epoch
from foldline._cli.replay.logs.plain import only_conversation
from foldline._cli.replay.logs.transcript import BadRecord, Transcript


def recognises(record: Json) -> bool:
    return as_text(record.get("trajectory_format")).startswith("mini-swe-agent")


def read(records: list[Json], out: Transcript) -> None:
    trajectory = only_conversation(records)
    config = as_dict(as_dict(trajectory.get("info")).get("config"))
    out.model = as_text(as_dict(config.get("model")).get("model_name"))
    for number, message in enumerate(trajectory["messages"], 1):
        if not isinstance(message, dict):
            raise BadRecord(0, f"message {number} is not an object")
        if message.get("role") == "exit":
            continue
        extra = as_dict(message.get("extra"))
        created = as_dict(extra.get("response")).get("created")
        time = epoch(extra.get("timestamp") or message.get("timestamp") or created)
        # Through the Responses API, a reply is logged as the whole response.
        whole = message.get("object") == "response"
        for item in as_dicts(message.get("output")) if whole else [message]:
            out.item(item, time, str(number))
        out.usage(str(number), (message if whole else as_dict(extra.get("response"))).get("usage"))
