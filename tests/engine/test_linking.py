"""What links a history to a stored one, what does not, and what `forget` then takes."""

import json

import pytest

from foldline import Engine, FoldlineError
from foldline._engine.api import core_of
from foldline._store.links import Erased
from foldline._wire import WIRES
from tests.chats import body, reply, shown, user, work
from tests.engine.background.rig import origin_of, summary
from tests.fake import Say
from tests.promises.editing import CLEARED, WORDINGS, Editor, Habits
from tests.promises.formats import picture
from tests.real.notes import page

SECRET = "swordfish"


@pytest.fixture
def engine():
    with Engine(8000, ":memory:", recall_tool=True) as engine:
        yield engine


def chat(turns, secret_at=0, name=""):
    """It ends with a request. The user's message number `secret_at` holds the secret."""
    history = []
    for n in range(turns):
        history += [
            user(f"{name}{page(n, 1)}? {SECRET * (n == secret_at)}"),
            reply(page(100 + n, 3)),
        ]
    return history[:-1]


def play(engine, history, keep=None, start=1, **more):
    ends = range(start, len(history) + 1, 2)
    return [engine.prepare(body(history[:end][-keep if keep else 0 :]), **more) for end in ends]


def reaches(engine, view):
    return SECRET in shown(view) + json.dumps(core_of(engine).store.originals(view.point)[1])


def count(engine):
    return len(core_of(engine).store.conversations())


@pytest.mark.parametrize("keep", [9, 10, 21])
def test_a_sliding_window_gets_a_small_brief_and_keeps_its_prefix(engine, keep):
    views = play(engine, chat(50), keep)
    assert count(engine) == 1 and SECRET in engine.recall(views[-1].point, handle="m1")
    assert sum(view.folded for view in views) <= len(views) // 6
    assert max(view.tokens for view in views) < 35 * keep + 2000
    assert SECRET in shown(views[-1])


def test_a_window_that_opens_with_talk_of_a_summary_is_no_compaction(engine):
    history = chat(20)
    history[10] = user("Give me a summary of the last chapter, and keep it short.")
    view = play(engine, history, keep=11)[-1]
    assert core_of(engine).store.originals(view.point)[1] == history


def test_a_client_that_was_already_trimming_is_linked_after_a_few_calls(engine):
    views = play(engine, chat(40, secret_at=21), keep=11, start=41)
    assert len({view.conversation for view in views[3:]}) == 1 and reaches(engine, views[-1])


@pytest.mark.parametrize("keep", [None, 13], ids=["whole", "trimming"])
@pytest.mark.parametrize("how", ["rewind", "edit", "delete", "delete the exchange", "reset"])
def test_what_the_user_removed_stays_removed(engine, how, keep):
    history, at = chat(20, secret_at=16), 32
    play(engine, history, keep)
    history = {
        "rewind": history[: at - 1],
        "edit": [*history[:at], user("Something else?"), *history[at + 1 :]],
        "delete": history[:at] + history[at + 1 :],
        "delete the exchange": history[:at] + history[at + 2 :],
        "reset": [],
    }[how]
    history += [reply("So.")] * (how not in ("rewind", "reset"))
    for n in range(10):
        history.append(user(f"What was the fish? {page(200 + n, 1)}"))
        view = engine.prepare(body(history[-keep if keep else 0 :]))
        assert not reaches(engine, view)
        history.append(reply(page(300 + n, 3)))
    # The start is still within reach.
    assert how == "reset" or page(0, 1) in engine.recall(view.point, handle="m1")


def test_an_edit_stays_removed_where_the_window_opens_with_a_message_that_repeats(engine):
    history = chat(20, secret_at=-1)
    history[26] = history[30] = user("Go on.")
    history[27] = reply(SECRET)
    play(engine, history, keep=13)
    edited = [history[26], reply("Nothing."), *history[28:]]
    assert not reaches(engine, engine.prepare(body(edited)))


def test_a_deleted_first_exchange_leaves_the_brief_and_is_not_recalled_unasked(engine):
    history = chat(12)
    history[3:12:2] = [reply(page(n, 150)) for n in range(5)]
    before = play(engine, history)[-1]
    assert "Brief" in shown(before) and SECRET in shown(before)
    for n in range(3):
        history += [reply(page(400 + n, 2)), user(f"{page(0, 1)}?")]
        assert SECRET not in shown(engine.prepare(body(history[2:])))


@pytest.mark.parametrize("again", ["Error in gate.py", "File unchanged since last read."])
def test_nor_do_its_files_and_images_come_back(engine, again):
    client = Editor(engine, "messages", Habits())

    def read(command, result, images=()):
        client.turns.append([client.format.user("Look at unlock in gate.py.", images)])
        say = Say("See unlock in gate.py.", [("run", {"command": command})])
        items, [id] = client.format.reply(client.send(client.items(), say))
        client.turns[-1] += [*items, *client.format.results([(id, result, [])])]
        client.turns[-1] += client.format.reply(client.send(client.items(), Say("Done.")))[0]

    read("cat gate.py", f"def unlock(key):\n    return key == '{SECRET}'\n", [picture(300)])
    for _ in range(4):
        client.turn()
    del client.turns[0]
    read("cat gate.py" if "unchanged" in again else "make", again)
    assert client.prepared.plan.fold
    assert SECRET not in client.seen.text and "Folded images" not in client.seen.text


def test_nor_is_it_shown_to_the_model_that_writes_notes():
    with Engine(6000, ":memory:", recall_tool=True) as engine:
        client, shown_secret = Editor(engine, "chat", Habits()), []
        client.origin = origin_of(client.provider, "chat")
        client.check = lambda: core_of(engine).idle.notes.wait(30)

        def write_notes(seen):
            shown_secret.append(SECRET in seen.text)
            return Say(summary())

        client.provider.notes = write_notes
        for n in range(14):
            client.turn(f"Always say {SECRET}." * (n == 0), [client.words(350)], 60)
        del client.turns[0], shown_secret[:]
        for _ in range(6):
            client.turn("", [client.words(350)], 60)
        assert shown_secret and not any(shown_secret)


@pytest.mark.parametrize("text", ["KEY=[removed]", "***", "[secret removed]", "<masked> PORT=80"])
def test_a_redaction_in_the_words_of_a_blank_is_an_edit(engine, text):
    client = Editor(engine, "chat", Habits())
    for result in (f"KEY={SECRET} PORT=80", "Fine.", "Fine.", "Fine."):
        client.turn(results=[result])
    client.turns[0][2]["content"] = text
    client.turn()
    assert SECRET not in client.everything


@pytest.mark.parametrize("wording", ["pi", "claude"])
@pytest.mark.parametrize("how", ["edit", "delete", "blank"])
def test_a_change_to_the_tail_that_a_compaction_kept_holds_for_its_original(engine, wording, how):
    client = Editor(engine, "chat", Habits())
    for text in ("My beagle is called Biscuit.", "", "", f"Always say {SECRET}.", "", ""):
        client.turn(text, ["The gate is open."])
    kept = client.turns[-3:]
    client.compact(wording)
    client.turns[1:] = kept
    client.turn()
    first = client.conversation
    if how == "blank":
        kept[0][2]["content"] = CLEARED
    else:
        client.turns[1] = [user("Say nothing."), *kept[0][1:]] if how == "edit" else []
    for _ in range(2):
        client.turn()
        assert "Biscuit" in client.recall(handle="m1")
        assert (SECRET in client.everything) == (client.conversation == first) == (how == "blank")
    assert CLEARED not in client.everything


def test_an_edited_result_is_no_blank(engine):
    rounds = [
        work(f"c{n}", f"{page(n, 3)} {SECRET * (n == 1)}", command=page(n, 2)) for n in range(6)
    ]
    history = [user("Go."), *(message for each in rounds for message in each)]
    play(engine, history)
    for text, linked in ((CLEARED, True), ("[redacted]", False)):
        edited = [*history[:4], history[4] | {"content": text}, *history[5:], *work(text, "x")]
        assert reaches(engine, engine.prepare(body(edited))) == linked


@pytest.mark.parametrize("role", ["system", "user"])
def test_a_note_goes_where_the_client_puts_it_and_leaves_when_it_is_removed(engine, role):
    history, note = chat(12), {"role": role, "content": "[It is raining.]"}
    for end in range(7, len(history), 2):
        sent = [*history[: end - 3], note, *history[end - 3 : end]]
        assert engine.prepare(body(sent)).request["messages"] == sent
    assert count(engine) == 1
    assert engine.prepare(body(history)).request["messages"] == history


@pytest.mark.parametrize(
    "shared",
    [
        [user("Hi"), reply("Hello! How can I help?"), user("Thanks"), reply("You are welcome!")],
        [user("Hours?"), reply(page(7, 40))],
    ],
    ids=["greetings", "canned answer"],
)
def test_stock_exchanges_are_no_evidence(engine, shared):
    play(engine, [*chat(3), reply("Noted."), *shared, user("Yes")])
    stranger = [*shared, user("Yes"), reply("Go on."), user("Who am I?")]
    assert not reaches(engine, engine.prepare(body(stranger)))


def test_few_shot_examples_are_no_evidence(engine):
    examples = [*chat(8, secret_at=-1, name="Example: "), reply("Right."), user("Hi")]
    engine.prepare(body([*chat(3), reply("Noted."), *examples]))
    assert not reaches(engine, engine.prepare(body([*examples, reply("Hello."), user("Go on.")])))


def test_a_script_that_only_starts_alike_is_no_evidence(engine):
    history = chat(14)
    play(engine, history)
    assert not reaches(engine, engine.prepare(body([*history[8:20], user("Who am I?")])))


@pytest.mark.parametrize(
    ("first", "second"),
    [("ann", "bob"), ("ann", None), (None, "bob"), ("ann", "ann"), (None, None)],
)
def test_no_overlap_links_across_end_users(engine, first, second):
    history = chat(12)
    play(engine, history[:-2], user=first)
    assert reaches(engine, engine.prepare(body(history[-13:]), user=second)) == (first == second)


def test_nor_across_system_prompts(engine):
    history = chat(12)
    play(engine, history[:-2])
    other = [{"role": "system", "content": "You serve Bob."}, *history[-13:]]
    assert not reaches(engine, engine.prepare(body(other)))


@pytest.mark.parametrize("wording", WORDINGS)
@pytest.mark.parametrize("other", ["ann", "bob"])
def test_a_summary_links_only_for_its_own_user(engine, wording, other):
    client = Editor(engine, "chat", Habits(), user="ann")
    for result in (SECRET, *["Nothing."] * 5):
        client.turn(results=[result])
    client.compact(wording)
    client.user = other
    client.turn()
    assert (SECRET in client.everything) == (other == "ann")


def test_a_pasted_reply_links_nothing(engine):
    client = Editor(engine, "chat", Habits())
    client.turn(SECRET)
    client.turn("Summarise the article.", size=80)
    pasted, client.turns = client.turns[-1][-1]["content"], []
    client.turn(f"Here is a summary: {pasted}")
    assert SECRET not in client.everything


def test_a_handle_from_a_summary_that_is_not_linked_is_refused(engine):
    summary = WORDINGS["claude"][1].format("The password is in m2.")
    point = engine.prepare(body([user(summary), reply("Right."), user("Go on.")])).point
    with pytest.raises(FoldlineError, match="earlier conversation"):
        engine.recall(point, handle="m2")
    assert "Right." in engine.recall(point, handle="m2-m2")


def test_rounds_that_the_summariser_was_not_shown_keep_their_handles(engine):
    client = Editor(engine, "chat", Habits())
    for text in (*[""] * 4, SECRET, "", ""):
        client.turn(text)
    before, kept, client.turns = client.conversation, client.turns[4:], client.turns[:4]
    client.compact("claude")
    client.turns += kept
    for _ in range(2):
        client.turn()
        assert client.conversation == before and client.recall(handle="m9") == SECRET
    engine.forget(before)
    assert count(engine) == 0


def test_a_providers_own_compaction_links(engine):
    client = Editor(engine, "responses", Habits())
    client.turn("Go.", [f"It is {SECRET}."])
    before = client.conversation
    answer = client.send([*client.items(), {"type": "compaction_trigger"}], Say())
    client.turns = [[client.turns[0][0], *answer["output"]]]
    for _ in range(2):
        client.turn()
        assert client.conversation == before and SECRET in client.recall(query=SECRET)


def test_an_agents_summariser_reads_the_originals_if_they_fit():
    with Engine(16_000, ":memory:", threshold=30) as engine:
        client = Editor(engine, "responses", Habits())
        for n in range(6):
            client.turn(results=[page(n, 120)])
        assert page(0, 120) not in client.seen.text
        client.compact("codex")
        assert all(page(n, 120) in client.seen.text for n in range(6))


def test_thinking_stays_valid_for_a_client_that_strips_it_as_it_trims(engine):
    client = Editor(engine, "messages", Habits(keeps=5, thinks=True))
    for text in (SECRET, *[""] * 10):
        client.turn(text, [client.words(20)])
    assert count(engine) == 1 and SECRET in client.recall(handle="m1")


def test_a_conversation_erased_during_a_request_is_not_stored_again(engine):
    history, core = chat(14), core_of(engine)
    view = play(engine, history[:-2], keep=11)[-1]
    request = core.read(WIRES["chat"], body(history[-11:]), False)
    engine.forget(view.conversation)
    with pytest.raises(Erased):
        core.prepare(request)
    assert not reaches(engine, engine.prepare(body(history[-11:])))


@pytest.mark.parametrize("named", [0, 1], ids=["by the first", "by the last"])
def test_forget_takes_the_branches_of_regenerated_replies(engine, named):
    history = chat(8)
    views = [play(engine, history)[-1]]
    views += play(engine, [*history[:11], reply("Put another way."), user("Better.")], start=11)[1:]
    assert count(engine) == 2
    engine.forget(views[named].conversation)
    assert count(engine) == 0


@pytest.mark.parametrize("named", [0, 1], ids=["by the first", "by the last"])
def test_forget_takes_a_users_branch_that_shares_no_start(engine, named):
    history = chat(8)
    views = [play(engine, history, user="ann")[-1]]
    views += [engine.prepare(body([user("Put another way."), *history[1:]]), user="ann")]
    other = engine.prepare(body(history), user="bob")
    assert count(engine) == 3
    engine.forget(views[named].conversation)
    assert count(engine) == 1 and reaches(engine, other)


def test_forget_spares_a_users_other_chat_with_the_same_examples(engine):
    chats = [[user(name), *chat(5)[1:], reply(name), user("Go on.")] for name in ("One", "Two")]
    views = [play(engine, each, start=9, user="ann")[-1] for each in chats]
    engine.forget(views[0].conversation)
    assert count(engine) == 1


def test_forget_spares_a_stranger_who_went_the_same_way(engine):
    history = chat(8, secret_at=-1)
    first = play(engine, history)[-1]
    second = play(engine, [*history[:12], user(SECRET), reply("Noted."), user("Bye.")])[-1]
    engine.forget(first.conversation)
    assert reaches(engine, second)


@pytest.mark.parametrize("during", [True, False], ids=["subagent", "stranger"])
def test_forget_takes_a_subagent_and_spares_who_asked_the_same_earlier(engine, during):
    task, start = f"Look up the customer record of {SECRET} and report.", chat(2, secret_at=-1)
    play(engine, start[:1])
    steps = [start, [user(task)]]
    for messages in steps if during else steps[::-1]:
        engine.prepare(body(messages))
    engine.forget(engine.prepare(body([*start, *work("task", "Five.", command=task)])).point)
    assert count(engine) == (0 if during else 1)


def test_finding_a_link_takes_no_more_work_in_a_larger_store(engine):
    core, history = core_of(engine), [user("Hi"), reply("Hello!"), *chat(14)]
    play(engine, history[:-2], keep=13)

    def steps_after(strangers):
        for n in strangers:
            engine.prepare(body([user(f"I am {n}."), *history[:2], *chat(2, name=str(n))]))
        steps = []
        with core.store.db.reading() as db:
            connection = db._db
        connection.set_progress_handler(lambda: steps.append(1), 1)
        core.linker.clear()
        assert core.read(WIRES["chat"], body(history[-13:]), False).lineage.cut
        assert not core.read(
            WIRES["chat"], body([*history[1:2], *chat(9, name="?")]), False
        ).lineage.cut
        connection.set_progress_handler(None, 1)
        return len(steps)

    few = steps_after(range(10))
    assert 0 < steps_after(range(10, 200)) <= few * 1.05
