"""The slash commands that a terminal and an editor share."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from foldline._base.errors import CannotFit, FoldlineError, UpstreamFailed
from foldline._base.jsonutil import Json
from foldline._cli.agent.bridge import in_thread
from foldline._cli.agent.chats import WIRE
from foldline._cli.agent.loop import Agent, StopReason
from foldline._fold.brief.pins import marked
from foldline._wire.request import read_items

_COMMAND = re.compile(r"/([a-zA-Z]+)(?:\s+(.*))?", re.DOTALL)
_HANDLE = re.compile(r"(m\d+(?:\.\d+|-m?\d+)?|out-[0-9a-f]+)(?:\s+(?:offset=)?(\d{1,12}))?")
_RECALL_TOKENS = 2000


class SlashCommand(NamedTuple):
    hint: str
    help: str
    run: Callable[[Agent, str], Awaitable[StopReason | None]]


def parse(line: str) -> tuple[str, str]:
    """A command's name and its text. A message, such as "/usr/bin is full", has no name."""
    match = _COMMAND.fullmatch(line)
    return (match[1].lower(), (match[2] or "").strip()) if match else ("", line)


async def handle_line(agent: Agent, line: str) -> StopReason:
    name, text = parse(line)
    try:
        if name in COMMANDS:
            return await COMMANDS[name].run(agent, text) or "end_turn"
        agent.chat.add_user(line)
        return await agent.run()
    except CannotFit as error:
        if "tools" not in agent.request:
            raise
        raise CannotFit(f"{error} With --no-tools, the tools take no room.") from None


async def _request(agent: Agent) -> Json:
    """The request that would be sent now. Commands must work while the server is down."""
    with suppress(UpstreamFailed):
        await agent.server.probe()
    return await agent.prepare()


async def _compact(agent: Agent, focus: str) -> None:
    core = agent.core
    request = core.read(WIRE, await _request(agent), core.settings.recall_tool)
    if core.settings.summarizer != "off" and agent.chat.messages:
        await agent.frontend.note("compacting")
    compact = partial(core.compact, request, focus, agent.server.origin)
    compacted = await in_thread(compact, stop=core.idle.interrupt)
    await agent.frontend.answer(compacted.message)


async def _context(agent: Agent, _: str) -> None:
    gauge = await in_thread(partial(agent.tools.kit.gauge, await _request(agent)))
    await agent.frontend.answer(f"{agent.server.describe_window()}\n{gauge}")


async def _recall(agent: Agent, text: str) -> None:
    if not text:
        raise FoldlineError("Give /recall some words to search for, or a handle such as m12.")
    match = _HANDLE.fullmatch(text)
    handle, offset = (match[1], int(match[2] or 0)) if match else ("", 0)

    def find() -> str:
        core, history = agent.core, read_items(WIRE, agent.chat.messages)
        times = core.store.times(history, core.clock())
        return core.recall(history, times, handle, text, offset, _RECALL_TOKENS)

    await agent.frontend.answer(await in_thread(find))


async def _pin(agent: Agent, text: str) -> None:
    if "<pin>" in text or "</pin>" in text:
        raise FoldlineError("Give /pin the text alone, without <pin> tags.")
    if text:
        agent.chat.add_user(f"<pin>{text}</pin>")
        agent.save()
        await agent.frontend.answer("pinned")
        return
    pins = [pin.quote.text for pin in marked(read_items(WIRE, agent.chat.messages))]
    await agent.frontend.answer("\n".join(pins) or "nothing is pinned")


async def _retry(agent: Agent, _: str) -> StopReason:
    agent.chat.drop_last_reply()
    return await agent.run()


COMMANDS = {
    "compact": SlashCommand("[focus]", "Fold now, keeping the last turns", _compact),
    "context": SlashCommand("", "Show what fills the window", _context),
    "recall": SlashCommand(
        "WORDS | HANDLE", "Search the whole history, or show an original", _recall
    ),
    "pin": SlashCommand("[text]", "Keep a text in view through every fold, or list the pins", _pin),
    "retry": SlashCommand("", "Ask again for the last reply", _retry),
}
