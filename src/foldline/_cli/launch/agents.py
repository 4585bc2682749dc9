"""The agents that `run` knows, and the launchers of those that only read variables."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from foldline._base.paths import same_server
from foldline._base.settings import PRESETS
from foldline._cli.launch import claude, codex, opencode, pi, qwen
from foldline._cli.launch.base import (
    VENDORS,
    Invocation,
    Launch,
    for_messages,
    refuse_dotenv,
    unknown,
)

_LITELLM = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
    "deepseek": ("DEEPSEEK_API_BASE",),
    "openrouter": ("OPENROUTER_API_BASE",),
}
_USUAL = _LITELLM | {"gemini": ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE")}
_GEMINI = "https://generativelanguage.googleapis.com"


def any_program(launch: Launch) -> Invocation:
    """A program that reads the SDKs' base-URL variables. Each keeps its own upstream."""
    environ, urls = launch.environ, dict[str, str]()
    for vendor, names in _USUAL.items():
        url = next(filter(None, map(environ.get, names)), "")
        if not url and not launch.upstream and vendor in ("openai", "anthropic"):
            refuse_dotenv(names, Path.cwd(), *Path.cwd().parents)
            url = PRESETS[vendor]
        urls |= {name: environ.get(name) or url for name in names if url}
    if (given := launch.upstream) and not any(same_server(given, url) for url in urls.values()):
        if same_server(given, PRESETS["anthropic"]):
            urls |= dict.fromkeys(_USUAL["anthropic"], PRESETS["anthropic"])
        else:
            urls |= dict.fromkeys(_USUAL["gemini" if given == _GEMINI else "openai"], given)
    return Invocation(launch.args, {name: launch.through(url) for name, url in urls.items()})


def _dsh(launch: Launch) -> Invocation:
    name = "DEEPSEEK_BASE_URL"
    upstream = launch.upstream or launch.environ.get(name)
    if not upstream:
        refuse_dotenv([name], Path(), launch.folder("DSH_HOME", "~/.dsh"))
    url = for_messages(upstream or PRESETS["deepseek"])
    return Invocation(launch.args, {name: launch.through(url).removesuffix("/v1")})


def _litellm(launch: Launch) -> Invocation:
    """aider and mini-swe-agent, whose vendor is whichever their model's name says."""
    environ = launch.environ
    bases = {name: environ[name] for row in _LITELLM.values() for name in row if environ.get(name)}
    upstream = launch.upstream or next(iter(bases.values()), "")
    if not launch.upstream and not (
        bases and all(same_server(upstream, b) for b in bases.values())
    ):
        raise unknown("This agent can use many providers")
    if not (chosen := {name: url for name, url in bases.items() if same_server(url, upstream)}):
        host = urlsplit(upstream).hostname
        vendor = next((v for v, url in VENDORS.items() if urlsplit(url).hostname == host), "openai")
        url = upstream.removesuffix("/v1") if vendor == "anthropic" else upstream
        chosen = dict.fromkeys(_LITELLM[vendor], url)
    return Invocation(launch.args, {name: launch.through(url) for name, url in chosen.items()})


AGENTS: dict[str, Callable[[Launch], Invocation]] = {
    "claude": claude.invocation,
    "codex": codex.invocation,
    "pi": pi.invocation,
    "opencode": opencode.invocation,
    "qwen": qwen.invocation,
    "aider": _litellm,
    "mini": _litellm,
    "dsh": _dsh,
}
