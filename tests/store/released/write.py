"""Write this release's store as a fixture: `python -m tests.store.released.write`.

Run it at each release that has a new format. Earlier files are never written again.
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from foldline._cli.agent import chats
from foldline._engine.exchange import Exchange
from foldline._store import database, histories, outputs, projects
from foldline._store.derived import save_vectors
from foldline._wire import WIRES
from tests.engine.background.rig import TOPICS, summarised
from tests.fake import Provider, Say
from tests.promises.formats import FORMATS, picture

SETTINGS = {"window": 2600, "mode": "fit"}
OUTPUT = "整个输出 \ud800 end"


def _model(seen):
    if seen.number == 13:
        return Say(calls=[("recall", {"handle": "m3"})])
    if seen.number % 3 == 2:
        return Say(f"{TOPICS[seen.number // 6 % 4]} " * 20)
    return Say(calls=[("run", {"command": f"cat notes{seen.number}.txt"})])


def _converse(rig, wire):
    """A conversation with folds, a cut, an image and a hidden round. Gives its last call."""
    format, provider = FORMATS[wire], Provider(_model)
    items = [format.user(f"Look at this, on {wire}. 请看。", [picture(56, 56)])]
    while True:
        request = format.body("Be brief.", items) | {"model": "m"}
        exchange = Exchange(rig.core, WIRES[wire], request)
        first = len(provider.seen)
        while (body := exchange.next_request()) is not None:
            exchange.begin(200, "application/json")
            exchange.feed(json.dumps(provider.answer(json.loads(body), wire)).encode())
            answer = json.loads(exchange.conclude() or "{}")
        rig.core.idle.settle()
        rig.now += 1
        rig.work()
        if first >= 15:
            return {"wire": wire, "request": request, "view": provider.seen[first].body}
        said, calls = format.reply(answer)
        text = f"line {first} of the notes\n" * (150 if first in (0, 12) else 25)
        new_topic = format.user(f"New topic: {TOPICS[first // 6 % 4]}")
        items += [
            *said,
            *(format.results([(id, text, ()) for id in calls]) if calls else [new_topic]),
        ]


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "store.db")
        with summarised(store=path, memory=Path(folder, "memory"), **SETTINGS) as rig:
            calls = [_converse(rig, wire) for wire in FORMATS]
            store, messages = rig.core.store, calls[0]["request"]["messages"][1:]
            history = rig.request(messages).history
            outputs.save(store, OUTPUT, history.points[-1], rig.now)
            chats.save(store, chats.AgentChat(Path("project"), messages, "kept"), rig.now)
            save_vectors(store, {history.keys[0]: b"\0\0\x80?"}, "embedder")
            store.save_scale("other", 1.25)
            with store.db.writing() as db:
                conversation, _ = histories.resolve(db, history.points[-1])
                projects.record(db, "/project", conversation, history, 0)
                db.execute(
                    "INSERT INTO captions VALUES (?, 0, 'A black square.')", history.keys[:1]
                )
        with closing(sqlite3.connect(path)) as db:
            dump = [*db.iterdump(), f"PRAGMA application_id = {database.APPLICATION_ID};"]
    version = len(database.MIGRATIONS)
    dump.append(f"PRAGMA user_version = {version};\n")
    for suffix, text in (("sql", "\n".join(dump)), ("json", json.dumps(calls) + "\n")):
        with (
            Path(__file__)
            .with_name(f"format-{version}.{suffix}")
            .open("x", encoding="utf-8") as file
        ):
            file.write(text)


if __name__ == "__main__":
    main()
