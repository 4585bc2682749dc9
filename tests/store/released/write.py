"""Write this release's store as a fixture: `python -m tests.store.released.write`.

Run it at each release that has a new format. Earlier files are never written again.
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from foldline import Engine
from foldline._cli.agent import chats
from foldline._engine.exchange import Exchange
from foldline._store import database, histories, issued, outputs, projects
from foldline._store.derived import save_vectors
from foldline._wire import WIRES
from tests.chats import body
from tests.engine.background.rig import TOPICS, summarised, talk
from tests.fake import Provider, Say
from tests.promises.editing import Editor, Habits
from tests.promises.formats import FORMATS, picture

SETTINGS = {"window": 2600, "mode": "fit"}
OUTPUT = "整个输出 \ud800 end"
OPENING = "My beagle is called Biscuit."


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
        while (sent := exchange.next_request()) is not None:
            exchange.begin(200, "application/json")
            exchange.feed(json.dumps(provider.answer(json.loads(sent), wire)).encode())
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


def _edited(path):
    """The last requests of a client that trims and of one that has compacted."""
    with Engine(8000, path, recall_tool=True, summarizer="off") as engine:
        trims = Editor(engine, "chat", Habits(keeps=4), seed=1, system="Be kind.")
        compacts = Editor(engine, "messages", Habits(), seed=2, system="Be exact.")
        for client in (trims, compacts):
            for text in (OPENING, *[""] * 7):
                client.turn(text)
        compacts.compact("claude")
        compacts.turn()
    return [{"wire": each.wire, "request": each.request} for each in (trims, compacts)]


def _stored_reply(rig):
    request = {"model": "m", "input": OPENING}
    exchange = Exchange(rig.core, WIRES["responses"], request)
    reply = Provider().answer(json.loads(exchange.next_request()), "responses")
    exchange.begin(200, "application/json")
    exchange.feed(json.dumps(reply).encode())
    exchange.conclude()
    issued.add(rig.core.store, [reply["id"]], rig.now)
    return {"wire": "responses", "reply": reply["id"]}


def _remember(path, folder):
    with summarised(store=path, memory=Path(folder, "memory"), **SETTINGS) as rig:
        rig.core.prepare(rig.core.read(WIRES["chat"], body(talk(TOPICS[::-1], 2)), False))
        rig.core.idle.settle()
        rig.work()


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "store.db")
        with summarised(store=path, **SETTINGS) as rig:
            calls = [*(_converse(rig, wire) for wire in FORMATS), _stored_reply(rig)]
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
        calls += _edited(path)
        _remember(path, folder)
        with closing(sqlite3.connect(path)) as db:
            dump = [line.replace(folder, "/data") for line in db.iterdump()]
    dump.append(f"PRAGMA application_id = {database.APPLICATION_ID};")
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
