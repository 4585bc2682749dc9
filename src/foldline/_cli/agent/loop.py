"""The agent: ask the model, run its calls, and repeat.

It sends its whole history every time. The engine decides how much of that the model sees.
"""

import logging
import platform
from functools import partial
from typing import Literal

from foldline._base.errors import Unavailable
from foldline._base.jsonutil import Json
from foldline._cli.agent import chats
from foldline._cli.agent.bridge import in_thread
from foldline._cli.agent.frontend import Frontend, step_of
from foldline._cli.agent.reply import StreamedReply
from foldline._cli.agent.server import ModelServer
from foldline._cli.agent.tools import AgentTools

log = logging.getLogger("foldline")

MAX_ROUNDS = 100
StopReason = Literal["end_turn", "max_tokens", "max_turn_requests"]

_SYSTEM = (
    "You are a careful assistant, working in the folder {folder} on {system}. "
    "Look before you answer, say when you do not know, and be brief."
)


class Agent:
    def __init__(self, server: ModelServer, frontend: Frontend, chat: chats.AgentChat) -> None:
        self.core, self.server, self.frontend, self.chat = server.core, server, frontend, chat
        self.tools = AgentTools(server.engine, chat.folder, self._ask_silently)
        self._system, self._window = "", server.window
        self.saved = False

    @property
    def request(self) -> Json:
        messages = [{"role": "system", "content": self._system}, *self.chat.messages]
        tools = {"tools": self.tools.kit.declarations()} if self.server.use_tools else {}
        return self.server.options | {"messages": messages} | tools

    async def run(self) -> StopReason:
        """Answer the last message. The history stays valid if this is cancelled."""
        for _ in range(MAX_ROUNDS):
            reply = StreamedReply(self.server, self.frontend)
            try:
                await reply.fetch(self.prepare)
            finally:
                has_calls = self.chat.add_reply(reply.message, reply.complete)
                self.save()
            if not reply.complete:
                await self.frontend.note("the reply was cut off at its limit")
                return "max_tokens"
            if not has_calls:
                if self.chat.messages[-1]["role"] != "assistant":
                    await self.frontend.note("the model said nothing; /retry asks again")
                return "end_turn"
            await self._run_calls()
        await self.frontend.note(f"paused after {MAX_ROUNDS} rounds; tell it to go on")
        return "max_turn_requests"

    async def prepare(self) -> Json:
        """Reread the start-up files only if the window changed, to keep the prompt cache."""
        if not self._system or self._window != self.server.window:
            window = self._window = self.server.window
            most = max(window.tokens // 8, 200) if window else None
            startup = self.tools.kit.startup_files("AGENTS.md", max_tokens=most)
            opening = _SYSTEM.format(folder=self.chat.folder, system=platform.system())
            self._system = f"{opening}\n\n{startup.text}".strip()
            for cut in startup.cuts:
                await self.frontend.note(cut)
        return self.request

    async def _run_calls(self) -> None:
        round = self.tools.kit.round(self.request)
        try:
            for call in round.calls:
                await self.frontend.start(step := step_of(call))
                if step.kind == "execute":
                    self.tools.allowed = step if await self.frontend.permit(step) else None
                result = await in_thread(partial(round.run, call), round.stop)
                await self.frontend.finish(step, result.text, result.failed)
        finally:
            self.chat.messages += round.results()
            self.save()

    async def _ask_silently(self, request: Json) -> Json:
        """Make a subagent's model call, which the user does not see."""

        async def prepare() -> Json:
            return request | self.server.options

        reply = StreamedReply(self.server, Frontend())
        await reply.fetch(prepare)
        return {"choices": [{"message": chats.sendable(reply.message, reply.complete)}]}

    def save(self) -> None:
        try:
            self.saved = chats.save(self.core.store, self.chat, self.core.clock())
        except Unavailable as error:
            log.warning("%s This chat may not resume from here", error)

    def close(self) -> None:
        self.tools.subagents.close()
