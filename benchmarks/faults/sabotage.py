"""`foldline` with one bug put in, to show that the run's checks can fail."""

import os
import sys
import threading
import time


def overfull():
    """Fits: the window is taken to be twice its size."""
    os.environ |= {"FOLDLINE_WINDOW": "8000", "FOLDLINE_MODE": "fit"}


def orphan():
    """Valid: a view loses the call that its last result answers."""

    def change(items):
        return [*items[:-2], items[-1]] if items[-1].get("role") == "tool" else items

    _change_views(change)


def amnesia():
    """Stable: a new process ignores the decisions of earlier ones."""
    from foldline._store import Store

    born, last_plan, record = time.time(), Store.last_plan, Store.record

    def recent_plan(*arguments):
        found = last_plan(*arguments)
        return found if found and found.stamp.time > born else None

    Store.last_plan = recent_plan
    Store.record = lambda *arguments, **named: record(*arguments, **named | {"again": True})


def write_behind():
    """Lossless: a view is sent first, and its originals are stored a moment later."""
    from foldline._store import Store, histories

    record = Store.record

    def later(*arguments, **named):
        threading.Timer(2, record, arguments, named).start()
        return histories.Grown("", False)

    Store.record = later


def paraphrase():
    """Faithful: the user's last words lose their end."""

    def change(items):
        last = items[-1]
        spoken = last.get("role") == "user" and isinstance(last["content"], str)
        return [*items[:-1], last | {"content": last["content"][:-3]}] if spoken else items

    _change_views(change)


def waiting():
    """Unhurried: a fold waits for its summary."""
    os.environ |= {"FOLDLINE_WAIT_FOR_SUMMARY": "true", "FOLDLINE_SUMMARIZER_TIMEOUT": "21"}


def whitewash():
    """Transparent: a stream that broke off is ended as if it were whole."""
    from foldline._wire.chat.reply import ChatReply

    ChatReply.fail = lambda self, error: b"data: [DONE]\n\n"


def _change_views(change):
    from foldline._engine import task

    write_view = task.write_view

    def changed(request, *rest):
        body, field = write_view(request, *rest), request.wire.history_field
        return body | {field: change(body[field])}

    task.write_view = changed


SABOTAGES = {
    bug.__name__.replace("_", "-"): bug
    for bug in (overfull, orphan, amnesia, write_behind, paraphrase, waiting, whitewash)
}

if __name__ == "__main__":
    from foldline._cli import main

    SABOTAGES[sys.argv.pop(1)]()
    main()
