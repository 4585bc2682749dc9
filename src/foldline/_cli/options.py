"""The flags that commands share, and the settings that they add up to."""

import logging
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foldline._base.errors import FoldlineError

if TYPE_CHECKING:
    from foldline._base.settings import Settings

Command = Callable[..., None]

# Each flag's metavar and help. All but `tenant` are named after a setting. Values stay text, so
# that a flag is checked by the same code as a file or a variable.
_SHARED = {
    "upstream": (
        "URL",
        "The base URL that the client used before, or one of openai, anthropic, deepseek, "
        "openrouter, ollama, llama.cpp.",
    ),
    "host": (
        "ADDRESS",
        "The address to listen on: 127.0.0.1 by default. Any beyond loopback needs the "
        "setting `keys`.",
    ),
    "port": ("N", "The port: 8484 by default, or 0 for a free one."),
    "model": ("NAME", "The model to ask for. By default, the server's first."),
    "window": ("N", "The model's window in tokens, such as 32k. By default, found per model."),
    "store": (
        "STORE",
        "An SQLite file or a postgresql:// URL. By default, a file in your data folder.",
    ),
    "mode": ("NAME", "When to fold: fit, balanced (the default) or thrifty."),
    "summarizer": (
        "URL",
        "The server that writes notes in place of the conversation's own model: a base URL, "
        "a name such as ollama, or `off`.",
    ),
    "summarizer_model": ("NAME", "The model to ask for at --summarizer."),
    "memory": ("FOLDER", "The folder of long-term memory."),
    "retention_days": (
        "N",
        "Keep what was used in the last N days. By default, the setting `retention_days`.",
    ),
    "tenant": ("NAME", "One of the tenants in the setting `keys`."),
}
Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="The one settings file, trusted in full. By default, foldline.toml in your config "
        "folder, and the harmless settings of the one here.",
    ),
]
InspectorPort = Annotated[
    int,
    typer.Option(metavar="N", min=0, max=65535, help="The inspector's port. With 0, a free one."),
]
NoBrowser = Annotated[
    bool, typer.Option("--no-browser", help="Print the inspector's address, and do not open it.")
]


@dataclass(frozen=True)
class Flags:
    """The shared flags that a command was given."""

    values: dict[str, Any]
    config: Path | None = None
    tenant: str | None = None

    def settings(self, **fixed: Any) -> "Settings":
        from foldline._base.settings import Files, load

        loaded = load(self.values | fixed, os.environ, Files.find(self.config))
        for warning in loaded.warnings:
            print(f"foldline: {warning}", file=sys.stderr, flush=True)
        return loaded.settings

    def tenant_settings(self, **fixed: Any) -> "Settings":
        """The settings, with the tenant's own `store` and `memory`."""
        from foldline._store.tenants import chosen

        return chosen(self.settings(**fixed), self.tenant)

    def require_certain(self, *names: str) -> None:
        """Refuse to erase from the default store or memory if an untrusted file names another."""
        from foldline._base.settings import FILE_NAME, Files, load

        files = Files.find(self.config)
        for name in filter(names.__contains__, load({}, os.environ, files).ignored):
            if not self.values[name] and not os.environ.get(f"FOLDLINE_{name.upper()}"):
                raise FoldlineError(
                    f"Nothing was erased: {files.untrusted} names a {name}, and a working folder's "
                    f"file is not trusted with that. If it is yours, add --config {FILE_NAME} to "
                    f"the command. If not, give --{name}, or run it in another folder."
                )


def takes(*names: str, **helps: str) -> Callable[[Command], Command]:
    """Add these shared flags and --config to a command, whose first parameter gets their `Flags`.

    `helps` rewords a flag's help for this command.
    """

    def flag(name: str, annotation: Any) -> Parameter:
        return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    def shared(name: str) -> Parameter:
        metavar, help = _SHARED[name]
        option = typer.Option(metavar=metavar, help=helps.get(name, help))
        return flag(name, Annotated[str | None, option])

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(*args: Any, config: Path | None = None, **given: Any) -> None:
            values = {name: given.pop(name, None) for name in names}
            tenant = values.pop("tenant", None)
            command(Flags(values, config, tenant), *args, **given)

        _, *own = signature(command).parameters.values()
        own = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in own]
        # Typer reads a command's flags from its signature.
        parameters = [*map(shared, names), *own, flag("config", Config)]
        run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        return run

    return decorate


def for_one_person(settings: "Settings") -> "Settings":
    """An agent on the user's own machine serves one person, whatever its system prompts say."""
    return settings.model_copy(update={"single_user": settings.single_user is not False})


def log_to(handler: logging.Handler, logger: logging.Logger) -> None:
    """Add a handler to `logger`, and turn on Foldline's INFO messages."""
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logger.addHandler(handler)
    logging.getLogger("foldline").setLevel(logging.INFO)
