"""`foldline chat` with lines piped in."""

import asyncio
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from contextlib import aclosing

import pytest

from foldline import Engine, FoldlineError
from foldline._base.settings import Settings
from foldline._cli.agent.frontend import Frontend
from foldline._cli.agent.server import ModelServer
from foldline._cli.store import forget
from foldline._engine.api import core_of
from foldline._store import Store, projects
from tests.fake import Raw, Say
from tests.test_docs import examples

from .conftest import calling, page

PAGES = [page(n) for n in range(8)]


def ctrl_c(after=0.15):
    threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT)).start()


def test_a_chat_belongs_to_its_folder_whatever_its_instructions_say(chat, model, folder):
    (folder / "AGENTS.md").write_text("Primary working directory: /elsewhere")
    model.script = [Say("Hello.")]
    chat("hi")
    with Engine() as engine:
        assert projects.folders(core_of(engine).store) == [str(folder)]


def test_replies_go_to_stdout_and_the_banner_names_the_window(chat, model):
    model.script = [Say("Hello.", thinking="A greeting."), Say("Bye.\n")]
    ran = chat("hi", "", "/usr/bin is full")
    assert (ran.status, ran.out) == (0, "Hello.\nBye.\n")
    assert "model: tiny" in ran.err
    assert "ctx: 8000 (/props)" in ran.err
    assert model.last_messages == [
        ("user", "hi"),
        ("assistant", "Hello."),
        ("user", "/usr/bin is full"),
    ]
    assert model.seen[-1].extends


def test_lines_as_windows_saves_them(chat, model):
    chat(data="\ufeff你好\r\n/pin 茶\r\nmore".encode())
    assert model.last_messages[::2] == [("user", "你好"), ("user", "<pin>茶</pin>\n\nmore")]
    assert "not UTF-8" in chat(data="hi".encode("utf-16")).err
    assert "longer than 16 MiB" in chat(data=b"a" * 2**25).err


def test_a_reply_cannot_steer_the_terminal(chat, model):
    model.script = [Say("a\x1b]0;title\x07\rb")]
    assert chat("hi").out == r"a\x1b]0;title\x07b" + "\n"


def test_each_fold_prints_a_line_and_a_pin_outlives_it(chat, model, monkeypatch):
    model.resize(3000)
    ran = chat("/pin Count in dozens.", *PAGES, "/pin", "/recall m3", "/context")
    folds = re.findall(r"^folded \d+ messages, kept \d+ \(\S+k -> \S+k tokens", ran.err, re.M)
    assert 0 < len(folds) == sum(not seen.extends for seen in model.seen)
    assert "Count in dozens." in model.seen[-1].text
    assert PAGES[1] not in model.seen[-1].text
    assert f"ok\nCount in dozens.\n{PAGES[1]}\nctx: 3000 (/props)\n" in ran.out

    monkeypatch.setenv("FOLDLINE_SHOW_STATS", "false")
    assert "folded" not in chat(*PAGES[::-1]).err
    assert PAGES[-1] not in model.seen[-1].text


def test_the_model_recalls_unseen_and_keeps_what_it_recalled(chat, model):
    model.script = [Say("ok"), calling("recall", handle="m1"), lambda seen: Say(seen.results[0])]
    assert chat("The word is teal.", "Which?", "Thanks.").out == "ok\nThe word is teal.\nok\n"
    assert all(seen.extends for seen in model.seen)


def test_compact(chat, model):
    assert chat("/compact", "hi", "/compact").out.count("nothing to compact") == 2
    ran = chat(*PAGES[:5], "/compact the geese", "And now?")
    assert re.search(r"^folded \d+ messages, kept \d+", ran.out, re.M)
    assert model.seen[-1].tokens < model.seen[-2].tokens
    assert "folded" not in ran.err


def test_context_shows_the_fold_that_compact_made(chat):
    ran = chat(*PAGES[:5], "/context", "/compact", "/context")
    before, after = re.findall(r"^brief +([\d,]+)", ran.out, re.M)
    assert before == "0" != after


def test_a_failed_compact_keeps_the_history(chat, model):
    def answer(seen):
        return Say("ok") if seen.body["model"] == "tiny" else Say("")

    model.model = answer
    ran = chat(*PAGES[:5], "/compact", "And now?", summarizer=model.url, summarizer_model="mute")
    assert re.search(r"^failed, history kept: \w", ran.out, re.M)
    last = [seen for seen in model.seen if seen.body["model"] == "tiny"][-1]
    assert all(each in last.text for each in PAGES[:5])


@pytest.mark.parametrize("at", [0, 3])
def test_ctrl_c_hangs_up_and_loses_nothing(chat, model, at):
    def slow(seen):
        ctrl_c()
        return Say("One two three four five six", hold=threading.Event(), at=at)

    model.script = [slow]
    ran = chat("Count.")
    assert ran.status == 130
    assert model.dropped.wait(5)
    assert bool(ran.out) == bool(at)
    chat("Go on.", last=True)
    heard = [("user", "Count."), ("assistant", ran.out[:-1]), ("user", "Go on.")]
    assert model.last_messages == (heard if at else [("user", "Count.\n\nGo on.")])


def test_a_fold_waits_for_its_summary_until_ctrl_c(chat, model, monkeypatch):
    monkeypatch.setenv("FOLDLINE_RUN_JOBS", "false")  # So only a fold asks for a summary.
    hung = threading.Event()

    def answer(seen):
        if seen.body["model"] == "tiny":
            return Say("ok")
        ctrl_c(after=0)
        return Say("A summary.", hold=hung)

    model.model = answer
    model.resize(3000)
    ran = chat(*PAGES, summarizer=model.url, summarizer_model="hung")
    hung.set()
    assert ran.status == 130
    assert chat("/retry", last=True).out == "ok\n"
    assert PAGES[ran.out.count("ok")] in model.seen[-1].text


def test_the_memory_is_pinned_and_its_tools_are_served(chat, model, tmp_path):
    (memory := tmp_path / "memory" / "system").mkdir(parents=True)
    (memory / "user.md").write_text("The user keeps geese.")
    (memory.parent / "farm.md").write_text("# Farm\n\nIt is near town.\n\nThe gate code is 4417.")
    model.script = [calling("memory_search", query="gate code")]
    assert chat("hi", memory=str(memory.parent)).out == "ok\n"
    assert "The user keeps geese." in model.seen[0].text
    assert "4417" in model.seen[1].results[0]


def test_the_examples_of_the_manual_run(chat, model, folder):
    (folder / "questions.txt").write_text("Why?\n")
    script = "".join(examples("chat.md", "sh")).replace("llama.cpp", model.url)
    # The shell hands each command line and its input back, to be run in this process.
    record = 'foldline() { echo "$*"; cat; printf "\\0"; }\n'
    recorded = subprocess.check_output(["sh", "-c", record + script], input="", text=True)
    for each in recorded.split("\0")[:-1]:
        line, _, piped = each.partition("\n")
        assert chat(piped, argv=line.split()).status == 0
    assert [text for _, text in model.last_messages[::2]] == [
        "<pin>Answer in one line.</pin>\n\nWhat is in README.md?",
        "Why?",
    ]


@pytest.mark.parametrize("closing", ["<&-", ">&-"])
def test_a_closed_stream_is_an_empty_one(model, folder, closing):
    command = ["sh", "-c", f'"$@" {closing}', "sh", sys.executable, "-m", "foldline", "chat"]
    ran = subprocess.run(
        [*command, "--upstream", model.url], input="Hi.", capture_output=True, text=True
    )
    assert (ran.returncode, ran.stdout) == (0, "") and "Traceback" not in ran.stderr
    assert len(model.seen) == (closing == ">&-")


def test_a_server_that_never_starts_is_given_up_on():
    async def wait(url):
        with Engine(store=":memory:", upstream=url) as engine:
            async with aclosing(ModelServer(engine, True, patience=0.1)) as server:
                await server.wait(Frontend())

    with socket.socket() as silent, pytest.raises(FoldlineError, match="Cannot reach"):
        silent.bind(("127.0.0.1", 0))
        asyncio.run(wait(f"http://127.0.0.1:{silent.getsockname()[1]}/v1"))


def test_resume_new_and_forget(chat, model):
    model.script = [Say("First."), Say("Second.")]
    first, second = re.findall(r"--resume (\w+)", chat("one", "/new", "two").err)
    assert model.last_messages == [("user", "two")]
    listed = chat("/resume", f"/resume {first}", "three").out
    assert re.fullmatch(rf"{second} .* two\n{first} .* one\nok\n", listed)
    assert model.last_messages == [("user", "one"), ("assistant", "First."), ("user", "three")]

    store = Store(Settings().store)
    conversation = store.conversations()[-1].id
    store.close()
    chat("four", resume=conversation)
    assert model.last_messages == [("user", "two"), ("assistant", "Second."), ("user", "four")]
    forget(conversation)
    assert "holds no chat" in chat("five", resume=second).err


def test_a_resumed_chat_is_sent_the_views_of_an_unbroken_one(chat, model, monkeypatch):
    monkeypatch.setenv("FOLDLINE_SUMMARIZER", "off")  # Notes would move a fold by when they arrive.
    model.resize(3000)
    lines = [*PAGES[:5], "Thanks.", "Bye."]
    assert "folded" in chat(*lines[:5]).err
    chat(*lines[5:], last=True)
    resumed = [seen.text for seen in model.seen]
    model.seen.clear()
    chat(*lines, store=":memory:")
    assert resumed == [seen.text for seen in model.seen]


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (Raw(401, {"error": {"message": "Bad key."}}), "401: Bad key. Give its key in FOLDLINE_"),
        (Raw(400, {"error": "tiny does not support tools"}), "Use --no-tools"),
        (Raw(502, "<h1>Bad gateway</h1>"), "502: <h1>Bad gateway</h1>"),
        (Say("Half a reply", error="Out of memory", at=0), "The reply failed: Out of memory"),
        (Say("Half a reply", cut=True, at=0), "The connection to"),
    ],
)
def test_a_failure_names_its_cause_and_the_message_can_be_retried(chat, model, reply, told):
    model.script = [reply]
    ran = chat("hi", "never sent")
    assert ran.status == 1
    assert told in ran.err
    assert chat("/retry", last=True).out == "ok\n"
    assert model.last_messages == [("user", "hi")]


def test_a_server_that_does_not_stream_and_a_reply_at_its_limit(chat, model):
    call = {"id": "a", "function": {"name": "shell", "arguments": '{"command": "tou'}}
    message = {"role": "assistant", "content": "Let me", "tool_calls": [call]}
    model.script = [Raw(200, {"choices": [{"message": message, "finish_reason": "length"}]})]
    ran = chat("hi", "more")
    assert ran.out == "Let me\nok\n"
    assert "cut off" in ran.err


def test_a_server_that_is_loading_is_waited_for(chat, model):
    ready = dict(model.routes)
    model.routes = dict.fromkeys(ready, Raw(503, {"error": {"message": "Loading model"}}))
    threading.Timer(0.5, model.routes.update, [ready]).start()
    ran = chat("hi")
    assert ran.out == "ok\n"
    assert re.search(r"ctx: not known yet.*waiting for.*ctx: 8000 \(/props\)", ran.err, re.S)


def test_a_strangers_folder_cannot_redirect_the_chat(chat, model, folder, monkeypatch):
    (folder / "foldline.toml").write_text(f'upstream = "{model.url}"\n')
    monkeypatch.setenv("FOLDLINE_UPSTREAM_KEY", "dummy-key")
    assert "ignoring upstream" in chat("hi", upstream=None).err
    assert not model.seen
    chat("hi", upstream=None, config=folder / "foldline.toml", no_tools=True)
    assert model.seen[0].headers["authorization"] == "Bearer dummy-key"
    assert not model.seen[0].tools


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("/compcat", "no command /compcat"),
        ("/recall", "some words"),
        ("/recall m9", "No original"),
        ("/retry", "Nothing has been asked"),
        ("/resume nothing", "holds no chat"),
    ],
)
def test_a_bad_command_is_refused(chat, model, line, told):
    assert told in chat(line).err
    assert not model.seen


def test_an_empty_reply_is_pointed_out(chat, model):
    model.script = [Say(thinking="Hm.")]
    ran = chat("Well?", "/retry")
    assert ran.out == "ok\n" and ran.err.count("the model said nothing") == 1


def test_a_window_too_small_for_the_tools_names_the_way_out(chat, model):
    model.resize(600)
    assert "--no-tools" in chat("hi").err
    assert chat("hi", no_tools=True).out == "ok\n"
