"""Claude Code, whose settings files outrank its variables."""

import json
import shlex
from itertools import takewhile
from pathlib import Path

from foldline._base import jsonutil
from foldline._base.jsonutil import Json, as_dict, as_text
from foldline._base.proxies import write_atomically
from foldline._base.settings import PRESETS
from foldline._cli.launch import standing
from foldline._cli.launch.base import (
    FOLDLINE,
    START_HOOK,
    Invocation,
    Launch,
    Route,
    for_messages,
    read_config,
    same_server,
    unknown,
)

BASE_URL = "ANTHROPIC_BASE_URL"
# Tells the hook which process is Claude Code.
PID = "HOOKED_CLAUDE_PID"
STATUS_LINE = {"type": "command", "command": shlex.join([*FOLDLINE, "status", "--line"])}
# With one of these, its calls bypass the proxy.
_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")


def claude(launch: Launch) -> Route:
    given = launch.flag("--settings")
    flagged = as_dict(jsonutil.parsed(given)) or (read_config(Path(given)) if given else {})
    user = read_config(user_file(launch))
    if launch.flags("--setting-sources") and "user" not in launch.flag("--setting-sources"):
        user = {}
    projects = [
        read_config(folder / ".claude" / file)
        for folder in (Path.cwd(), *Path.cwd().parents)
        for file in ("settings.json", "settings.local.json")
    ]
    if {base_url(each) for each in projects} - {"", base_url(user)} and not launch.upstream:
        raise unknown(f"This project's Claude Code settings set {BASE_URL}")
    # The shell's key belongs to the shell's base URL, which only `setup` has outranked.
    own = {} if launch.environ.get(BASE_URL) and added_by_setup(user) else user
    upstream, layers = upstream_of(launch, flagged, own), [user, *projects, flagged]

    def point(address: str) -> Invocation:
        ours = variables(launch, address, upstream, *layers, sole=launch.folds)
        settings = flagged | {"env": as_dict(flagged.get("env")) | ours}
        if not any("statusLine" in layer for layer in layers):
            settings["statusLine"] = STATUS_LINE
        if outlives_launcher(launch):
            settings = with_hooks(settings)
        file = launch.scratch / f"claude-{jsonutil.content_hash(settings)[:16]}.json"
        write_atomically(file, json.dumps(settings).encode())
        at = max((end for end, _ in launch.flags("--settings")), default=0)
        return Invocation([*launch.args[:at], "--settings", str(file), *launch.args[at:]], ours)

    return upstream, point


def user_file(launch: Launch) -> Path:
    return launch.folder("CLAUDE_CONFIG_DIR", "~/.claude") / "settings.json"


def base_url(settings: Json) -> str:
    return as_text(as_dict(settings.get("env")).get(BASE_URL))


def added_by_setup(user: Json) -> bool:
    setup = standing.read().setups.get("claude", {})
    before, after = (
        base_url(as_dict(jsonutil.parsed(as_text(setup.get(when)).removeprefix("\ufeff"))))
        for when in ("before", "after")
    )
    return not before and after == base_url(user)


def upstream_of(launch: Launch, *layers: Json) -> str:
    urls = (launch.upstream, *map(base_url, layers), launch.environ.get(BASE_URL))
    return for_messages(launch.behind(next(filter(None, urls), PRESETS["anthropic"])))


def variables(
    launch: Launch, address: str, upstream: str, *layers: Json, sole: bool
) -> dict[str, str]:
    """Those that point it at the proxy. `sole` also leaves the compacting to Foldline."""
    own: Json = dict(launch.environ)
    for layer in layers:
        own |= as_dict(layer.get("env"))
    sole = sole and not any(map(own.get, _CLOUDS))
    ours = {BASE_URL: launch.through(address, upstream, sole=sole).removesuffix("/v1")}
    if sole:
        ours["DISABLE_AUTO_COMPACT"] = "1"
        # Or it would refuse to go on near the window that it assumes, which may be too small.
        ours["CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE"] = "1000000000"
    # A base URL may turn tool search off. Other upstreams had one before, and may refuse it.
    if same_server(upstream, PRESETS["anthropic"]) and "ENABLE_TOOL_SEARCH" not in own:
        ours["ENABLE_TOOL_SEARCH"] = "true"
    return ours


def with_hooks(settings: Json) -> Json:
    """Start the standing proxy whenever it is needed. A failure stops the prompt, and is shown."""
    hooks = dict(as_dict(settings.get("hooks")))
    ours = {"type": "command", "command": f"{PID}=$PPID {START_HOOK}"}
    for event in ("SessionStart", "UserPromptSubmit"):
        hooks[event] = [*jsonutil.as_dicts(hooks.get(event)), {"hooks": [ours]}]
    return settings | {"hooks": hooks}


def outlives_launcher(launch: Launch) -> bool:
    args = list(takewhile("--".__ne__, launch.args))
    return "--bg" in args or "--background" in args or args[:1] == ["agents"]
