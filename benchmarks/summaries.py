"""How many of a real summariser's answers pass the checks: `summaries URL FILE...`.

Each file is a gzipped Chat Completions request. The start of its history is summarised.
"""

import gzip
import json
import sys
from collections import Counter
from pathlib import Path

from foldline._base.settings import validate
from foldline._engine import Core
from foldline._wire import WIRES
from foldline._wire.request import read_request

MESSAGES, JOBS_A_FILE = 40, 2


def main(url: str, *files: str) -> None:
    ended: Counter[tuple[str, str, str]] = Counter()
    for file in files:
        messages = json.loads(gzip.decompress(Path(file).read_bytes()))["messages"][:MESSAGES]
        settings = {"store": ":memory:", "window": 4096, "run_jobs": False}
        core = Core(validate(settings | {"summarizer": url, "summarizer_timeout": 600}))
        core.prepare(read_request(WIRES["chat"], {"messages": messages}, False))
        core.idle.settle()
        for _ in range(JOBS_A_FILE):
            core.jobs.run_one()
        with core.store.db.reading() as db:
            query = "SELECT kind, state, result FROM jobs WHERE tries > 0"
            for kind, state, result in db.execute(query).fetchall():
                ended[kind, state, json.loads(result).get("error", "").partition(" (")[0]] += 1
        core.close()
        print(dict(ended), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
