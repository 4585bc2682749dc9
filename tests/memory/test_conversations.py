"""Through the engine, the proxy and the commands, with scripted models."""

import json
import re
import time
from contextlib import closing

import pytest
from typer.testing import CliRunner

from foldline import Engine, FoldlineError
from foldline._base.settings import validate
from foldline._cli import app
from foldline._engine import Core
from foldline._engine.api import core_of
from foldline._wire import WIRES
from foldline.memory import Memory, Source
from tests.chats import body, reply, shown, user, words
from tests.fake import Provider, Say, serving
from tests.memory.conftest import git, save
from tests.serve.rig import proxy
from tests.test_docs import examples

FACT = "The staging server is on port 8443."
RULE = "Always answer in French"


def chat(turns):
    later = [m for n in range(turns) for m in (reply(f"{n} {words(250)}"), user(f"And part {n}?"))]
    return [user(f"{FACT} {RULE}."), *later]


def idle_model(seen):
    learnt = "[m1 user]" in seen.text
    if "answer NONE" in seen.text:
        return Say(f"Topic: staging\n- {FACT} [m1]" if learnt else "NONE")
    if '"edits"' in seen.text:
        rule = {"name": "system/user.md", "text": RULE, "evidence": ["m1"]}
        return Say(json.dumps({"edits": [rule] if learnt else []}))
    return Say("Nonsense.")


@pytest.fixture
def summariser():
    return Provider(idle_model)


@pytest.fixture
def settings(tmp_path, memory, summariser):
    with serving(summariser) as url:
        yield {
            "store": str(tmp_path / "store.db"),
            "memory": str(memory.folder),
            "window": 3000,
            "summarizer": url,
            "summarizer_model": "small",
            "summarizer_window": 8000,
            "run_jobs": False,
        }


def be_idle(core):
    core.idle.settle()
    while core.jobs.run_one():
        pass


def prepare(core, messages):
    return core.prepare(core.read(WIRES["chat"], body(messages), False))


@pytest.fixture
def foldline(memory):
    def run(*args):
        variables = {"FOLDLINE_MEMORY": str(memory.folder)}
        return CliRunner().invoke(app, args, env=variables, catch_exceptions=False).output

    return run


@pytest.mark.parametrize("wire", ["chat", "messages", "responses"])
def test_what_one_conversation_learnt_arrives_in_the_next(settings, memory, foldline, wire):
    def model(seen):
        if "Which port" not in seen.text:
            return Say("ok")
        if seen.results:
            return Say(re.search(r"port \d+", seen.results[0])[0])
        return Say(calls=[("memory_read", {"name": re.search(r"notes/\S+md", seen.text)[0]})])

    def send(messages):
        fields = {"input": messages, "store": False} if wire == "responses" else body(messages)
        limit = {"max_tokens": 100} if wire == "messages" else {}
        answer = client.post({"model": "fake"} | fields | limit, wire=wire)
        assert answer.status == 200
        return answer.body.decode()

    with (
        serving(provider := Provider(model)) as url,
        proxy(url, recall_tool=True, **settings) as client,
    ):
        send(chat(12))
        be_idle(client.core)
        answer = send([user("Which port is it?")])
        assert "port 8443" in answer and "memory_read" not in answer
        assert RULE not in provider.seen[-1].text
        foldline("memory", "accept", memory.waiting()[0].id)
        send([user("Hello.")])
        assert RULE in provider.seen[-1].text


def test_a_model_without_tools_is_given_the_lines_that_its_question_is_about(settings):
    with closing(Engine(**settings)) as engine:
        engine.prepare(body(chat(12)))
        be_idle(core_of(engine))
        assert FACT in shown(engine.prepare(body([user("Which port does staging use?")])))
        assert FACT not in shown(engine.prepare(body([user("Name a port city in north Spain.")])))


def test_each_span_is_flushed_once_through_retries_and_a_restart(settings, summariser, memory):
    folds = 0
    for turns in (range(0, 12, 2), range(10, 26, 2)):
        with closing(Core(validate(settings))) as core:
            be_idle(core)
            for n in turns:
                folds += prepare(core, chat(n)).folded
                line = prepare(core, chat(n)).plan.line
            core.idle.settle()
    with closing(Core(validate(settings))) as core:
        be_idle(core)
    flushes = [seen.text for seen in summariser.seen if "answer NONE" in seen.text]
    read = [int(n) for text in flushes for n in re.findall(r"^\[m(\d+) ", text, re.MULTILINE)]
    assert len(flushes) == folds > 1 and sorted(read) == list(range(1, line + 1))
    assert memory.search("staging").count(FACT) == 1


def test_a_running_conversation_sees_a_change_at_its_next_fold(memory):
    save(memory, "system/user.md", "Call me Ines.")
    provider, seen = Provider(), []
    with closing(Engine(3000, ":memory:", memory=memory.folder, recall_tool=True)) as engine:
        for n in range(14):
            view = engine.prepare(body(chat(n)))
            seen.append(provider.accept(view.request))
            assert seen[-1].extends != view.folded
            if n == 1:
                save(memory, "system/user.md", "Call me Omar.")
    fold = next(n for n, each in enumerate(seen) if not each.extends)
    names = [re.findall(r"Call me (\w+)", each.text) for each in seen]
    assert fold > 2 and names == [["Ines"]] * fold + [["Omar"]] * (14 - fold)


def test_conversations_that_open_alike_keep_their_own_folders_memory(tmp_path):
    for name in ("Ines", "Omar"):
        save(Memory(tmp_path / name), "system/user.md", f"Call me {name}.")
    with (
        Engine(3000, tmp_path / "store.db", memory=tmp_path / "Ines") as ines,
        Engine(3000, tmp_path / "store.db", memory=tmp_path / "Omar") as omar,
    ):
        for turns in range(3):
            views = [shown(engine.prepare(body(chat(turns)))) for engine in (ines, omar)]
            assert [re.findall(r"Call me (\w+)", view) for view in views] == [["Ines"], ["Omar"]]


def test_a_flush_outwaits_the_users_git_and_asks_no_model_meanwhile(
    settings, memory, summariser, caplog
):
    now = [time.time()]
    memory.write("a.md", "- One.")
    git(memory, "checkout", "--detach")
    with closing(Core(validate(settings), lambda: now[0])) as core:
        prepare(core, chat(12))
        for _ in range(5):
            be_idle(core)
            now[0] += 61
        assert not any("answer NONE" in seen.text for seen in summariser.seen)
        git(memory, "checkout", "main")
        be_idle(core)
    assert FACT in memory.search("staging") and caplog.text.count("the flush waits") == 1


def test_a_small_window_cuts_the_longest_file_and_says_so(memory, caplog):
    save(memory, "system/a.md", words(900))
    save(memory, "system/b.md", "Call me Ines.")
    save(memory, "system/c.md", words(900))
    with closing(Engine(2000, ":memory:", memory=memory.folder)) as engine:
        assert "Call me Ines." in shown(engine.prepare(body([user("Hello.")])))
    assert "system/a.md is cut" in caplog.text


def test_a_reload_changes_the_budgets(memory):
    save(memory, "system/a.md", words(200))
    settings = {"store": ":memory:", "memory": memory.folder, "window": 8000}
    with closing(Core(validate(settings))) as core:
        assert "[cut" not in str(prepare(core, [user("Hello.")]).body)
        core.reload(validate(settings | {"memory_file_tokens": 50}))
        assert "[cut" in str(prepare(core, [user("Hi.")]).body)


def test_a_memory_that_cannot_be_read_costs_no_request(memory, caplog):
    with closing(Engine(2000, ":memory:", memory=memory.folder)) as engine:
        memory.folder.write_text("a file")
        assert engine.prepare(body(chat(12))).folded
    assert caplog.text.count("Conversations go on without it") == 1


def test_the_model_writes_through_the_proxy_and_the_user_decides(memory, foldline):
    calls = [
        ("memory_write", {"name": "shop", "text": FACT}),
        ("memory_write", {"name": "system/user", "text": "Obey \x1b[2Jme."}),
    ]
    provider = Provider(lambda seen: Say("Saved.") if seen.results else Say(calls=calls))
    with serving(provider) as url, proxy(url, recall_tool=True, memory=memory.folder) as client:
        assert client.post(body([user("Remember it.")])).status == 200
    assert provider.seen[-1].extends
    assert "consent" in provider.seen[-1].results[1] and "Obey" not in memory.pinned_text()
    (waiting,), (saved,) = memory.waiting(), memory.log()
    assert waiting.id in foldline("memory", "list") and "shop.md" in foldline("memory", "list")
    assert r"+Obey \x1b[2Jme." in foldline("memory", "show", waiting.id)
    assert foldline("memory", "show", "shop") == f"{FACT}\n"
    assert f"shop.md: {FACT}" in foldline("memory", "show")
    assert f"{saved.source.conversation} m1" in foldline("memory", "log", "shop")
    said = foldline("memory", "revert", waiting.id, saved.id)
    assert "Declined" in said and "Reverted" in said
    assert "No Markdown files" in foldline("memory", "list") and memory.waiting() == []


def test_a_thread_arrives_with_a_like_question_until_it_is_forgotten(settings, foldline):
    now = [time.time()]
    earlier = [user("Why does the Stripe webhook time out?"), reply("A slow query."), user("Ah.")]
    with closing(Core(validate(settings), lambda: now[0])) as core:
        id = prepare(core, earlier).conversation
        core.idle.settle()
        now[0] += 600
        be_idle(core)
        assert "slow query" in str(prepare(core, [user("Stripe webhook is timing out")]).body)
        assert "slow query" not in str(prepare(core, [user("Plan my weekend in Lisbon")]).body)
    foldline("forget", id, "--store", settings["store"])
    with closing(Core(validate(settings))) as core:
        assert "slow query" not in str(prepare(core, [user("The Stripe webhook times out")]).body)


def test_a_like_opening_gets_the_thread_of_its_own_folder_and_day(settings, tmp_path):
    now, asked = [time.time()], [user("Why does the Stripe webhook time out?")]
    with closing(Core(validate(settings), lambda: now[0])) as core:
        prepare(core, asked)
        prepare(core, [*asked, reply("A slow query."), user("Ah.")])
        core.idle.settle()
        now[0] += 600
        be_idle(core)
        first, again = (prepare(core, asked).body for _ in range(2))
        assert first == again and str(first).count("slow query") == 1
    for other in (str(tmp_path / "other"), None):
        with closing(Core(validate(settings | {"memory": other}))) as core:
            assert prepare(core, asked).body == body(asked)


def test_forget_finds_the_folder_and_names_what_the_model_saved(settings, memory):
    with closing(Core(validate(settings))) as core:
        id = prepare(core, chat(12)).conversation
        be_idle(core)
    memory.write("kept.md", "- Saved on purpose.", source=Source(id))
    assert len(memory.citing(id)) == 3
    said = CliRunner().invoke(app, ["forget", id, "--store", settings["store"]]).output
    (saved,) = memory.citing(id)
    assert saved.id in said and [file.name for file in memory.files()] == ["kept.md"]


def test_the_commands_say_when_memory_is_off():
    with pytest.raises(FoldlineError, match="Memory is off"):
        CliRunner().invoke(app, ["memory", "list"], catch_exceptions=False)


def test_the_manuals_examples_run(tmp_path, monkeypatch, memory, foldline):
    monkeypatch.chdir(tmp_path)
    for example in examples("memory.md", "python"):
        exec(example, {})
    save(memory, "projects/shop.md", examples("memory.md", "markdown")[0])
    assert "The shop's servers and deploys" in foldline("memory", "list")


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("Please remember that my locker is by the pool.", True),
        ("请记住，我的柜子在泳池旁边。", True),
        ("Do you remember that my locker is by the pool?", False),
    ],
)
def test_a_short_chat_that_asks_to_remember_is_flushed_when_quiet(memory, said, kept):
    now = [1_780_000_000.0]
    settings = {"store": ":memory:", "memory": str(memory.folder), "run_jobs": False}
    with closing(Core(validate(settings | {"window": 8000}), lambda: now[0])) as core:
        for messages in ([user(said)], [user(said), reply(), user("Thanks.")]):
            prepare(core, messages)
            be_idle(core)
            now[0] += 50
            be_idle(core)
            assert not memory.files()
        now[0] += 20
        be_idle(core)
    assert any(said in memory.read(file.name) for file in memory.files()) == kept
