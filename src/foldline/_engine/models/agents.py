"""Where each known agent compacts by itself. A fold must come before that."""

import re

from foldline._wire.request import Request, system_prompt

# An agent adds its newest results to the last count that it was given, so leave room for them.
_MARGIN = 0.9
# An agent is seldom told of a smaller window than the first, and assumes the second by default.
_LEAST_TOLD, _ASSUMED = 64_000, 128_000
_LONG_CONTEXT = 1_000_000
# With most providers, pi sends the SDK's User-Agent.
_PI_PROMPT = "operating inside pi,"


def user_agent(request: Request) -> str:
    """The client's User-Agent, or pi's own where it sends the SDK's."""
    agent, wire = request.sender.agent, request.wire
    is_pi = "/JS " in agent and _PI_PROMPT in system_prompt(wire, request.body, request.system)
    return "pi (" if is_pi else agent


def name_of(agent: str) -> str:
    """`agent` is a User-Agent or a log's format."""
    return re.split(r"[^a-z]", agent.lower())[0]


def compacts_at(name: str, window: int, long_context: bool) -> int | None:
    """The prompt's size at which an agent that is told this window compacts."""
    return {
        # Behind a base URL it assumes 200k, unless the model was chosen with [1m].
        "claude": min(window - 33_000, 340_000 if long_context else 167_000),
        "codex": min(window, 272_000) * 9 // 10,
        "opencode": window - 32_000,
        "qwencode": window * 7 // 10,
        "pi": window - 16_384,
    }.get(name)


def ceiling(request: Request, window: int | None) -> int | None:
    """The largest prompt, in the model's tokens, that does not make the client compact."""
    name = name_of(user_agent(request))
    # Claude Code cannot be told a window, and goes by the model's name.
    told = _LONG_CONTEXT if name == "claude" else max(window or _ASSUMED, _LEAST_TOLD)
    limit = compacts_at(name, told, request.sender.long_context)
    return int(limit * _MARGIN) if limit else None
