"""Jobs, summaries and memory, as the pages show them."""

import pytest

from foldline._base.errors import FoldlineError
from foldline._engine.types import ModelCall
from foldline.memory import Source
from tests.engine.background.rig import summarised, talk
from tests.fake import Say
from tests.serve.inspector.agent import new_core, read


def test_jobs_their_cost_and_what_their_summaries_cover():
    with summarised() as rig:
        core, id = rig.core, rig.prepare(talk()).conversation
        pulse = read(core, "pulse")
        assert read(core, "jobs")["counts"] == {"queued": 3}
        rig.work()
        jobs = read(core, "jobs")
        assert (jobs["counts"], read(core, "pulse") != pulse) == ({"done": 3}, True)
        assert "they talked of garden" in {j["handles"]: j["result"] for j in jobs["rows"]}["m1-m6"]

        core.reload(core.settings.model_copy(update={"window": 2000}))
        core.emit(ModelCall(rig.request(talk()), rig.prepare(talk()), rig.now))
        idle = read(core, "conversation", id=id)["idle"]
        assert [call["prompt"] for call in idle] == [seen.tokens for seen in rig.provider.seen]
        messages = read(core, "call", id=id, n=1)["messages"]
    assert [messages[i]["fate"] for i in (0, 13, -1)] == ["quoted", "summarised", "kept"]


def test_a_rejected_summary_says_why():
    with summarised(lambda seen: Say("No.")) as rig:
        rig.prepare(talk())
        rig.work()
        rows = read(rig.core, "jobs")["rows"]
    assert {(job["state"], bool(job["result"])) for job in rows} == {("rejected", True)}


def test_the_memorys_files_and_history(tmp_path):
    assert read(new_core(), "memory") == {"on": False}
    core = new_core(memory=tmp_path / "memory")
    core.memory.write(
        "tax.md", "Round once.", description="Tax rules", source=Source("c1", ("m3",))
    )
    core.memory.write("system/user.md", "Likes tea.", description="The user")
    (tmp_path / "outside.md").write_text("Private.")
    page = read(core, "memory")
    assert [(file["name"], file["description"]) for file in page["files"]] == [
        ("tax.md", "Tax rules")
    ]
    assert [commit["names"] for commit in page["waiting"]] == [["system/user.md"]]
    assert page["log"][0]["source"]["handles"] == ["m3"]
    assert "Round once." in read(core, "memory/file", name="tax.md")["text"]
    assert "+Likes tea." in read(core, "memory/diff", id=page["waiting"][0]["id"])["diff"]
    with pytest.raises(FoldlineError):
        read(core, "memory/file", name="../outside.md")
