"""Refusals, in the shapes and words of real providers."""

from functools import partial


class Rejected(Exception):
    """A refused request, with the status and JSON body that it gets over HTTP."""

    def __init__(self, status: int, body: dict, in_stream: bool = False):
        self.status = status
        self.body = body
        self.in_stream = in_stream  # a streaming client gets a 200, then this as an event
        self.message: str = body["error"]["message"]
        super().__init__(f"{status}: {self.message}")


class InvalidError(Exception):
    """A broken rule, before it is given the shape of a wire."""

    def __init__(self, message: str, status: int = 400):
        super().__init__(message)
        self.status = status


def require(condition: object, message: str, status: int = 400) -> None:
    if not condition:
        raise InvalidError(message, status)


def refusal(wire: str, message: str, status: int = 400, code: str | None = None) -> Rejected:
    if wire == "messages":
        kind = {413: "request_too_large", 500: "api_error"}.get(status, "invalid_request_error")
        return Rejected(status, {"type": "error", "error": {"type": kind, "message": message}})
    kind = "server_error" if status == 500 else "invalid_request_error"
    error = {"message": message, "type": kind, "param": None, "code": code}
    return Rejected(status, {"error": error})


def _openai(prompt: int, output: int, window: int) -> Rejected:
    message = f"This model's maximum context length is {window} tokens. However, "
    if output:
        message += (
            f"you requested {prompt + output} tokens ({prompt} in the messages, {output} in the "
            "completion). Please reduce the length of the messages or completion."
        )
    else:
        message += (
            f"your messages resulted in {prompt} tokens. Please reduce the length of the messages."
        )
    return refusal("chat", message, code="context_length_exceeded")


def _anthropic(prompt: int, output: int, window: int) -> Rejected:
    if prompt > window:
        return refusal("messages", f"prompt is too long: {prompt} tokens > {window} maximum")
    return refusal(
        "messages",
        f"input length and `max_tokens` exceed context limit: {prompt} + {output} > {window}, "
        "decrease input length or `max_tokens` and try again",
    )


def _responses(prompt: int, output: int, window: int) -> Rejected:
    message = (
        "Your input exceeds the context window of this model. "
        "Please adjust your input and try again."
    )
    body = refusal("responses", message, code="context_length_exceeded").body
    return Rejected(400, body, in_stream=True)


def _llama_cpp(prompt: int, output: int, window: int) -> Rejected:
    message = (
        f"request ({prompt} tokens) exceeds the available context size ({window} tokens), "
        "try increasing it"
    )
    error = {"code": 400, "message": message, "type": "exceed_context_size_error"}
    return Rejected(400, {"error": error | {"n_prompt_tokens": prompt, "n_ctx": window}})


def _vllm(prompt: int, output: int, window: int) -> Rejected:
    # vLLM stops counting one token past the limit, so its numbers hide the prompt's real size.
    message = (
        f"This model's maximum context length is {window} tokens. However, you requested {output} "
        f"output tokens and your prompt contains at least {max(0, window - output) + 1} input "
        f"tokens, for a total of at least {window + 1} tokens. Please reduce the length of the "
        "input prompt or the number of requested output tokens."
    )
    error = {"message": message, "type": "BadRequestError", "param": "input_tokens", "code": 400}
    return Rejected(400, {"error": error})


def _worded(words: str, prompt: int, output: int, window: int) -> Rejected:
    return refusal("chat", words.format(prompt=prompt, window=window, over=prompt - window))


WORDINGS = {
    "dashscope": "<400> InternalError.Algo.InvalidParameter: Range of input length should be "
    "[1, {window}]",
    "glm": "Prompt exceeds max length",
    "glm-cn": "Prompt 超长",
    "ollama-cloud": "prompt too long; exceeded max context length by {over} tokens",
    "sglang": "The input ({prompt} tokens) is longer than the model's context length "
    "({window} tokens).",
    "sglang-input": "Input length ({prompt} tokens) exceeds the maximum allowed length "
    "({window} tokens).",
    "minimax": "invalid params, context window exceeds limit (2013)",
    "copilot": "prompt token count of {prompt} exceeds the limit of {window}",
    "poolside": "Input length {prompt} exceeds the maximum allowed input length of "
    "{window} tokens.",
    "litellm": "litellm.ContextWindowExceededError: Context Window exceeded for given call. "
    "Model=m, Max Input Tokens={window}, Got={prompt}",
    "lm-studio": "Trying to keep the first {prompt} tokens when context the overflows. However, "
    "the model is loaded with context length of only {window} tokens, which is not enough.",
    "lm-studio-decode": "Context size has been exceeded.",
    "gpt-5": "Input tokens exceed the configured limit of {window} tokens. Your messages resulted "
    "in {prompt} tokens. Please reduce the length of the messages.",
    "unknown": "Request failed (code 1210).",
}
OVERFLOW = {
    "openai": _openai,
    "anthropic": _anthropic,
    "responses": _responses,
    "llama.cpp": _llama_cpp,
    "vllm": _vllm,
} | {name: partial(_worded, words) for name, words in WORDINGS.items()}
