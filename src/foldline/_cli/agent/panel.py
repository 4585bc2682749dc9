"""One chat in an editor's panel: all that the agent does, as the protocol's updates."""

import asyncio
from typing import Any

import acp
from acp import schema

from foldline._base.markup import fence
from foldline._cli.agent.chats import WIRE, AgentChat
from foldline._cli.agent.commands import COMMANDS
from foldline._cli.agent.frontend import Frontend, ToolStep, step_of
from foldline._cli.output import spelled_out
from foldline._wire.base import Usage
from foldline.toolkit._repeats import ERROR, NOT_RUN

# The chat wire has no mark for a failed result.
_FAILED = (ERROR, NOT_RUN)
_OPTIONS = [
    schema.PermissionOption(option_id="yes", name="Run it", kind="allow_once"),
    schema.PermissionOption(option_id="always", name="Always in this chat", kind="allow_always"),
    schema.PermissionOption(option_id="no", name="Do not run it", kind="reject_once"),
]


class Panel(Frontend):
    def __init__(
        self, client: acp.Client, id: str, allow_all: bool, has_notices: bool, has_mcp: bool
    ) -> None:
        self._client, self._id, self._allow_all = client, id, allow_all
        self._has_notices, self._has_mcp = has_notices, has_mcp
        self._running: ToolStep | None = None

    async def greet(self) -> None:
        offered = [
            schema.AvailableCommand.model_validate(
                {"name": name, "description": help, "input": {"hint": hint} if hint else None}
            )
            for name, (hint, help, _) in COMMANDS.items()
        ]
        await self._send(schema.AvailableCommandsUpdate(available_commands=offered))
        if self._has_mcp:
            await self.note("this agent does not use the editor's MCP servers")

    async def replay(self, chat: AgentChat) -> None:
        steps: dict[str, ToolStep] = {}
        for message in map(WIRE.read, chat.messages):
            if message.text and message.role == "user":
                await self._send(schema.UserMessageChunk(content=_block(message.text)))
            elif message.text:
                await self.say(message.text)
            for call in message.calls:
                steps[call.id] = step_of(call)
            for result in message.results:
                if step := steps.get(result.call_id):
                    await self.start(step)
                    await self.finish(step, result.text, result.text.startswith(_FAILED))

    async def end_turn(self) -> None:
        """Mark an unfinished tool call as failed, so that the editor stops its spinner."""
        if self._running:
            await self.finish(self._running, "Stopped.", failed=True)

    async def say(self, text: str) -> None:
        await self._send(schema.AgentMessageChunk(content=_block(text)))

    async def think(self, text: str) -> None:
        await self._send(schema.AgentThoughtChunk(content=_block(text)))

    async def note(self, line: str) -> None:
        if self._has_notices:
            await self._send(schema.SessionUpdateNotice(severity="info", title=_encodable(line)))
        else:
            await self.answer(line)

    async def answer(self, text: str) -> None:
        await self.say(f"\n{fence(text)}\n")

    async def start(self, step: ToolStep) -> None:
        self._running = step
        await self._send(
            schema.ToolCallStart(
                tool_call_id=step.id,
                title=spelled_out(step.title),
                kind=step.kind,
                status="pending" if step.kind == "execute" else "in_progress",
            )
        )

    async def permit(self, step: ToolStep) -> bool:
        if not self._allow_all:
            title = spelled_out(step.title)
            call = schema.ToolCallUpdate(
                tool_call_id=step.id, title=title, kind=step.kind, content=_quoted(title)
            )
            answer = await self._client.request_permission(self._id, call, _OPTIONS)
            if not isinstance(answer.outcome, schema.AllowedOutcome):
                raise asyncio.CancelledError
            if answer.outcome.option_id not in ("yes", "always"):
                return False
            self._allow_all = answer.outcome.option_id == "always"
        await self._send(schema.ToolCallProgress(tool_call_id=step.id, status="in_progress"))
        return True

    async def finish(self, step: ToolStep, result: str, failed: bool) -> None:
        self._running = None
        await self._send(
            schema.ToolCallProgress(
                tool_call_id=step.id,
                status="failed" if failed else "completed",
                content=_quoted(result),
            )
        )

    async def count(self, usage: Usage, window: int | None) -> None:
        if window:
            await self._send(schema.UsageUpdate(used=usage.prompt + usage.output, size=window))

    async def _send(self, update: Any) -> None:
        await self._client.session_update(self._id, update)


def _encodable(text: str) -> str:
    """The SDK refuses a lone surrogate."""
    return text.encode(errors="replace").decode()


def _block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=_encodable(text))


def _quoted(text: str) -> list[Any]:
    """Fence the text, or the editor would render it as Markdown."""
    return [schema.ContentToolCallContent(content=_block(fence(text)))]
