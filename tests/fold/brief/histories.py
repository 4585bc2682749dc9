"""Histories of an agent at work, and the brief that a fold makes of them."""

import itertools
import json

from foldline import Engine
from tests.chats import body, loop, shown, user

_ids = itertools.count()


def step(tool, result, said=None, **arguments):
    id = f"step{next(_ids)}"
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return [
        {
            "role": "assistant",
            "content": said,
            "tool_calls": [{"id": id, "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": id, "content": result},
    ]


def listing(text, start=1):
    """A file as most agents show it."""
    return "\n".join(f"{n:6}\t{line}" for n, line in enumerate(text.split("\n"), start))


def filler(window=8000):
    """Dull work that pushes all before it behind the line."""
    return loop(window // 1000 + 1, tokens=1000, name=f"dull{next(_ids)}-")


def folded(messages, window=8000, **settings):
    """All that the model reads after one fold."""
    view = Engine(window=window, store=":memory:", **settings).prepare(body(messages))
    assert view.folded
    return shown(view)


def after(*rounds):
    """The view of some rounds once they are folded, and the work has come back to tax.py."""
    back = step("bash", "ok", "Back to tax.py.", command="pwd")
    return folded([user("Round the tax."), *(m for each in rounds for m in each), *filler(), *back])


def section(view, title):
    assert f"## {title}" in view
    return view.partition(f"## {title}")[2].partition("\n## ")[0].partition("(End of the brief")[0]
