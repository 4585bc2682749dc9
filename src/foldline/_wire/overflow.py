"""Recognise the upstream errors that a smaller view, or one without thinking, would avoid."""

import re
from typing import NamedTuple


class Overflow(NamedTuple):
    # Each is 0 when the upstream does not say.
    window: int = 0
    prompt_tokens: int = 0
    # The limit was on the body's bytes, not on tokens.
    of_bytes: bool = False


_N = r"(\d[\d,]{0,11})"

# Any of these marks an overflow. The comments name the servers that send it.
_SIGNS = re.compile(
    "|".join(
        [
            "prompt is too long",  # Anthropic
            "exceed context limit",  # Anthropic, when max_tokens is counted in
            "context_length_exceeded",  # OpenAI
            "maximum context length",  # OpenAI, vLLM, DeepSeek, OpenRouter, Mistral
            "exceeds the context window",  # OpenAI Responses
            "exceed_context_size_error|exceeds the available context size",  # llama.cpp
            "(?:longer|greater) than the context length",  # Ollama, LM Studio
            "input token count.{0,40}exceeds the maximum",  # Gemini
            "input is too long",  # Bedrock
            "maximum prompt length",  # xAI
            "reduce the length of the messages",  # Groq
            "too large for model",  # Mistral
            "exceeded model token limit",  # Kimi
            "range of input length should be",  # DashScope
            "prompt exceeds max length|prompt ?超长|context_window_exceeded",  # GLM
            "prompt too long",  # Ollama's cloud
            "longer than the model.{0,7} context length",  # SGLang, Together
            r"tokens\) exceeds the maximum allowed length",  # SGLang
            "context window exceeds limit",  # MiniMax
            "prompt token count of.{0,20}exceeds the limit",  # Copilot
            "exceeds (?:the )?maximum allowed input length",  # Poolside
            "ContextWindowExceededError",  # LiteLLM
            "context length of only|context size has been exceeded",  # LM Studio
            "but the configured context size is",  # DS4
        ]
    ),
    re.IGNORECASE,
)
_WINDOW = (
    rf'"n_ctx":\s*{_N}',
    rf"tokens > {_N} maximum",
    rf"context limit: [\d +]+> {_N}",
    rf"maximum (?:context|prompt) length is {_N}",
    rf"with {_N} maximum context length",
    rf"available context size \({_N}",
    rf"maximum number of tokens allowed \({_N}",
    rf"token limit: {_N}",
    rf"input length should be \[\d+, ?{_N}",
    rf"(?:context|allowed) length \({_N}",
    rf"exceeds? the (?:configured )?limit of {_N}",
    rf"(?:input|context) length of (?:only )?{_N}",
    rf"Max Input Tokens={_N}",
    rf"configured context size is {_N}",
    rf"n_ctx: {_N}",
)
# vLLM's "at least N" is only the limit plus one, so no pattern takes it for a count.
_PROMPT = (
    rf'"n_prompt_tokens":\s*{_N}',
    rf"too long: {_N} tokens",
    rf"context limit: {_N}",
    rf"\({_N} in the messages, \d+ in the completion",
    rf"messages resulted in {_N}",
    rf"(?:request|prompt) (?:has|contains) {_N}",
    rf"input token count \({_N}",
    rf"prompt token count of {_N}",
    rf"input (?:length )?\({_N}",
    rf"Tokens=\d+, Got={_N}",
)
_MAX_ERROR_BYTES = 8000


def overflow_in(status: int, body: bytes) -> Overflow | None:
    text = body[:_MAX_ERROR_BYTES].decode(errors="replace")
    # A rate limit may speak of too many tokens too, but a smaller view would not help.
    if status in (401, 403, 429) or "rate_limit" in text:
        return None
    if _SIGNS.search(text):
        return Overflow(_number(_WINDOW, text), _number(_PROMPT, text))
    return Overflow(of_bytes=True) if status == 413 else None


def refuses_thinking(status: int, body: bytes) -> bool:
    return status == 400 and b"bound to a different conversation" in body[:_MAX_ERROR_BYTES]


def misses_thinking(status: int, body: bytes) -> bool:
    """Kimi's refusal of a call whose thinking was removed."""
    return status == 400 and b"reasoning_content is missing" in body[:_MAX_ERROR_BYTES]


def _number(patterns: tuple[str, ...], text: str) -> int:
    matches = (re.search(pattern, text, re.IGNORECASE) for pattern in patterns)
    return next((int(match[1].replace(",", "")) for match in matches if match), 0)
