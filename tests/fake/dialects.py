"""Rules that only some servers have. Each is given a well-paired Chat Completions request."""

import json
from itertools import pairwise

from .errors import require
from .prompt import digest


def thought_signature(call_id: str) -> str:
    return digest("gemini", call_id)


def _deepseek(body: dict) -> None:
    if body.get("tools") and body.get("thinking") != {"type": "disabled"}:
        replies = [message for message in body["messages"] if message["role"] == "assistant"]
        require(
            all(isinstance(reply.get("reasoning_content"), str) for reply in replies),
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        )


def _gemini(body: dict) -> None:
    messages = body["messages"]
    turn = max(at for at, message in enumerate(messages) if message["role"] == "user")
    for at, message in enumerate(messages):
        if not message.get("tool_calls"):
            continue
        require(
            at and messages[at - 1]["role"] in ("user", "tool"),
            "Please ensure that function call turn comes immediately after a user turn "
            "or after a function response turn.",
        )
        if at > turn:
            first = message["tool_calls"][0]
            signature = first.get("extra_content", {}).get("google", {}).get("thought_signature")
            require(
                signature, "Function call is missing a thought_signature in functionCall parts."
            )
            require(
                signature in (thought_signature(first["id"]), "skip_thought_signature_validator"),
                "Corrupted thought signature.",
            )


def _qwen(body: dict) -> None:
    roles = [message["role"] for message in body["messages"]]
    require("system" not in roles[1:], "System message must be at the beginning.")


def seal(body: dict, at: int, thinking: str) -> str:
    """Claude's signature, through a gateway, of thinking that follows the first `at` messages."""
    said = [
        (message["role"], message.get("content") or "", len(message.get("tool_calls") or ()))
        for message in body["messages"][:at]
    ]
    return "Eq" + digest(json.dumps([body.get("tools"), said, thinking], sort_keys=True))


def _claude(body: dict) -> None:
    messages = body["messages"]
    for at, message in enumerate(messages):
        blocks = message.get("reasoning_details") or message.get("thinking_blocks") or ()
        for block in blocks:
            require(
                block.get("signature") == seal(body, at, block.get("text") or block["thinking"]),
                f"messages.{at}.content.0: Invalid `signature` in `thinking` block. "
                "The block is bound to a different conversation.",
            )
        is_open = all(later["role"] == "tool" for later in messages[at + 1 :])
        require(
            blocks or not message.get("tool_calls") or not is_open,
            "When `thinking` is enabled, a final `assistant` message must start with a thinking "
            "block.",
        )


def _kimi(body: dict) -> None:
    for at, message in enumerate(body["messages"]):
        require(message.get("reasoning_content") or not message.get("tool_calls"), unreasoned(at))


def unreasoned(at: object) -> str:
    return (
        "thinking is enabled but reasoning_content is missing in assistant tool call message at "
        f"index {at}"
    )


def _mistral_api(body: dict) -> None:
    roles = [message["role"] for message in body["messages"]]
    require(("tool", "user") not in pairwise(roles), "Unexpected role 'user' after role 'tool'")


def _mistral(body: dict) -> None:
    # The template skips tool traffic, so user, call, result, user is two users in a row.
    roles = [
        message["role"]
        for message in body["messages"]
        if message["role"] != "tool" and not message.get("tool_calls")
    ]
    if roles[0] in ("system", "developer"):
        del roles[0]
    require(
        roles[0] == "user" and all(set(pair) == {"user", "assistant"} for pair in pairwise(roles)),
        "After the optional system message, conversation roles must alternate user and assistant "
        "roles except for tool calls and results.",
        500,
    )


RULES = {
    "deepseek": _deepseek,
    "gemini": _gemini,
    "qwen": _qwen,
    "mistral": _mistral,
    "mistral-api": _mistral_api,  # It also gives thinking as a part of `content`.
    "kimi": _kimi,  # On Messages too, where its signatures are not bound to the prefix.
    "openrouter": _claude,
    "litellm": _claude,
}
