"""Small Chat Completions histories for example tests."""

import json

from foldline._base import jsonutil
from foldline._base.history import Message
from tests.fake import Provider


def words(tokens, word="word"):
    return f"{word} " * tokens


def user(content):
    return {"role": "user", "content": content}


def reply(text="Done."):
    return {"role": "assistant", "content": text}


def work(name, *results, command="ls"):
    """One round: a call for each result, and the results."""
    function = {"name": "run", "arguments": json.dumps({"command": command})}
    ids = [f"{name}-{n}" for n in range(len(results))]
    calls = [{"id": id, "type": "function", "function": function} for id in ids]
    return [
        {"role": "assistant", "content": None, "tool_calls": calls},
        *(
            {"role": "tool", "tool_call_id": id, "content": text}
            for id, text in zip(ids, results, strict=True)
        ),
    ]


def loop(rounds, tokens=300, name="call"):
    return [m for n in range(rounds) for m in work(f"{name}{n}", f"{name}{n}: {words(tokens)}")]


def body(messages, **fields):
    return {"model": "fake", "messages": list(messages), **fields}


def drive(engine, messages, provider=None):
    """Send a history as an agent would have, one request before each reply. Returns the views."""
    provider = provider or Provider()
    ends = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
    views = [engine.prepare(body(messages[:end])) for end in [*ends, len(messages)]]
    for view in views:
        provider.accept(view.request, size=len(jsonutil.dumps(view.request)))
    return views


def shown(view):
    """All that the model reads. The provider raises if the view is invalid."""
    return Provider().accept(view.request).text


def dialogue(*texts):
    """As read from a wire: the user and the assistant in turn."""
    return [Message(None, ("user", "assistant")[i % 2], text) for i, text in enumerate(texts)]
