"""Threads across conversations."""

from contextlib import ExitStack, closing

import pytest

from foldline._base import tokenizer
from foldline._base.settings import validate
from foldline._engine import Core
from foldline._engine.background.memory.related_work import Threads
from foldline._engine.background.work import Span
from foldline._store import erase
from foldline._wire import WIRES
from tests.chats import body, reply, user, words
from tests.engine.background.test_embeddings import server  # noqa: F401

WEBHOOK = "Why does the Stripe webhook time out on staging?"


@pytest.fixture
def rig(address, tmp_path):
    class Rig:
        def __init__(self, folder="memory", **settings):
            settings = validate({"store": address, "memory": tmp_path / folder} | settings)
            self.core = stack.enter_context(closing(Core(settings)))
            self.threads = Threads(self.core.store, settings, self.core.embeddings)
            self.time = 1_780_000_000

        def link(self, question, summary, *more):
            messages = [user(question), reply(), *more]
            request = self.core.read(WIRES["chat"], body([*messages, user("Thanks")]), False)
            history, id = request.history, self.core.prepare(request).conversation
            self.time += 3600
            span = Span(id, history.points[-2], history.messages, 0, len(messages), self.time)
            self.threads.link(span, summary)
            return span

        def best(self, question, **options):
            return self.threads.best("new", question, **options)

    with ExitStack() as stack:
        yield Rig


def test_a_question_gets_the_thread_of_its_own_work_or_nothing(rig):
    rig = rig()
    rig.link(WEBHOOK, "Goal:\n- find the cause\nDecisions:\n- none\nKey facts:\n- A slow query.")
    rig.link("Plan a weekend in Lisbon with two children", "The zoo on Saturday.")
    rig.link("登录页面的验证码为什么不显示？", "跨域设置有误。")
    rig.link("The Stripe webhook still times out, fix it", "An index was added.")
    found = rig.best("Is the stripe webhook timing out again?")
    assert found.index("A slow query") < found.index("An index") and WEBHOOK in found
    assert "zoo" not in found and "none" not in found
    assert "跨域" in rig.best("验证码又不显示了")
    for other in ("Go on", "What is a webhook?", "Plan the release of version two", "你好", ""):
        assert rig.best(other) == ""


@pytest.mark.parametrize(
    "notice",
    [
        "[Request interrupted by user for tool use]",
        "<command-name>/review-changes</command-name>\n<command-args></command-args>",
        "<environment_context>\n<shell>bash</shell> in a sandbox</environment_context>",
    ],
)
def test_what_an_agent_says_in_every_project_links_nothing(rig, notice):
    rig = rig()
    rig.link(notice, "A slow query.", user(f"<user_query>{WEBHOOK}</user_query>"), reply())
    assert rig.best(notice) == "" != rig.best(WEBHOOK)


def test_a_conversation_is_not_told_what_it_has(rig):
    rig = rig()
    span = rig.link(WEBHOOK, "A slow query.")
    assert (found := rig.best(WEBHOOK))
    assert rig.threads.best(span.conversation, WEBHOOK) == ""
    assert rig.best(WEBHOOK, points=[span.point]) == rig.best(WEBHOOK, shown=found) == ""


def test_a_block_that_grew_replaces_its_summary(rig):
    rig = rig()
    rig.link(WEBHOOK, "Not found yet.")
    span = rig.link(WEBHOOK, "A slow query.", user("Thanks"), reply("Found it."))
    rig.threads.link(span, "A slow query.")
    assert rig.best(WEBHOOK).count("Asked:") == 1 and "slow query" in rig.best(WEBHOOK)


@pytest.mark.parametrize("tokens", [100, 200, 500])
def test_a_long_thread_keeps_its_budget_and_its_latest_state(rig, tokens):
    rig = rig(thread_tokens=tokens)
    for n in range(4):
        rig.link(f"{WEBHOOK} ({n})", f"``` \ud800\0 {words(600)} state{n}")
    assert tokenizer.count(found := rig.best(WEBHOOK)) <= tokens
    assert found.endswith("state3\n````")


def test_no_key_travels_to_another_conversation(rig):
    rig, key = rig(), "sk-" + "Zq9" * 12
    pem = "-----BEGIN RSA PRIVATE KEY-----\nZq9Zq9\n-----END RSA PRIVATE KEY-----"
    rig.link(f"{WEBHOOK} Use {key}", f"Tried postgres://me:Zq9Zq9@db and\n{pem}\nA slow query.")
    found = rig.best(WEBHOOK)
    assert "A slow query." in found and "Zq9" not in found


def test_threads_stay_in_their_memory_folder(rig):
    rig().link(WEBHOOK, "A slow query.")
    assert rig("other").best(WEBHOOK) == rig(thread_tokens=0).best(WEBHOOK) == ""
    assert rig(memory=None).best(WEBHOOK) == "" != rig("other/../memory").best(WEBHOOK)


def test_forget_takes_a_conversations_part_and_leaves_the_rest(rig, on_disk):
    rig = rig()
    first = rig.link(WEBHOOK, "A slow query.")
    rig.link("The Stripe webhook still times out", "An index was added.")
    erase.forget(rig.core.store, first.conversation)
    rig.threads.link(first, "A slow query.")
    assert "An index" in rig.best(WEBHOOK) and not on_disk("A slow query.")


def test_embeddings_match_other_words_and_a_hung_endpoint_is_not_waited_for(rig, server):  # noqa: F811
    rig = rig(embeddings_url=f"http://127.0.0.1:{server.server_port}/v1", embeddings_model="e")
    # The test server puts all texts without its few words at one place.
    rig.core.embeddings._floor = 0.2
    rig.link("How long should sourdough rest?", "Overnight.")
    rig.link("Which trains go to Porto?", "The Alfa.")
    assert "Overnight" in rig.best("My loaf came out flat")
    assert "The Alfa" in rig.best("Buy a railway ticket")
    assert rig.best("Some idle chatter") == ""
    server.open.clear()
    assert "The Alfa" in rig.best("Are there trains to Porto?")
    server.open.set()
    assert rig.best("My loaf came out flat") == ""
