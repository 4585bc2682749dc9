"""Middleware for LangChain's `create_agent`: the model is sent the view, and may `recall`."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from foldline._base import jsonutil
from foldline._base.credentials import error_message
from foldline._base.errors import FoldlineError
from foldline._base.extras import missing_extra
from foldline._base.jsonutil import Json
from foldline._base.people import Sender
from foldline._engine import Core
from foldline._engine.api import Engine, core_of
from foldline._engine.exchange.recalls import BLANK, SMALLEST_PAGE, page_tokens
from foldline._engine.exchange.views import Views
from foldline._engine.models.limits import Window
from foldline._engine.types import ModelCall
from foldline._wire import WIRES
from foldline._wire.base import Usage, recall_tool

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.tools import ToolRuntime
    from langchain_core.messages import (
        AIMessage,
        BaseMessage,
        SystemMessage,
        convert_to_messages,
        convert_to_openai_messages,
    )
    from langchain_core.tools import StructuredTool, ToolException
    from langchain_core.utils.function_calling import convert_to_openai_tool
except ModuleNotFoundError as error:
    raise ImportError(missing_extra("The middleware", "langchain")) from error

__all__ = ["FoldlineMiddleware"]

# In a reply's metadata, which a checkpoint keeps and no provider is sent.
_ASKED = "foldline"


class FoldlineMiddleware(AgentMiddleware):
    """The agent's state keeps the whole history. Give an `Engine` to share, or any settings."""

    def __init__(
        self, engine: Engine | None = None, *, tool_name: str = "recall", **settings: Any
    ) -> None:
        if engine and settings:
            raise FoldlineError("Give an engine or settings, not both.")
        self.engine = engine or Engine(**settings)
        self.tools = []
        if core_of(self.engine).settings.recall_tool is not False:
            recall = StructuredTool.from_function(
                self._recall,
                name=tool_name,
                description=recall_tool(tool_name).description,
                handle_tool_error=True,
            )
            self.tools = [recall]

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse:
        if not core_of(self.engine).settings.enabled or not request.messages:
            return handler(request)
        call = _MiddlewareCall(core_of(self.engine), request)
        while True:
            try:
                response = handler(call.view())
            except Exception as error:
                if not call.retry(error):
                    raise
            else:
                return call.conclude(response)

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        if not core_of(self.engine).settings.enabled or not request.messages:
            return await handler(request)
        call = await asyncio.to_thread(_MiddlewareCall, core_of(self.engine), request)
        while True:
            try:
                response = await handler(call.view())
            except Exception as error:
                if not await asyncio.to_thread(call.retry, error):
                    raise
            else:
                return await asyncio.to_thread(call.conclude, response)

    def _recall(
        self,
        runtime: ToolRuntime,
        handle: str | None = None,
        offset: int | None = None,
        query: str | None = None,
    ) -> str:
        replies = (m for m in reversed(runtime.state["messages"]) if isinstance(m, AIMessage))
        asked = next(filter(None, (each.response_metadata.get(_ASKED) for each in replies)), None)
        if not asked:
            raise ToolException("Nothing has been folded.")
        try:
            text = self.engine.recall(
                asked["point"], query, handle=handle, offset=offset, max_tokens=asked["max_tokens"]
            )
        except FoldlineError as error:
            raise ToolException(str(error)) from None
        return text if text.strip() else BLANK


class _MiddlewareCall:
    """One model call. The engine reads it as Chat Completions, whatever the provider is."""

    def __init__(self, core: Core, request: ModelRequest) -> None:
        self._core, self._given, model = core, request, request.model
        name = str(getattr(model, "model_name", None) or getattr(model, "model", None) or "")
        profile = model.profile or {}
        # Ollama's window is whatever it is told to use, and no table can know that.
        if tokens := getattr(model, "num_ctx", None):
            core.models.found(name, Window(tokens, "num_ctx"))
        elif core.models.wants_window(name) and (tokens := profile.get("max_input_tokens")):
            core.models.found(name, Window(tokens, "model profile"))

        system = [request.system_message] if request.system_message else []
        # An unchanged message is sent as the agent's own object, with all that only it holds.
        self._own: dict[int, Any] = {}
        items = []
        for message in (*system, *request.messages):
            converted = _as_chat(message)
            self._own |= {id(converted[0]): message} if len(converted) == 1 else {}
            items += converted
        body: Json = {"model": name, "messages": items}
        if request.tools:
            body["tools"] = [convert_to_openai_tool(tool) for tool in request.tools]
        limit = request.model_settings.get("max_tokens") or getattr(model, "max_tokens", None)
        body |= {"max_tokens": limit} if limit else {}

        self._request = core.read(WIRES["chat"], body, False, Sender(_user(request)))
        # The conversion loses signed thinking, so tell the planner which replies hold some.
        binds = self._request.wire.binds_thinking
        for each in self._request.history.messages:
            own = self._own.get(id(each.raw))
            each.signed = binds and own is not None and _unsigned(own) is not own
        self._views = Views(core, self._request)
        self._sent = self._views.build()

    def view(self) -> ModelRequest:
        assert self._views.prepared
        body, given = self._views.prepared.body, self._given
        edits, history = self._views.prepared.plan.edits, self._request.history
        stale = {id(history.messages[i].raw) for i, edit in edits.items() if edit.unsigned}
        messages = []
        for item in body["messages"]:
            message = self._own.get(id(item)) or _unsigned(self._edited(item))
            message = _unsigned(message) if id(item) in stale else message
            # A reply of thinking alone has nothing left to send.
            if id(item) not in stale or message.content or message.tool_calls:
                messages.append(message)
        system = messages.pop(0) if isinstance(messages[0], SystemMessage) else None
        settings = given.model_settings
        if body.get("max_tokens") != self._request.body.get("max_tokens"):
            settings = settings | {"max_tokens": body["max_tokens"]}
        return given.override(system_message=system, messages=messages, model_settings=settings)

    def retry(self, error: Exception) -> bool:
        """Whether the provider refused the view as too large, and there is a smaller one."""
        response = getattr(error, "response", None)
        said = str(getattr(response, "text", error)).encode(errors="replace")
        again = self._views.retry(self._sent, getattr(response, "status_code", 400), said)
        if again is None and getattr(response, "status_code", None) == 400:
            again = self._views.try_smaller(self._sent, said)
        if again is None:
            self._record(error, response, said)
        self._sent = again or self._sent
        return again is not None

    def _record(self, error: Exception, response: Any, said: bytes) -> None:
        """A server's message is kept only if its request is at hand, to mask the credentials."""
        message = f"The model's call raised {type(error).__name__}."
        if sent := getattr(response, "request", None):
            message = error_message(said, str(sent.url), sent.headers)
        self._views.failed(getattr(response, "status_code", 502), message, "langchain")

    def conclude(self, response: ModelResponse) -> ModelResponse:
        self._views.accept()
        prepared = self._views.prepared
        reply = next((each for each in response.result if isinstance(each, AIMessage)), None)
        if not prepared or not prepared.conversation or not reply:
            return response
        usage = None
        if used := reply.usage_metadata:
            cache = used.get("input_token_details", {})
            read, written = cache.get("cache_read") or 0, cache.get("cache_creation") or 0
            usage = Usage(used["input_tokens"], read, written, used["output_tokens"])
            self._views.calibrate(usage.prompt)
        self._core.emit(
            ModelCall(self._request, prepared, self._core.clock(), usage=usage, agent="langchain")
        )
        reply.response_metadata[_ASKED] = {
            "point": self._request.history.points[-1],
            "max_tokens": max(page_tokens(prepared.budget), SMALLEST_PAGE),
        }
        return response

    def _edited(self, item: Json) -> Any:
        """The brief, or a message that was cut."""
        if item["role"] == "tool":
            results = (m for m in reversed(self._given.messages) if m.type == "tool")
            if own := next((m for m in results if m.tool_call_id == item["tool_call_id"]), None):
                return own.model_copy(update={"content": item["content"]})
        return convert_to_messages([item])[0]


def _unsigned(message: Any) -> Any:
    """A reply without its signed thinking, which is valid only after the prefix that it had."""
    if not isinstance(message, AIMessage) or isinstance(message.content, str):
        return message
    kept = [block for block in message.content if not _is_signed(jsonutil.as_dict(block))]
    return message if kept == message.content else message.model_copy(update={"content": kept})


def _is_signed(block: Json) -> bool:
    """In Anthropic's own form, or in LangChain's standard one."""
    block = jsonutil.as_dict(block.get("value")) if block.get("type") == "non_standard" else block
    if block.get("type") == "reasoning":
        return "signature" in jsonutil.as_dict(block.get("extras"))
    return block.get("type") in ("thinking", "redacted_thinking")


def _user(request: ModelRequest) -> Any:
    """LangChain's convention is a `user_id` in the run's context."""
    context: Any = request.runtime.context if request.runtime else None
    id = context.get("user_id") if isinstance(context, dict) else getattr(context, "user_id", None)
    return None if id in (None, "") else str(id)


def _as_chat(message: BaseMessage) -> list[Json]:
    """A block that Chat Completions has no form for, such as a file's URL, is read as a label."""

    def converted(content: Any) -> list[Json] | None:
        try:
            items = convert_to_openai_messages([message.model_copy(update={"content": content})])
            jsonutil.check_depth(items)  # Bedrock's blocks hold bytes.
        except (ValueError, FoldlineError):
            return None
        return list(items)

    if items := converted(message.content):
        return items
    blocks = [
        block if converted([block]) else {"type": "text", "text": _label(block)}
        for block in (message.content if isinstance(message.content, list) else [message.content])
    ]
    if items := converted(blocks):
        return items
    raise FoldlineError(f"Cannot read this {type(message).__name__} as Chat Completions.")


def _label(block: Any) -> str:
    kind = jsonutil.as_dict(block).get("type", "attachment")
    return f"[{kind} {jsonutil.content_hash(repr(block))[:8]}]"
