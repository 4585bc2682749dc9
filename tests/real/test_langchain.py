"""A real LangChain agent, with the real OpenAI model class, against the strict fake."""

import asyncio
from contextlib import closing

import pytest

import foldline
from foldline._store import Store
from tests.fake import Provider, Raw, Say, serving

WINDOW = 3000
SECRET = "The vault opens with 7391-kestrel."


def fetch(page: int) -> str:
    """Fetch a page."""
    filler = "".join(f"Page {page} says thing {n}. " for n in range(3000 if page == 5 else 40))
    return filler + (SECRET if page == 0 else "") + filler[:200]


def reader(pages):
    """A model that fetches pages, and then recalls the first."""
    steps = iter(range(pages + 2))

    def model(seen):
        if (step := next(steps)) < pages:
            return Say(calls=[("fetch", {"page": step})])
        if step == pages:
            return Say(calls=[("recall", {"handle": "m3", "offset": 250}), ("recall", {})])
        return Say("|".join(seen.results))

    return model


def agent_at(url, model=(), **settings):
    # LangChain takes seconds to import, which only these tests should pay.
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    from foldline.integrations.langchain import FoldlineMiddleware

    model = ChatOpenAI(model="m", base_url=url, api_key="none", max_retries=0, **dict(model))
    middleware = FoldlineMiddleware(**{"store": ":memory:"} | settings)
    return create_agent(model, [fetch], system_prompt="Be brief.", middleware=[middleware])


ASK = {"messages": [{"role": "user", "content": "Read every page."}]}


@pytest.mark.parametrize("awaited", [False, True])
def test_an_agent_runs_past_its_window_and_recalls_what_was_folded(caplog, awaited):
    provider = Provider(reader(24), window=WINDOW)
    with serving(provider) as url, caplog.at_level("INFO", "foldline"):
        agent = agent_at(url, window=WINDOW)
        state = asyncio.run(agent.ainvoke(ASK)) if awaited else agent.invoke(ASK)
    recalled, refusal = state["messages"][-1].text.split("|")
    assert recalled == fetch(0)[250:] and refusal.startswith("Give a handle")
    assert not provider.rejected and fetch(0) not in provider.seen[-2].text
    assert all("Be brief." in seen.text and "every page" in seen.text for seen in provider.seen)
    folds = caplog.text.count(": folded ")
    assert sum(not seen.extends for seen in provider.seen) == folds >= 2
    results = [message.text for message in state["messages"] if message.name == "fetch"]
    assert results == [fetch(page) for page in range(24)]


@pytest.mark.parametrize("profile", [None, {"max_input_tokens": WINDOW}])
def test_the_window_comes_from_the_models_profile_or_from_a_refusal(profile):
    provider = Provider(reader(7), window=WINDOW)
    with serving(provider) as url:
        state = agent_at(url, {"profile": profile}).invoke(ASK)
    assert SECRET in state["messages"][-1].text
    assert len(provider.rejected) == (0 if profile else 1)


def test_an_overflow_in_unknown_words_gets_a_smaller_view():
    provider = Provider(reader(7), window=23_000, overflow="unknown")
    with serving(provider) as url:
        state = agent_at(url, {"profile": None}).invoke(ASK)
    assert SECRET in state["messages"][-1].text
    assert len(provider.rejected) == 1


def test_an_output_limit_that_would_overflow_is_lowered():
    provider = Provider(reader(7), window=WINDOW)
    with serving(provider) as url:
        agent_at(url, {"max_tokens": 2500}, window=WINDOW).invoke(ASK)
    assert not provider.rejected


def test_a_block_that_chat_completions_lacks_reaches_the_model_as_it_is():
    from langchain.agents import create_agent
    from langchain_core.language_models.fake_chat_models import FakeListChatModel

    from foldline.integrations.langchain import FoldlineMiddleware

    sent = []

    class Model(FakeListChatModel):
        def _call(self, messages, *args, **kwargs):
            sent.append(messages[-1].content)
            return "Seen."

    blocks = [
        {"type": "text", "text": "Compare these."},
        {"type": "file", "url": "https://example.com/a.pdf", "mime_type": "application/pdf"},
        {"type": "image", "file_id": "file-1"},
        {"type": "document", "document": {"source": {"bytes": b"%PDF"}}},
    ]
    middleware = FoldlineMiddleware(store=":memory:", window=WINDOW, recall_tool=False)
    agent = create_agent(Model(responses=[]), middleware=[middleware])
    agent.invoke({"messages": [{"role": "user", "content": blocks}]})
    assert sent == [blocks]


def test_it_folds_on_the_responses_api_too():
    provider = Provider(reader(12), window=WINDOW)
    with serving(provider) as url:
        state = agent_at(url, {"use_responses_api": True}, window=WINDOW).invoke(ASK)
    assert SECRET in state["messages"][-1].text and not provider.rejected
    assert {seen.wire for seen in provider.seen} == {"responses"}


def test_other_errors_pass_unchanged_and_are_recorded(tmp_path):
    store = str(tmp_path / "store.db")
    provider = Provider(lambda seen: Raw(401, {"error": {"message": "Bad key."}}))
    with serving(provider) as url, pytest.raises(Exception, match="Bad key") as raised:
        agent_at(url, window=WINDOW, store=store).invoke(ASK)
    assert len(provider.seen) == 1 and not isinstance(raised.value, foldline.FoldlineError)
    with closing(Store(store)) as opened:
        assert opened.rows("SELECT error FROM calls") == [('{"status":401,"message":"Bad key."}',)]


def test_thinking_is_sent_only_after_the_prefix_that_it_was_signed_over():
    from langchain.agents.middleware import ModelRequest, ModelResponse
    from langchain_core.messages import AIMessage, HumanMessage
    from langchain_openai import ChatOpenAI

    from foldline.integrations.langchain import FoldlineMiddleware

    middleware = FoldlineMiddleware(store=":memory:", window=WINDOW)
    model, history, prefixes, kept = ChatOpenAI(model="m", api_key="none"), [], {}, []

    def answer(request):
        sent = [each.content for each in request.messages]
        signed = [i for i, each in enumerate(sent) if "signature" in str(each)]
        assert all(prefixes[sent[i][0]["signature"]] == sent[:i] for i in signed)
        kept.append(len(signed))
        prefixes[signature := f"seal{len(prefixes):040}"] = sent
        thinking = {"type": "thinking", "thinking": "Let me see.", "signature": signature}
        return ModelResponse([AIMessage([thinking, {"type": "text", "text": "So on. " * 120}])])

    for n in range(16):
        history.append(HumanMessage(f"And part {n}?"))
        request = ModelRequest(model=model, messages=list(history))
        history += middleware.wrap_model_call(request, answer).result
    assert kept[:3] == [0, 1, 2] and 1 in kept[kept.index(0, 1) :]
