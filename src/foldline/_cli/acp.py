"""`foldline acp`."""

import importlib.util
import logging
import os
import stat
import sys

from foldline._base.errors import FoldlineError
from foldline._cli import chat, options


def acp(
    upstream: chat.Upstream = None,
    model: chat.Model = None,
    window: options.Window = None,
    store: options.StorePath = None,
    summarizer: options.Summarizer = None,
    summarizer_model: options.SummarizerModel = None,
    memory: options.MemoryFolder = None,
    no_tools: chat.NoTools = False,
    yes: chat.Yes = False,
    config: options.Config = None,
) -> None:
    """Serve the agent of `chat` to an editor. It speaks the Agent Client Protocol on stdio."""
    if not importlib.util.find_spec("acp"):
        raise FoldlineError("`foldline acp` needs an extra: pip install 'foldline[acp]'.")
    # The event loop can wait on nothing else, and would hang.
    mode = os.fstat(sys.stdin.fileno()).st_mode
    if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or sys.stdin.isatty()):
        raise FoldlineError("`foldline acp` needs a pipe as its input. Let an editor start it.")

    import asyncio

    from foldline._cli.agent import editor

    options.log_to(logging.StreamHandler())
    with chat.open_engine(
        config,
        upstream=upstream,
        model=model,
        window=window,
        store=store,
        summarizer=summarizer,
        summarizer_model=summarizer_model,
        memory=memory,
    ) as engine:
        asyncio.run(editor.serve(engine, not no_tools, yes))
