"""`foldline acp`: the agent over the Agent Client Protocol."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import aclosing, contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast
from urllib.request import url2pathname

import acp
from acp import schema
from acp.connection import StreamDirection, StreamEvent

from foldline._base.errors import FoldlineError, NotFound
from foldline._base.jsonutil import as_dict, as_text
from foldline._base.markup import fence
from foldline._cli.agent import chats, commands
from foldline._cli.agent.loop import Agent
from foldline._cli.agent.panel import Panel
from foldline._cli.agent.server import ModelServer
from foldline._engine.api import Engine
from foldline._store.chats import recent_chats

_INVALID, _NOT_FOUND, _FAILED = -32602, -32002, -32603
_MOST_LISTED = 200


async def serve(engine: Engine, use_tools: bool, allow_all: bool) -> None:
    async with aclosing(ModelServer(engine, use_tools)) as server:
        editor = AcpAgent(server, allow_all)
        serving = asyncio.create_task(
            acp.run_agent(cast(acp.Agent, editor), observers=[editor.observe])
        )
        with suppress(NotImplementedError):  # On Windows.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, serving.cancel)
        try:
            with suppress(asyncio.CancelledError):
                await serving
        finally:
            for id in list(editor.sessions):
                await editor.close_session(id)


class AcpAgent:
    """The SDK calls these methods by name. What the protocol calls a session is a chat."""

    def __init__(self, server: ModelServer, allow_all: bool) -> None:
        self._server, self._store, self._allow_all = server, server.core.store, allow_all
        self._has_notices = False
        self.sessions: dict[str, tuple[Agent, Panel]] = {}
        self._turns: dict[str, asyncio.Task[Any]] = {}

    def on_connect(self, client: acp.Client) -> None:
        self._client = client

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        session = client_capabilities.session if client_capabilities else None
        self._has_notices = session is not None and session.notices is not None
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(
                name="foldline", title="Foldline", version=version("foldline")
            ),
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(embedded_context=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(), close=schema.SessionCloseCapabilities()
                ),
            ),
        )

    async def new_session(
        self, cwd: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        with _as_request_errors():
            chat = chats.AgentChat(_folder(cwd))
            self._open(chat.id, chat, mcp_servers)
        return schema.NewSessionResponse(session_id=chat.id)

    async def observe(self, event: StreamEvent) -> None:
        """Greet a new session after its id is sent: an editor drops any earlier update."""
        id = as_text(as_dict(event.message.get("result")).get("sessionId"))
        if event.direction is StreamDirection.OUTGOING and id in self.sessions:
            await self.sessions[id][1].greet()

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        await self.cancel(session_id)
        with _as_request_errors():
            chat = chats.load(self._store, session_id, _folder(cwd))
            await self.close_session(session_id)
            panel = self._open(session_id, chat, mcp_servers)
        await panel.replay(chat)
        await panel.greet()
        return schema.LoadSessionResponse()

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        with _as_request_errors():
            found = recent_chats(self._store, _folder(cwd) if cwd else None, _MOST_LISTED)
        sessions = [
            schema.SessionInfo(
                session_id=id,
                cwd=folder,
                title=title,
                updated_at=datetime.fromtimestamp(updated, UTC).isoformat(),
            )
            for id, folder, title, updated in found
        ]
        return schema.ListSessionsResponse(sessions=sessions)

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _as_request_errors():
            if session_id not in self.sessions:
                raise NotFound(f"There is no open session {session_id[:40]!r}.")
            if session_id in self._turns:
                raise FoldlineError("This session is still at work; cancel that first.")
            if not (line := _joined(prompt)).strip():
                raise FoldlineError("The prompt is empty.")
            agent, panel = self.sessions[session_id]
            turn = self._turns[session_id] = asyncio.create_task(commands.handle_line(agent, line))
            try:
                await asyncio.wait([turn])
            finally:
                turn.cancel()
                del self._turns[session_id]
            await panel.end_turn()
            return schema.PromptResponse(
                stop_reason="cancelled" if turn.cancelled() else turn.result()
            )

    async def cancel(self, session_id: str, **_: Any) -> None:
        if turn := self._turns.get(session_id):
            turn.cancel()
            await asyncio.wait([turn])

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        await self.cancel(session_id)
        if session := self.sessions.pop(session_id, None):
            session[0].close()
        return schema.CloseSessionResponse()

    def _open(self, id: str, chat: chats.AgentChat, mcp_servers: list[Any] | None) -> Panel:
        panel = Panel(self._client, id, self._allow_all, self._has_notices, bool(mcp_servers))
        self.sessions[id] = Agent(self._server, panel, chat), panel
        return panel


@contextmanager
def _as_request_errors() -> Iterator[None]:
    """Put the cause in the JSON-RPC error's message, which is the part that editors show."""
    try:
        yield
    except FoldlineError as error:
        code = {400: _INVALID, 404: _NOT_FOUND}.get(error.status, _FAILED)
        raise acp.RequestError(code, str(error)) from None


def _folder(cwd: str) -> Path:
    if not Path(cwd).is_absolute() or not Path(cwd).is_dir():
        raise FoldlineError(f"'cwd' must be the absolute path of a folder, and {cwd!r} is not.")
    return Path(cwd).resolve()


def _joined(blocks: list[Any]) -> str:
    """Join the prompt's blocks, with a newline where two would run into one word."""
    line = ""
    for text in map(_text, blocks):
        line += f"\n{text}" if line[-1:].strip() and text[:1].strip() else text
    return line


def _text(block: Any) -> str:
    match block:
        case schema.TextContentBlock(text=text):
            return text
        case schema.ResourceContentBlock(uri=uri):
            return f" {_path(uri)} "
        case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as file):
            return f"\n{_path(file.uri)}\n{fence(file.text, 'data')}\n"
    raise FoldlineError("This agent takes text and text files only.")


def _path(uri: str) -> str:
    """`read_file` takes a path, where an editor gives a URL."""
    return url2pathname(uri.removeprefix("file://")) if uri.startswith("file:///") else uri
