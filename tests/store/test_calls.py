"""The recorder's and the inspector's SQL, on both databases."""

from contextlib import closing

from foldline._engine.types import HelperCall
from foldline._store import erase
from foldline._store.totals import by_model
from foldline._wire.base import Usage
from tests.fake import Say
from tests.serve.inspector.agent import Agent, new_core, read

ERRAND = "List every caller of round_amount, with its file and line."


def test_every_page_reads_and_forget_leaves_no_row(address, on_disk):
    with closing(
        new_core(
            store=address, single_user=True, summarizer="off", models={"fake": {"input_price": 3}}
        )
    ) as core:
        agent, helper = Agent(core), Agent(core)
        agent.talk.say("Check every part.")
        agent.work(10, lines=70)
        launch = agent.call(Say("", [("bash", {"prompt": ERRAND})]))
        helper.ask(ERRAND)
        agent.talk.answer(launch, "Two.")
        agent.system = "You keep the zebra ledger."
        agent.call(Say("Done."))
        (fork := agent.fork(3)).ask("Stop there.")
        core.emit(HelperCall(agent.id, "summary", "small", 0, 1, Usage(10), True))

        listed = read(core, "conversations")
        assert [row["relation"] for row in listed["rows"]] == [None, "fork", "subagent"]
        assert (listed["totals"]["calls"], listed["totals"]["cache_breaks"]) == (14, 1)
        assert listed["totals"]["dollars"] > 0
        assert list(by_model(core.store)) == ["fake", "small"]
        assert len(read(core, "conversation", id=agent.id)["idle"]) == 1
        assert read(core, "call", id=agent.id, n=12)["fold"]["parts"]
        stages = read(core, "life", id=agent.id, handle="m3")["stages"]
        assert (stages[0]["first"], stages[0]["fate"]) == (2, "kept")
        assert stages[1]["fold"]
        assert read(core, "call", id=fork.id, n=1)["call"]["broke"]["index"] == 3
        assert len(read(core, "search", q="ROUND_amount")["results"]) == 2
        assert read(core, "jobs")["rows"] == []
        assert read(core, "pulse")["pulse"]

        assert on_disk("zebra")
        erase.forget(core.store, agent.id)
        assert not on_disk("zebra")
        assert [row["relation"] for row in read(core, "conversations")["rows"]] == [None, None]
