"""The official client drives `foldline acp`, started as the manual tells an editor to."""

import asyncio
import json
import os
import subprocess
import sys
import threading

import acp
import pytest
from acp import schema

from tests.fake import Raw, Say
from tests.test_docs import examples

from .conftest import calling, page


def block(text):
    return schema.TextContentBlock(text=text)


class Editor:
    def __init__(self):
        self.updates, self.asked, self.choices = [], [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call.title)
        kind = self.choices.pop(0)
        outcome = schema.DeniedOutcome(outcome="cancelled")
        for option in (each for each in options if each.kind == kind):
            outcome = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
        return schema.RequestPermissionResponse(outcome=outcome)

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))

    async def until(self, kind):
        while not self.of(kind):
            await asyncio.sleep(0.01)

    async def ask(self, *blocks):
        self.updates.clear()
        prompt = [block(each) if isinstance(each, str) else each for each in blocks]
        return await self.agent.prompt(session_id=self.session, prompt=prompt)


async def opens(editor, model, folder):
    hello = await editor.agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
    assert hello.agent_capabilities.load_session
    with pytest.raises(acp.RequestError, match="absolute path"):
        await editor.agent.new_session(cwd="work")
    editor.session = (await editor.agent.new_session(cwd=str(folder))).session_id
    await editor.until("available_commands_update")
    assert "compact" in [each.name for each in editor.updates[0].available_commands]
    # A chat is not stored before its first request, and a failed load must leave it open.
    with pytest.raises(acp.RequestError, match="holds no chat"):
        await editor.agent.load_session(cwd=str(folder), session_id=editor.session)


async def streams_and_counts(editor, model, folder):
    model.script = [Say("Hello there.", thinking="A greeting.")]
    contents = schema.TextResourceContents(uri="file:///a%20b.txt", text="teal")
    file = schema.EmbeddedResourceContentBlock(resource=contents)
    done = await editor.ask("Read", file)
    assert done.stop_reason == "end_turn"
    assert editor.text().endswith("ctx: 8000 (/props)\n```\nHello there.")
    assert editor.text("agent_thought_chunk") == "A greeting."
    assert model.last_messages == [("user", "Read\n/a b.txt\n```data\nteal\n```\n")]
    (usage,) = editor.of("usage_update")
    # What is used is the prompt and the short reply.
    assert 0 < usage.used - model.seen[-1].tokens < 20 and usage.size == 8000


async def asks_first(editor, model, folder):
    editor.choices = ["reject_once", "allow_once", "cancelled", "allow_always"]
    model.script = [calling("shell", command=f"touch {name}") for name in "abc"]
    assert (await editor.ask("Go.")).stop_reason == "cancelled"
    statuses = [update.status for update in editor.of("tool_call_update")]
    assert statuses == ["failed", "in_progress", "completed", "failed"]
    model.script = [calling("shell", command=f"touch {name}") for name in "de"]
    await editor.ask("Again.")
    assert editor.asked == [f"touch {name}" for name in "abcd"]
    assert sorted(path.name for path in folder.iterdir()) == ["b", "d", "e"]


async def is_cancelled(editor, model, folder):
    model.script = [Say("One two three four five six", hold=threading.Event(), at=2)]
    editor.updates.clear()
    turn = asyncio.create_task(editor.ask("Count."))
    await editor.until("agent_message_chunk")
    with pytest.raises(acp.RequestError, match="still at work"):
        await editor.agent.prompt(session_id=editor.session, prompt=[block("Hurry.")])
    await editor.agent.cancel(session_id=editor.session)
    assert (await turn).stop_reason == "cancelled"
    assert model.dropped.wait(5)
    heard = editor.text()
    await editor.ask("Go on.")
    assert model.last_messages[-2] == ("assistant", heard)


async def reports_a_failure(editor, model, folder):
    model.script = [Raw(500, {"error": {"message": "Out of memory"}})]
    with pytest.raises(acp.RequestError, match="500: Out of memory"):
        await editor.ask("Try.")


async def compacts(editor, model, folder):
    for number in range(5):
        await editor.ask(page(number))
    await editor.ask("/compact the geese")
    assert "folded " in editor.text()
    await editor.ask("And now?")
    assert model.seen[-1].tokens < model.seen[-2].tokens


async def loads(editor, model, folder):
    await editor.agent.close_session(session_id=editor.session)
    with pytest.raises(acp.RequestError, match="no open session"):
        await editor.ask("Hello?")
    (listed,) = (await editor.agent.list_sessions(cwd=str(folder))).sessions
    await editor.agent.load_session(cwd=str(folder), session_id=listed.session_id)
    assert page(0) in editor.text("user_message_chunk")
    assert editor.text().startswith("Hello there.")
    assert len(editor.of("tool_call")) == 5
    statuses = [update.status for update in editor.of("tool_call_update")]
    assert statuses == ["failed", "completed", "failed", "completed", "completed"]
    await editor.ask("Thanks", "again")
    assert model.seen[-1].extends and model.last_messages[-1] == ("user", "Thanks\nagain")


STEPS = (opens, streams_and_counts, asks_first, is_cancelled, reports_a_failure, compacts, loads)


def test_an_editor_holds_a_chat(model, folder):
    """One process serves all the steps, since starting it costs more than they do."""
    (example,) = examples("chat.md", "json")
    entry = json.loads(example)["agent_servers"]["Foldline"]
    args = [model.url if each == "llama.cpp" else each for each in entry["args"]]

    async def drive():
        editor = Editor()
        async with acp.spawn_agent_process(
            editor,
            *(sys.executable, "-m", entry["command"], *args),
            env=dict(os.environ),
            cwd=folder.parent,
            transport_kwargs={"stderr": None},
        ) as (editor.agent, process):
            for step in STEPS:
                await step(editor, model, folder)
            process.stdin.close()
            assert await process.wait() == 0

    asyncio.run(asyncio.wait_for(drive(), 120))


def test_an_input_that_is_no_pipe_is_refused(model):
    command = [sys.executable, "-m", "foldline", "acp", "--upstream", model.url]
    ran = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    assert ran.returncode == 1 and b"needs a pipe" in ran.stderr
