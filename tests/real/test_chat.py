"""`foldline chat` on a pseudo-terminal, with a real llama.cpp server that starts after it."""

import json
import re
import socket
import urllib.request

from tests.cli.agent.terminal import Terminal

from . import install, notes
from .test_llama import ANSWERS

WINDOW, SMALLER, PAGES, LINES = 3072, 2048, 21, 30


def start_llama(sandbox, port, window):
    return sandbox.start(
        install.LLAMA.folder / "env/bin/llama-server",
        *("--model", install.GGUF.folder / "model.gguf", "--offline", "--alias", "smol"),
        *("--host", "127.0.0.1", "--port", str(port), "--ctx-size", str(window), "--parallel", "1"),
        *("--threads", "1", "--flash-attn", "on", "--temp", "0", "--grammar", ANSWERS),
    )


def test_a_chat_outgrows_the_window_of_a_server_that_starts_late(sandbox, report):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    args = ["--upstream", f"http://127.0.0.1:{port}/v1"]
    environment = {"HOME": str(sandbox.home), "LANG": "C.UTF-8"}

    with Terminal(args, sandbox.work, environment) as terminal:
        assert "ctx: not known yet" in terminal.prompt()
        terminal.enter("Hello.")
        terminal.expect_exact("waiting for")
        llama = start_llama(sandbox, port, WINDOW)
        shown = terminal.prompt()
        assert f"model: smol, ctx: {WINDOW} (/props)" in shown
        assert "It is " in shown

        pages = [f"{notes.page(number, LINES)}\nSay one thing." for number in range(PAGES)]
        replies = [terminal.paste(page) for page in pages]
        assert all("It is " in reply for reply in replies), replies
        folds = re.findall(r"folded \d+ messages, kept \d+ \(.*\)", "".join(replies))
        assert 0 < len(folds) <= PAGES / 2
        assert pages[0] in terminal.say("/recall m3")
        assert "brief" in terminal.say("/context")
        assert "exceeds the available context size" not in llama.output

        llama.terminate()
        terminal.enter("Are you there?")
        terminal.expect_exact("waiting for")
        smaller = start_llama(sandbox, port, SMALLER)
        shown = terminal.prompt()
        assert f"ctx: {SMALLER} (/props)" in shown
        assert "It is " in shown
        terminal.leave()

    with Terminal([*args, "--continue"], sandbox.work, environment) as terminal:
        banner = terminal.prompt()
        assert f"ctx: {SMALLER} (/props)" in banner
        assert f"{2 * (PAGES + 2)} messages" in banner
        assert "It is " in terminal.say("Thank you.")
        assert "exceeds the available context size" not in smaller.output
        terminal.leave()

    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/tokenize", json.dumps({"content": "".join(pages)}).encode()
    )
    with urllib.request.urlopen(request, timeout=60) as answer:
        tokens = len(json.load(answer)["tokens"])
    assert tokens > 2 * WINDOW
    report(f"{tokens:,} tokens in a window of {WINDOW:,}, {len(folds)} folds; last: {folds[-1]}")
