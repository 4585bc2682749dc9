"""The flags that commands share, and the settings that they add up to."""

import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foldline._base.errors import FoldlineError

if TYPE_CHECKING:
    from foldline._base.settings import Settings

# Values stay text here, so that a flag is checked by the same code as a file or a variable.
Upstream = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="The base URL that the client used before, or one of openai, anthropic, deepseek, "
        "openrouter, ollama, llama.cpp.",
    ),
]
Window = Annotated[
    str | None,
    typer.Option(
        metavar="N", help="The model's window in tokens, such as 32k. By default, found per model."
    ),
]
StorePath = Annotated[
    str | None,
    typer.Option(
        metavar="STORE",
        help="An SQLite file or a postgresql:// URL. By default, a file in your data folder.",
    ),
]
Mode = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="When to fold: fit, balanced (the default) or thrifty."),
]
Summarizer = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="The server that writes summaries in idle time: a base URL, a name such as ollama, "
        "or `upstream` for the conversation's own model.",
    ),
]
SummarizerModel = Annotated[
    str | None, typer.Option(metavar="NAME", help="The model to ask for at --summarizer.")
]
MemoryFolder = Annotated[
    str | None, typer.Option(metavar="FOLDER", help="The folder of long-term memory.")
]
Tenant = Annotated[
    str | None, typer.Option(metavar="NAME", help="One of the tenants in the setting `keys`.")
]
Conversation = Annotated[
    str, typer.Argument(metavar="CONVERSATION", help="Its id from `foldline list`, or a point.")
]
Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="The one settings file, trusted in full. By default, foldline.toml in your config "
        "folder, and the harmless settings of the one here.",
    ),
]


def load_settings(config: Path | None, **flags: Any) -> "Settings":
    from foldline._base import settings as _settings

    loaded = _settings.load(flags, os.environ, _settings.Files.find(config))
    for warning in loaded.warnings:
        print(f"foldline: {warning}", file=sys.stderr, flush=True)
    return loaded.settings


def for_one_person(settings: "Settings") -> "Settings":
    """An agent on the user's own machine serves one person, whatever its system prompts say."""
    return settings.model_copy(update={"single_user": settings.single_user is not False})


def require_certain_store(config: Path | None, store: str | None) -> None:
    """Refuse to erase from the default store if an untrusted settings file names another."""
    from foldline._base import settings as _settings

    if store or os.environ.get("FOLDLINE_STORE"):
        return
    files = _settings.Files.find(config)
    if "store" in _settings.load({}, os.environ, files).ignored:
        raise FoldlineError(
            f"Nothing was erased: {files.untrusted} names a store, and a working folder's file is "
            f"not trusted with that. If it is yours, add --config {_settings.FILE_NAME} to the "
            "command. If not, give --store, or run it in another folder."
        )


def tenant_settings(config: Path | None, tenant: str | None, **flags: Any) -> "Settings":
    """The settings, with the tenant's own `store` and `memory`."""
    from foldline._serve.tenants import chosen

    return chosen(load_settings(config, **flags), tenant)


def log_to(handler: logging.Handler, logger: logging.Logger) -> None:
    """Add a handler to `logger`, and turn on Foldline's INFO messages."""
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logger.addHandler(handler)
    logging.getLogger("foldline").setLevel(logging.INFO)
