"""mini-swe-agent trajectories: the messages as they were sent, each with an unsent `extra`.

Text actions stay text, and their output a user message, because that is what a proxy would see.
"""

from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._cli.replay.logs.content import epoch
from foldline._cli.replay.logs.transcript import Transcript, listed


def recognises(record: Json) -> bool:
    return as_text(record.get("trajectory_format")).startswith("mini-swe-agent")


def read(records: list[Json], out: Transcript) -> None:
    config = as_dict(as_dict(records[0].get("info")).get("config"))
    out.model = as_text(as_dict(config.get("model")).get("model_name"))
    for number, message in enumerate(listed(records[0], "messages"), 1):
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
