"""The agents that `run` knows. Each provider is sent to its own upstream, or left alone."""

import json
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import as_dict, as_dicts, as_text
from foldline._base.settings import PRESETS
from foldline._cli.launch.base import (
    Invocation,
    Launch,
    Route,
    for_messages,
    read_config,
    refuse_dotenv,
    same_server,
    unknown,
)
from foldline._cli.launch.claude import claude
from foldline._cli.launch.codex import codex

_VENDORS = {name: PRESETS[name] for name in ("openai", "anthropic", "deepseek", "openrouter")}
# Where each built-in provider leads unless it is configured.
PI_BASES = _VENDORS | {"openai-codex": "https://chatgpt.com/backend-api"}
OPENCODE_BASES = _VENDORS | {"anthropic": PRESETS["anthropic"] + "/v1"}
_LITELLM = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
    "deepseek": ("DEEPSEEK_API_BASE",),
    "openrouter": ("OPENROUTER_API_BASE",),
}
_USUAL = _LITELLM | {"gemini": ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE")}
_PLAIN_URL = re.compile(r"https?://[\w.-]+(:\d+)?(/[\w./~-]*)?")
_GEMINI = "https://generativelanguage.googleapis.com"
_QWEN_SYSTEM = {
    "darwin": "/Library/Application Support/QwenCode",
    "win32": "C:/ProgramData/qwen-code",
}.get(sys.platform, "/etc/qwen-code")
_PI_EXTENSION = """export default function (pi) {
  for (const [name, baseUrl] of %s) pi.registerProvider(name, { baseUrl });
}
"""


def any_program(launch: Launch) -> Route:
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
    return given or next(iter(urls.values())), lambda address: Invocation(
        launch.args, {name: launch.through(address, url) for name, url in urls.items()}
    )


def _qwen(launch: Launch) -> Route:
    name, flags = "OPENAI_BASE_URL", ("--openai-base-url", "--openaiBaseUrl")
    home = Path.home() / ".qwen"
    user, project = (read_config(folder / "settings.json") for folder in (home, Path(".qwen")))
    if user.get("modelProviders") or project.get("modelProviders") or launch.flag(*flags):
        raise FoldlineError(
            f"qwen-code's modelProviders and {flags[0]} outrank {name}, so `run` cannot redirect "
            "them. Give them a base URL from `foldline start --upstream URL`."
        )
    own, theirs = (as_dict(as_dict(c.get("security")).get("auth")) for c in (user, project))
    if not (upstream := launch.upstream or launch.environ.get(name)):
        folders = (Path.cwd(), *Path.cwd().parents)
        refuse_dotenv([name], *folders, *(each / ".qwen" for each in folders), home, home.parent)
        if (
            not (upstream := as_text(own.get("baseUrl")))
            or theirs.get("baseUrl", upstream) != upstream
        ):
            raise unknown("qwen-code's base URL is not known")
    # With any other login its calls bypass the proxy, and it must go on compacting.
    login = launch.flag("--auth-type") or (own | theirs).get("selectedType", "openai")
    sole, variable = launch.folds and login == "openai", "QWEN_CODE_SYSTEM_DEFAULTS_PATH"

    def point(address: str) -> Invocation:
        variables = {name: launch.through(address, upstream, sole=sole)}
        if sole:
            defaults = read_config(launch.folder(variable, f"{_QWEN_SYSTEM}/system-defaults.json"))
            never = {"chatCompression": {"contextPercentageThreshold": 0}}
            file = launch.scratch / "defaults.json"
            file.write_text(
                json.dumps(defaults | {"model": as_dict(defaults.get("model")) | never})
            )
            variables[variable] = str(file)
        return Invocation(launch.args, variables)

    return upstream, point


def _dsh(launch: Launch) -> Route:
    name = "DEEPSEEK_BASE_URL"
    upstream = launch.upstream or launch.environ.get(name)
    if not upstream:
        refuse_dotenv([name], Path(), launch.folder("DSH_HOME", "~/.dsh"))
    url = for_messages(upstream or PRESETS["deepseek"])
    return url, lambda address: Invocation(
        launch.args, {name: launch.through(address, url).removesuffix("/v1")}
    )


def _litellm(launch: Launch) -> Route:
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
        vendor = next(
            (v for v, url in _VENDORS.items() if urlsplit(url).hostname == host), "openai"
        )
        url = upstream.removesuffix("/v1") if vendor == "anthropic" else upstream
        chosen = dict.fromkeys(_LITELLM[vendor], url)
    return upstream, lambda address: Invocation(
        launch.args, {name: launch.through(address, url) for name, url in chosen.items()}
    )


def pi_providers(launch: Launch) -> tuple[str, dict[str, str]]:
    """The upstream, and the base URL of each provider to redirect."""
    home = launch.folder("PI_CODING_AGENT_DIR", "~/.pi/agent")
    bases = dict(PI_BASES)
    own = as_dict(read_config(home / "models.json").get("providers"))
    for name, provider in own.items():
        base = as_text(as_dict(provider).get("baseUrl")) or bases.get(name, "")
        models = as_dicts(as_dict(provider).get("models"))
        # All of a provider's models move together, so one spread over two hosts has no base.
        alike = all(model.get("baseUrl", base) == base for model in models)
        bases[name] = base if alike else ""
    named = launch.flag("--provider") or _provider_of(launch.flag("--model"))
    default = as_text(read_config(home / "settings.json").get("defaultProvider"))
    return _choose(launch, bases, named, default, own)


def _pi(launch: Launch) -> Route:
    upstream, chosen = pi_providers(launch)

    def point(address: str) -> Invocation:
        moved = json.dumps([[name, launch.through(address, url)] for name, url in chosen.items()])
        file = launch.scratch / "foldline.js"
        file.write_text(_PI_EXTENSION % moved)
        return Invocation(["--extension", str(file), *launch.args])

    return upstream, point


def opencode_providers(launch: Launch) -> tuple[str, dict[str, str]]:
    """The upstream, and the base URL of each provider to redirect."""
    # It exits with a lock held in its state folder, for which its next start would wait a minute.
    with tempfile.TemporaryDirectory() as state:
        said = launch.ask("debug", "config", XDG_STATE_HOME=state).stdout
    environ, config = launch.environ, jsonutil.parsed(said)
    if not isinstance(config, dict):
        raise FoldlineError("`opencode debug config` must give plain JSON.")
    bases = dict(OPENCODE_BASES)
    for name in ("openai", "anthropic"):
        bases[name] = environ.get(f"{name.upper()}_BASE_URL") or bases[name]
    for name, provider in as_dict(config.get("provider")).items():
        own = as_dict(as_dict(provider).get("options")).get("baseURL") or as_dict(provider).get(
            "api"
        )
        bases[name] = as_text(own) or bases.get(name, "")
    named, default = launch.flag("--model", "-m"), as_text(config.get("model"))
    configured = as_dict(config.get("provider"))
    return _choose(launch, bases, _provider_of(named), _provider_of(default), configured)


def _opencode(launch: Launch) -> Route:
    variable = "OPENCODE_CONFIG_CONTENT"
    if not isinstance(inline := jsonutil.parsed(launch.environ.get(variable) or "{}"), dict):
        raise FoldlineError(f"{variable} must hold plain JSON.")
    upstream, chosen = opencode_providers(launch)

    # Its compaction stays on: the one switch also covers providers that bypass the proxy.
    def point(address: str) -> Invocation:
        for name, url in chosen.items():
            provider = inline.setdefault("provider", {}).setdefault(name, {})
            provider.setdefault("options", {})["baseURL"] = launch.through(address, url)
        return Invocation(launch.args, {variable: json.dumps(inline)})

    return upstream, point


def _choose(
    launch: Launch, bases: Mapping[str, str], named: str, default: str, configured: Iterable[str]
) -> tuple[str, dict[str, str]]:
    """The upstream, the providers that use it, and the others that the user has configured."""
    upstream = launch.upstream or bases.get(named or default)
    if not upstream:
        raise unknown("The base URL of this agent's provider is not known")
    chosen = {name: url for name, url in bases.items() if same_server(url, upstream)}
    if not chosen and not named:
        raise FoldlineError(
            f"None of this agent's providers has the base URL {upstream}. Add one that has, or "
            "name the one to send there: AGENT --model PROVIDER/MODEL."
        )
    # One whose URL holds a placeholder or a secret is left alone.
    others = {name: bases[name] for name in configured if _PLAIN_URL.fullmatch(bases[name])}
    return upstream, others | (chosen or {named: upstream})


def _provider_of(model: str) -> str:
    return model.partition("/")[0] if "/" in model else ""


AGENTS: dict[str, Callable[[Launch], Route]] = {
    "claude": claude,
    "codex": codex,
    "pi": _pi,
    "opencode": _opencode,
    "qwen": _qwen,
    "aider": _litellm,
    "mini": _litellm,
    "dsh": _dsh,
}
