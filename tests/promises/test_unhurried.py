"""Unhurried: no request waits for a model. Here the summariser takes calls and never answers."""

import socket
import threading
import time

import pytest

from foldline import Engine
from foldline._wire import WIRES
from tests.fake import Say

from .client import Client, play
from .stories import EVENTFUL
from .test_notes import STEADY, Noting


def play_unhurried(wire, deadline, make_engine=Engine):
    """Each request must take under `deadline` seconds, which a wait for the summariser exceeds."""

    class Timed(Client):
        def send(self, request, say, step):
            started = time.monotonic()
            view, *rest = super().send(request, say, step)
            assert time.monotonic() - started < deadline, f"waited, with folded={view.folded}"
            return view, *rest

    folds, calls = [], []
    # The kernel completes each connection to a listening socket, and nothing ever answers it.
    with socket.create_server(("127.0.0.1", 0)) as summariser:
        summariser.settimeout(30)
        settings = {
            "summarizer": f"http://127.0.0.1:{summariser.getsockname()[1]}/v1",
            "summarizer_model": "hanging",
            "summarizer_window": 8192,
            "summarizer_timeout": deadline * 1.5,
        }

        def check(call):
            folds.append(call.view.folded)
            # From the second fold on, a summary is known to be in flight.
            if sum(folds) == 2 and not calls:
                calls.append(summariser.accept()[0])

        story = EVENTFUL._replace(settings=EVENTFUL.settings | settings)
        try:
            play(story, wire, check, make_engine, Timed)
        finally:
            for connection in calls:
                connection.close()
    assert sum(folds) > 2


@pytest.mark.parametrize("wire", WIRES)
def test_folds_go_ahead_while_the_summariser_hangs(wire):
    play_unhurried(wire, deadline=20)


@pytest.mark.parametrize("wire", WIRES)
def test_folds_go_ahead_while_the_conversations_own_model_hangs(wire):
    """Its call would end only when the engine closes, so a request that waited would never end."""
    folds, asked = [], threading.Event()

    class Hanging(Noting):
        def write_notes(self, seen):
            asked.set()
            return Say(hold=threading.Event())

        def settle(self, core):
            pass

    play(STEADY, wire, lambda call: folds.append(call.view.folded), make_client=Hanging)
    assert sum(folds) > 1 and asked.is_set()
