"""By llama.cpp's own counters, a forked subagent starts from its parent's cache."""

import openai

import foldline
from foldline.toolkit import Subagents, Toolkit

from . import notes
from .test_llama import PASSAGES, REPLY, Call, Llama


def test_a_fork_of_a_folded_conversation_hits_the_cache(sandbox, report, tmp_path, caplog):
    llama, calls = Llama(sandbox), []
    caplog.set_level("INFO", "foldline")
    with (
        foldline.Engine(store=":memory:", mode="fit") as engine,
        openai.OpenAI(base_url=f"{llama.address}/v1", api_key="none") as plain,
        foldline.wrap(plain, engine) as client,
    ):

        def ask(request):
            computed, folds = llama.computed(), caplog.text.count(": folded ")
            reply = client.chat.completions.create(**request)
            folded = caplog.text.count(": folded ") > folds
            calls.append(Call(reply.usage.prompt_tokens, llama.computed() - computed, folded))
            return reply

        messages = []
        request = {"model": "m", "messages": messages, "max_tokens": REPLY}
        while not calls or not calls[-1].folded:
            messages.append({"role": "user", "content": notes.page(len(calls), 10)})
            messages.append(ask(request).choices[0].message.to_dict())
        found = Subagents(Toolkit(tmp_path, engine), ask).run("Name one.", request, fork=True)

    parent, fork = calls[-2:]
    assert found.forked and found.text.startswith("It is ")
    # The cache may lose the end of the last prompt, where the template opens the reply, and the
    # passages that the parent had for its own turn.
    assert fork.prompt - fork.computed >= parent.prompt - 8 - PASSAGES > 300, calls
    report(
        f"the parent's prompt had {parent.prompt:,} tokens; "
        f"the fork's had {fork.prompt:,}, of which {fork.computed:,} were computed"
    )
