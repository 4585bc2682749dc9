"""Where each known agent would compact by itself. A fold must come before that."""

import re
from collections.abc import Callable

from foldline._wire.request import Request, system_prompt

# An agent adds its newest results to the last count that it was given, so leave room for them.
_MARGIN = 0.9
# An agent is seldom told of a smaller window than the first, and assumes the second by default.
_LEAST_TOLD, _ASSUMED = 64_000, 128_000
# By User-Agent: the prompt's size at which it compacts, given the window and the request.
_RULES: dict[str, Callable[[int, Request], float]] = {
    # Behind a base URL it assumes 200k, unless the model was chosen with [1m].
    "claude-cli/": lambda _, request: 340_000 if request.sender.long_context else 167_000,
    "(?i)codex": lambda window, _: min(window, 272_000) * 0.89,
    "opencode/": lambda window, request: (
        window - min(request.wire.output_limit(request.body) or window, 32_000)
    ),
    "QwenCode/": lambda window, _: window * 0.7,
    r"pi \(": lambda window, _: window - 16_384,
}
# With most providers, pi sends the SDK's User-Agent.
_PI_PROMPT = "operating inside pi,"


def user_agent(request: Request) -> str:
    """The client's User-Agent, or pi's own where it sends the SDK's."""
    agent, wire = request.sender.agent, request.wire
    is_pi = "/JS " in agent and _PI_PROMPT in system_prompt(wire, request.body, request.system)
    return "pi (" if is_pi else agent


def ceiling(request: Request, window: int | None) -> int | None:
    """The largest prompt, in the model's tokens, that does not make the client compact."""
    agent = user_agent(request)
    for pattern, rule in _RULES.items():
        if re.match(pattern, agent):
            return int(rule(max(window or _ASSUMED, _LEAST_TOLD), request) * _MARGIN)
    return None
