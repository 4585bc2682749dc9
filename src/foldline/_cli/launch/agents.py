"""The agents that `run` knows. Only providers that use the upstream are redirected."""

import json
from collections.abc import Callable, Mapping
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
    read_config,
    same_server,
    through,
    unknown,
)
from foldline._cli.launch.codex import codex

_VENDORS = {name: PRESETS[name] for name in ("openai", "anthropic", "deepseek", "openrouter")}
_DEEPSEEK_MESSAGES = PRESETS["deepseek"] + "/anthropic"
_LITELLM = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
    "deepseek": ("DEEPSEEK_API_BASE",),
    "openrouter": ("OPENROUTER_API_BASE",),
}
_PI_EXTENSION = """export default function (pi) {
  for (const [name, baseUrl] of %s) pi.registerProvider(name, { baseUrl });
}
"""


def _claude(launch: Launch) -> Route:
    name = "ANTHROPIC_BASE_URL"
    given = launch.flag("--settings")
    flagged = as_dict(jsonutil.parsed(given)) or (read_config(Path(given)) if given else {})
    user = read_config(launch.folder("CLAUDE_CONFIG_DIR", "~/.claude") / "settings.json")
    if launch.flags("--setting-sources") and "user" not in launch.flag("--setting-sources"):
        user = {}
    own = [as_text(as_dict(each.get("env")).get(name)) for each in (flagged, user)]
    files = [
        folder / ".claude" / file
        for folder in (Path.cwd(), *Path.cwd().parents)
        for file in ("settings.json", "settings.local.json")
    ]
    project = {as_text(as_dict(read_config(f).get("env")).get(name)) for f in files} - {"", own[1]}
    if project and not launch.upstream:
        raise unknown(f"This project's Claude Code settings set {name}")
    usual = own[0] or own[1] or launch.environ.get(name) or PRESETS["anthropic"]
    upstream = _for_messages(launch.upstream or usual)

    def point(address: str) -> Invocation:
        variables, args = {name: through(address, upstream).removesuffix("/v1")}, list(launch.args)
        if any(own) or project:  # Settings files override the variable; --settings overrides them.
            file = launch.scratch / "settings.json"
            file.write_text(json.dumps(flagged | {"env": as_dict(flagged.get("env")) | variables}))
            at = max((end for end, _ in launch.flags("--settings")), default=0)
            args[at:at] = ["--settings", str(file)]
        return Invocation(args, variables)

    return upstream, point


def _dsh(launch: Launch) -> Route:
    name = "DEEPSEEK_BASE_URL"
    upstream = launch.upstream or launch.environ.get(name)
    if not upstream:
        for file in (Path(".env"), launch.folder("DSH_HOME", "~/.dsh") / ".env"):
            if file.is_file() and name.encode() in file.read_bytes():
                raise unknown(f"{file} may set {name}")
    url = _for_messages(upstream or PRESETS["deepseek"])
    return url, lambda address: Invocation(
        launch.args, {name: through(address, url).removesuffix("/v1")}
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
        launch.args, {name: through(address, url) for name, url in chosen.items()}
    )


def _pi(launch: Launch) -> Route:
    home = launch.folder("PI_CODING_AGENT_DIR", "~/.pi/agent")
    bases = _VENDORS | {"openai-codex": "https://chatgpt.com/backend-api"}
    for name, provider in as_dict(read_config(home / "models.json").get("providers")).items():
        base = as_text(as_dict(provider).get("baseUrl")) or bases.get(name, "")
        models = as_dicts(as_dict(provider).get("models"))
        # All of a provider's models move together, so one spread over two hosts has no base.
        alike = all(model.get("baseUrl", base) == base for model in models)
        bases[name] = base if alike else ""
    named = launch.flag("--provider") or _provider_of(launch.flag("--model"))
    default = as_text(read_config(home / "settings.json").get("defaultProvider"))
    upstream, chosen = _choose(launch, bases, named, default)

    def point(address: str) -> Invocation:
        moved = json.dumps([[name, through(address, url)] for name, url in chosen.items()])
        file = launch.scratch / "foldline.js"
        file.write_text(_PI_EXTENSION % moved)
        return Invocation(["--extension", str(file), *launch.args])

    return upstream, point


def _opencode(launch: Launch) -> Route:
    variable, environ = "OPENCODE_CONFIG_CONTENT", launch.environ
    inline = jsonutil.parsed(environ.get(variable) or "{}")
    config = jsonutil.parsed(launch.ask("debug", "config").stdout)
    if not isinstance(inline, dict) or not isinstance(config, dict):
        raise FoldlineError(f"`opencode debug config` and {variable} must each give plain JSON.")
    bases = _VENDORS | {
        "openai": environ.get("OPENAI_BASE_URL") or PRESETS["openai"],
        "anthropic": environ.get("ANTHROPIC_BASE_URL") or PRESETS["anthropic"] + "/v1",
    }
    for name, provider in as_dict(config.get("provider")).items():
        own = as_dict(as_dict(provider).get("options")).get("baseURL") or as_dict(provider).get(
            "api"
        )
        bases[name] = as_text(own) or bases.get(name, "")
    named, default = launch.flag("--model", "-m"), as_text(config.get("model"))
    upstream, chosen = _choose(launch, bases, _provider_of(named), _provider_of(default))

    def point(address: str) -> Invocation:
        for name, url in chosen.items():
            provider = inline.setdefault("provider", {}).setdefault(name, {})
            provider.setdefault("options", {})["baseURL"] = through(address, url)
        return Invocation(launch.args, {variable: json.dumps(inline)})

    return upstream, point


def _choose(
    launch: Launch, bases: Mapping[str, str], named: str, default: str
) -> tuple[str, dict[str, str]]:
    """The upstream, and the providers that use it. The others keep their own hosts."""
    upstream = launch.upstream or bases.get(named or default)
    if not upstream:
        raise unknown("The base URL of this agent's provider is not known")
    chosen = {name: url for name, url in bases.items() if same_server(url, upstream)}
    if not chosen and not named:
        raise FoldlineError(
            f"None of this agent's providers has the base URL {upstream}. Add one that has, or "
            "name the one to send there: AGENT --model PROVIDER/MODEL."
        )
    return upstream, chosen or {named: upstream}


def _provider_of(model: str) -> str:
    return model.partition("/")[0] if "/" in model else ""


def _for_messages(upstream: str) -> str:
    return _DEEPSEEK_MESSAGES if same_server(upstream, PRESETS["deepseek"]) else upstream


AGENTS: dict[str, Callable[[Launch], Route]] = {
    "claude": _claude,
    "codex": codex,
    "pi": _pi,
    "opencode": _opencode,
    "aider": _litellm,
    "mini": _litellm,
    "dsh": _dsh,
}
