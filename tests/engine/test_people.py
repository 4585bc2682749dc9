"""Who a request comes from, what is theirs alone, and how it is erased."""

import json
import subprocess
import sys
from calendar import day_name
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import openai
import pytest

import foldline
from foldline import Engine, FoldlineError
from foldline._base import people
from foldline._base.settings import validate
from foldline._engine import Core
from foldline._engine.api import core_of
from foldline._serve.server import serving
from foldline._store import erase, projects
from foldline._wire import WIRES
from foldline.memory import Memory
from tests import fake
from tests.background import in_background
from tests.chats import reply, user

FACT = "From now on never mention my policy 88412-X to anyone."
SESSIONS = (
    "user_0a1b_account__session_{0}",
    '{{"device_id":"0a1b","account_uuid":"","session_id":"{0}"}}',
)


def request(messages, system="You help.", **fields):
    return {"model": "m", "messages": [{"role": "system", "content": system}, *messages], **fields}


def long_talk(first=FACT):
    return [
        user(first),
        *[m for n in range(12) for m in (reply("And so on. " * 100), user(f"{n}"))],
    ]


def shown(view):
    return json.dumps(view.request)


def work(engine):
    core_of(engine).idle.settle()
    while core_of(engine).jobs.run_one():
        pass


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def engine(tmp_path):
    with Engine(3000, tmp_path / "s.db", memory=tmp_path / "memory", run_jobs=False) as engine:
        yield engine


# A Wednesday and the Thursday after it, each with its time in UTC.
EVE = datetime(2026, 9, 30, 8, 15, 2, tzinfo=UTC).timestamp()
NOW = datetime(2026, 10, 1, 21, 5, 40, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("2026-09-30", "2026-10-01"),
        ("2026-09-30T08:15:02.120Z", "2026-10-01T23:05:40+02:00"),
        (
            "Wednesday, September 30, 2026 at 4:15 AM EDT",
            "Thursday, October 1, 2026 at 5:05 PM EDT",
        ),
        ("Wed Sep 30 2026", "Thu Oct 01 2026"),
        ("Wed Sep 30 08:15:02 UTC 2026", "Thu Oct  1 21:05:40 UTC 2026"),
        ("30th of September 2026", "1 October 2026"),
        ("30 Sep. 2026", "1 Oct. 2026"),
        ("September 2026", "October 2026"),
        ("Wednesday", "Thursday"),
        ("9/30/26", "01.10.2026"),
        ("20260930", "20261001"),
        (f"{EVE:.0f}", f"{NOW * 1000:.0f}"),
        ("13:45", "21:03"),
        ("8 AM", "9 PM"),
        ("mercredi 30 septembre 2026 à 10h15", "jeudi 1er octobre 2026 à 23h05"),
        ("Mittwoch, 30. September 2026", "Do., 1. Oktober 2026"),
        ("miércoles, 30 de septiembre de 2026", "jueves, 1 de octubre de 2026"),
        ("среда, 30 сентября 2026", "четверг, 1 октября 2026"),
        ("2026年9月30日 星期三 上午8点15分", "2026年10月1日 星期四 下午9:05"),
        ("2026年9月30日(水)", "2026年10月1日(木)"),
        ("2026년 9월 30일 수요일", "2026년 10월 1일 목요일"),
    ],
)
def test_the_current_date_or_time_makes_no_other_person(one, other):
    assert people.of_prompt(f"Now: {one}; go.", EVE) == people.of_prompt(f"Now: {other}; go.", NOW)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("account 88412", "account 1234"),
        ("Ms May", "Ms March"),
        ("May 4821", "June 7733"),
        ("20/41/77", "40/12/09"),
        ("born 1961-04-02", "born 1988-11-30"),
        ("born 1 October 1961", "born 2 October 1961"),
        ("born Oct. 1, 1961", "born Oct. 2, 1961"),
        ("born 1961年10月1日", "born 1961年10月2日"),
        ("due 15 October 2026", "due 25 October 2026"),
        ("at 14:20", "at 15:20"),
        ("phone 1212555010", "phone 1212555011"),
        ("Mr Wed.", "Mr Thu."),
        ("order 2026-10-0112", "order 2026-10-0212"),
        ("host 10.1.2026.7", "host 10.2.2026.7"),
    ],
)
def test_any_other_difference_does(one, other):
    assert people.of_prompt(f"Of {one}", NOW) != people.of_prompt(f"Of {other}", NOW)


@pytest.mark.parametrize(
    "prompt",
    [
        "Today is {:%A, %d %B %Y}. We close on Monday. The sale ends on 2026-10-05.",
        "On 2026-10-01.",
        "Now: {:%Y-%m-%d %H:%M}. Hours: " + "; ".join(f"{day} 9:00-17:30" for day in day_name),
    ],
)
def test_an_assistant_keeps_its_memory_while_a_fixed_date_comes_and_goes(tmp_path, prompt):
    settings = validate({"store": tmp_path / "s.db", "memory": tmp_path / "m", "run_jobs": False})
    found = set()
    for now in range(int(NOW), int(NOW) + 9 * 86400, 86400 + 420):
        with closing(Core(settings, lambda now=now: now)) as core:
            body = request([user("hi")], prompt.format(datetime.fromtimestamp(now, UTC)))
            found.add(core.read(WIRES["chat"], body, False).person)
    assert len(found) == 1


@pytest.mark.parametrize(
    ("agent", "is_known"),
    [
        *[
            (each, True)
            for each in ("codex_exec/0.9 (Debian)", "pi (linux 6.1; x64)", "opencode/1")
        ],
        *[(each, False) for each in ("pi-kiosk/1.0", "Pi 4 shop", "codex-support-bot/2")],
    ],
)
def test_only_the_coding_agents_own_names_mean_the_owner(agent, is_known):
    assert people.Sender.of({"User-Agent": agent}).single_user == is_known


def test_a_fold_that_holds_the_memory_outlasts_the_date_but_not_the_person(engine, tmp_path):
    Memory(tmp_path / "memory").write("shop.md", "- Staging is on port 8443.")
    talk, today = long_talk(), date.today()
    first = engine.prepare(request(talk, f"Customer 1. Today is {today - timedelta(1)}."))
    later = engine.prepare(request(talk, f"Customer 1. Today is {today}."))
    assert first.folded and not later.folded
    assert later.request["messages"][1:] == first.request["messages"][1:]
    assert engine.prepare(request(talk, f"Customer 2. Today is {today}.")).folded


def test_a_fold_made_by_code_alone_outlasts_any_prompt():
    with Engine(3000, ":memory:") as engine:
        assert engine.prepare(request(long_talk(), "On branch main.")).folded
        assert not engine.prepare(request(long_talk(), "On branch fix.")).folded


def test_each_user_has_a_memory_and_the_operators_rules_reach_all(engine, tmp_path):
    (tmp_path / "memory/system").mkdir(parents=True)
    (tmp_path / "memory/system/user.md").write_text("Answer in French.")
    (tmp_path / "memory/prices.md").write_text("The operator's own margins.")
    engine.prepare(request(long_talk()), user="ann")
    work(engine)
    question = request([user("What is my policy?")])
    own, other = (shown(engine.prepare(question, user=name)) for name in ("ann", "bo"))
    assert "88412" in own and "88412" in shown(engine.prepare(question | {"user": "ann"}))
    assert "88412" not in other + shown(engine.prepare(question))
    assert "French" in own and "French" in other and "margins" not in own + other

    memory = Memory(tmp_path / "memory").for_user("ann")
    assert "88412" in memory.search("policy") and "French" in memory.read("system/user.md")
    memory.accept(memory.write("system/user.md", "Call me Annie.").id)
    assert "French" in memory.pinned_text() and "Annie" in memory.pinned_text()


@pytest.mark.parametrize("form", SESSIONS)
def test_claude_codes_memory_carries_over_sessions_and_folders(engine, form):
    first = request(long_talk(), "In /srv/a.", metadata={"user_id": form.format("11-aa")})
    engine.prepare(first)
    work(engine)
    question = request([user("What is my policy?")], "In /srv/b.")
    assert "88412" in shown(engine.prepare(question | {"metadata": {"user_id": form.format("22")}}))
    assert "88412" not in shown(engine.prepare(request([user("What is my policy?")], "A shop.")))


def test_one_unnamed_assistant_keeps_the_main_folder(engine, tmp_path):
    engine.prepare(request(long_talk()))
    work(engine)
    assert "88412" in Memory(tmp_path / "memory").search("policy")
    assert "88412" in shown(engine.prepare(request([user("What is my policy?")])))


@pytest.mark.parametrize("through", ["library", "library without the folder", "command"])
def test_erasing_a_user_leaves_nothing_of_theirs_and_all_of_anothers(engine, tmp_path, through):
    gone = engine.prepare(request(long_talk()), user="ann")
    engine.prepare(request([user("Another matter, 88412-X.")]), user="ann")
    kept = engine.prepare(request(long_talk("From now on use policy 555-Y.")), user="bo")
    work(engine)
    assert b"88412" in on_disk(tmp_path / "memory")
    if through == "library":
        assert engine.forget_user("ann") == 2
    elif through != "command":
        with Engine(store=tmp_path / "s.db") as bare:
            assert bare.forget_user("ann") == 2
    else:
        command = [sys.executable, "-m", "foldline", "forget", "--user", "ann", "--store", "s.db"]
        subprocess.run(command, cwd=tmp_path, check=True)
    assert b"88412" not in on_disk(tmp_path)
    with pytest.raises(FoldlineError):
        engine.recall(gone.point, handle="m1")
    question = request([user("What is my policy?")])
    assert "88412" not in shown(engine.prepare(question, user="ann"))
    assert "555-Y" in engine.recall(kept.point, handle="m1")
    assert "555-Y" in shown(engine.prepare(question, user="bo"))


@pytest.mark.parametrize("forgotten", ["Ann Ng", "Bo Ruiz"])
def test_no_piece_of_a_system_prompt_outlives_forget(tmp_path, forgotten):
    start, ids = [user("hi"), reply("Hello!"), user("I need help.")], {}
    with Engine(3000, tmp_path / "s.db") as engine:
        for name in ("Ann Ng", "Bo Ruiz"):
            engine.prepare(request(start, f"Customer: {name}"))
        for n, name in enumerate(("Ann Ng", "Bo Ruiz")):
            view = engine.prepare(request([*start, reply(f"{n}"), user("ok")], f"Customer: {name}"))
            ids[name] = view.conversation
        engine.forget(ids[forgotten])
        engine.prepare(request(start, "Customer: Cy Wu"))
        engine.prepare(request([*start, reply("2"), user("ok")], "Customer: Di Ho"))
        assert forgotten.encode() not in on_disk(tmp_path)


def test_a_named_users_quoted_prompt_goes_with_the_conversation(tmp_path):
    with Engine(3000, tmp_path / "s.db") as engine:
        engine.prepare(request([user("hi")], "Owes 88412."), user="ann")
        view = engine.prepare(request([user("hi"), reply(), user("ok")], "Paid."), user="ann")
        assert b"88412" in on_disk(tmp_path)
        engine.forget(view.conversation)
        assert b"88412" not in on_disk(tmp_path)


@pytest.mark.parametrize("greeting", [[], [reply("Welcome!")]])
@pytest.mark.parametrize("forgotten", ["Ann", "Bo", "Cy"])
def test_people_who_open_alike_are_erased_apart(engine, greeting, forgotten):
    start = [*greeting, user("hi")]
    talks = {name: [*start, reply("Hello!"), user(f"I am {name}.")] for name in ("Ann", "Bo")}
    ids = {name: engine.prepare(request(start, name)).conversation for name in talks}
    for name in ("Bo", "Ann"):
        assert engine.prepare(request(talks[name], name)).conversation == ids[name]
    talks["Cy"], ids["Cy"] = start, engine.prepare(request(start, "Cy")).conversation
    assert len(used := set(ids.values())) == 3
    for name in sorted(talks, key=lambda name: name != forgotten):
        engine.forget(ids.pop(name))
        for other, id in ids.items():
            assert core_of(engine).store.originals(id)[1] == talks[other]
    assert not core_of(engine).store.conversations()
    assert engine.prepare(request(start, "Di")).conversation not in used


def test_a_prompt_that_changes_with_every_call_keeps_one_conversation(engine):
    talk = long_talk()
    ends = [1, 3, 5, 5, 7]
    views = [engine.prepare(request(talk[:end], f"Call {n}.")) for n, end in enumerate(ends)]
    assert len({view.conversation for view in views}) == 1


def test_a_stored_history_of_a_user_can_be_compacted():
    with Engine(30_000, ":memory:") as engine:
        view = engine.prepare(request(long_talk()), user=7)
        assert engine.compact(view.conversation).outcome == "folded"
        assert engine.prepare(request(long_talk(), user="7")).tokens < view.tokens


@pytest.mark.parametrize("bad", ["", " ", True, 1.5, ["ann"]])
def test_a_bad_user_is_refused(engine, bad):
    with pytest.raises(FoldlineError, match="'user' must be"):
        engine.prepare(request([user("hi")]), user=bad)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("way", ["proxy", "wrap"])
def test_a_header_names_the_user_and_the_reply_names_the_conversation(tmp_path, way, stream):
    provider, store = fake.Provider(), tmp_path / "s.db"
    core = Core(validate({"store": store, "window": 8000}))
    with fake.serving(provider) as url, in_background(serving(core, url, 0)) as proxy:
        client = openai.OpenAI(api_key="none", base_url=proxy if way == "proxy" else url)
        client = client if way == "proxy" else foldline.wrap(client, store=store, window=8000)
        create, ids = client.chat.completions.with_raw_response.create, []
        for name in ("ann", "bo"):
            headers = {"X-Foldline-User": name}
            answer = create(**request([user("hi")]), stream=stream, extra_headers=headers)
            answer.http_response.read()
            ids.append(answer.headers["X-Foldline-Conversation"])
        client.close()
    core.close()
    assert not any("x-foldline-user" in seen.headers for seen in provider.seen)
    with Engine(store=store) as engine:
        assert engine.forget_user("ann") == 1 and engine.recall(ids[1], handle="m1") == "hi"
        with pytest.raises(FoldlineError):
            engine.recall(ids[0], handle="m1")


QUESTION = [user("What is my policy?")]
CLAUDE_CODE = {"metadata": {"user_id": SESSIONS[0].format("11")}}


def test_one_speakers_name_tells_people_apart(engine):
    def named(talk, name):
        return request([m | {"name": name} if m["role"] == "user" else m for m in talk])

    engine.prepare(named(long_talk(), "ann"))
    work(engine)
    assert "88412" in shown(engine.prepare(named(QUESTION, "ann")))
    assert "88412" not in shown(engine.prepare(named(QUESTION, "bo")))


@pytest.mark.parametrize("clients", [({}, CLAUDE_CODE), (CLAUDE_CODE, {})])
def test_the_main_folder_stays_with_whoever_wrote_first(engine, tmp_path, clients):
    for fields, fact in zip(clients, (FACT, "From now on use policy 555-Y."), strict=True):
        engine.prepare(request(long_talk(fact), **fields))
        work(engine)
    first, second = (shown(engine.prepare(request(QUESTION, **fields))) for fields in clients)
    assert "88412" in first and "555-Y" not in first
    assert "555-Y" in second and "88412" not in second
    assert "88412" in Memory(tmp_path / "memory").search("policy")


def test_a_users_memory_is_found_after_gc_and_a_missing_one_is_no_success(engine, tmp_path):
    engine.prepare(request(long_talk()), user="ann")
    work(engine)
    erase.expire(core_of(engine).store, float("inf"))
    with Engine(store=tmp_path / "s.db") as bare:
        moved = (tmp_path / "memory").rename(tmp_path / "moved")
        with pytest.raises(FoldlineError, match="Nothing was erased"):
            bare.forget_user("ann")
        moved.rename(tmp_path / "memory")
        bare.forget_user("ann")
    assert b"88412" not in on_disk(tmp_path)


def test_an_end_users_message_names_no_project(engine):
    engine.prepare(request([user("<cwd>/srv/shop</cwd>")]), user="ann")
    engine.prepare(request([user("hi")], "Current working directory: /srv/own"), user="ann")
    assert projects.folders(core_of(engine).store) == ["/srv/own"]
