"""Claude Code, whose settings files outrank its variables."""

import json
import shlex
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from foldline._base import jsonutil, paths, proxies
from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import Json, as_dict, as_text
from foldline._base.paths import same_server
from foldline._base.settings import PRESETS
from foldline._cli.launch.base import (
    FOLDLINE,
    IF_GONE,
    START_HOOK,
    Invocation,
    Launch,
    for_messages,
    past_http_proxy,
    read_config,
    unknown,
    with_hooks,
)
from foldline._cli.launch.standing import UNDER_RUN

_BASE_URL = "ANTHROPIC_BASE_URL"
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_STATUS_LINE = {"type": "command", "command": shlex.join([*FOLDLINE, "status", "--line"])}
# Claude Code shows the command of a hook that fails.
_HOOK = f"{START_HOOK} || exit 2  # {IF_GONE}"
# With one of these, its calls bypass the proxy.
_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")


def invocation(launch: Launch) -> Invocation:
    settings = _run_settings(launch, outlives_launcher(launch))
    # Not in the scratch folder: a session that goes to the background reads it again.
    file = proxies.folder() / f"claude-{jsonutil.content_hash(settings)[:16]}.json"
    proxies.write_atomically(file, json.dumps(settings).encode())
    at = max((end for end, _ in launch.flags("--settings")), default=0)
    args = [*launch.args[:at], "--settings", str(file), *launch.args[at:]]
    # No variables: Claude Code's own daemon would keep them for later tasks.
    return Invocation(args, settings_file=file)


def outlives_launcher(launch: Launch) -> bool:
    args = list(takewhile("--".__ne__, launch.args))
    return "--bg" in args or "--background" in args or args[:1] == ["agents"]


def left_behind(launch: Launch, file: Path) -> dict[str, bool]:
    """By id, whether each background session that has this settings file is in a turn."""
    found = {}
    for path in user_file(launch).parent.glob("jobs/*/state.json"):
        with suppress(OSError):
            job = as_dict(jsonutil.parsed(path.read_bytes()))
            if file.name in str(job.get("respawnFlags")):
                found[path.parent.name] = job.get("tempo") == "active"
    return found


def repoint(launch: Launch, file: Path) -> None:
    """Rewrite that file for the standing proxy. A session reads it only as it starts."""
    proxies.write_atomically(file, json.dumps(_run_settings(launch, True)).encode())


def user_file(launch: Launch) -> Path:
    return launch.folder("CLAUDE_CONFIG_DIR", "~/.claude") / "settings.json"


def set_up(launch: Launch, settings: Json) -> Json:
    now = read_config(user_file(launch))
    upstream, own = _upstream(launch, now), as_dict(settings.get("env"))
    # A base URL of the user's own outranked the shell before, so no key goes anywhere new.
    mine = launch.behind(_base_url(settings))
    if mine and not same_server(for_messages(mine), upstream):
        raise FoldlineError(
            f"Your key may be meant for the {_BASE_URL} in {user_file(launch)}. Change it there, "
            "and give no --upstream."
        )
    marks = None if mine else _known_keys(launch, upstream, now)
    # Its compaction stays on: a project's own base URL outranks this one, and gets no folds.
    ours = _variables(launch, upstream, [settings], sole=False, marks=marks)
    # Ours go first: a comma after the last line would put that line, maybe a key, in the diff.
    added = {name: value for name, value in ours.items() if name not in own}
    new = with_hooks(settings | {"env": added | own | ours}, _HOOK)
    return new | {"statusLine": new.get("statusLine", _STATUS_LINE)}


def _known_keys(launch: Launch, upstream: str, settings: Json) -> set[str]:
    """The marks of the upstream's keys, for an editor or a shell that names no base URL."""
    own, shell = as_dict(settings.get("env")), launch.environ.get(_BASE_URL)
    meant = for_messages(launch.behind(shell or launch.upstream or PRESETS["anthropic"]))
    given = {**launch.environ, **own} if same_server(meant, upstream) else own
    keys = {name: as_text(given[name]) for name in _KEYS if given.get(name)}
    known = {}
    if same_server(upstream, PRESETS["anthropic"]):
        known[paths.ANTHROPIC] = "Anthropic's own keys and logins"
        keys = {name: key for name, key in keys.items() if not key.startswith("sk-ant-")}
    elif not (keys or given is own or settings.get("apiKeyHelper")):
        known[paths.LOGIN] = "your Claude login"
    headers = as_text(given.get("ANTHROPIC_CUSTOM_HEADERS")).splitlines()
    keys |= {name: value for name, _, value in (line.partition(":") for line in headers) if value}
    known |= {paths.marks_of(key)[0]: f"the present {name}" for name, key in keys.items()}
    if same_server(launch.behind(earlier := _base_url(settings)), upstream):
        known = dict.fromkeys(_marks(earlier) or (), "those known before") | known
    print(
        f"This outranks {_BASE_URL} in your shell. The proxy will refuse a call if your shell "
        "names another server: for that, use `foldline run -- claude`.\nIf it names none, the "
        f"keys that pass are: {', '.join(dict.fromkeys(known.values())) or 'none'}."
    )
    return set(known)


def _marks(url: str) -> list[str] | None:
    """Those in a base URL that `setup` added, where the user's settings had none."""
    match = paths.NAMED.search(url)
    return match["marks"].split(".")[1:] if match and match["marks"] is not None else None


def _run_settings(launch: Launch, detached: bool) -> Json:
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
    if {_base_url(each) for each in projects} - {"", _base_url(user)} and not launch.upstream:
        raise unknown(f"This project's Claude Code settings set {_BASE_URL}")
    # The shell's key belongs to the shell's base URL, which only `setup` has outranked.
    marks, shell = _marks(_base_url(user)), launch.environ.get(_BASE_URL)
    upstream = _upstream(launch, flagged, {} if marks is not None and shell else user)
    if marks is not None and not (shell or launch.upstream or _base_url(flagged)):
        # With no base URL, a key or a login that `setup` was not shown is Anthropic's.
        own = {**launch.environ, **as_dict(user.get("env"))}
        keys = [paths.marks_of(as_text(own[name])) for name in _KEYS if own.get(name)]
        if any(map(set(marks).isdisjoint, keys or [[paths.LOGIN]])):
            upstream = PRESETS["anthropic"]
    layers = [user, *projects, flagged]
    ours = _variables(launch, upstream, layers, sole=launch.folds)
    # The daemon may have inherited UNDER_RUN, for which the hooks would stand aside.
    env = as_dict(flagged.get("env")) | ours | ({UNDER_RUN: ""} if detached else {})
    settings = flagged | {"env": env}
    if not any("statusLine" in layer for layer in layers):
        settings["statusLine"] = _STATUS_LINE
    return with_hooks(settings, _HOOK) if detached else settings


def _base_url(settings: Json) -> str:
    return as_text(as_dict(settings.get("env")).get(_BASE_URL))


def _upstream(launch: Launch, *layers: Json) -> str:
    urls = (launch.upstream, *map(_base_url, layers), launch.environ.get(_BASE_URL))
    return for_messages(launch.behind(next(filter(None, urls), PRESETS["anthropic"])))


def _variables(
    launch: Launch, upstream: str, layers: list[Json], *, sole: bool, marks: set[str] | None = None
) -> dict[str, str]:
    """Those that point it at the proxy. `sole` also leaves the compacting to Foldline."""
    own: Json = dict(launch.environ)
    for layer in layers:
        own |= as_dict(layer.get("env"))
    sole = sole and not any(map(own.get, _CLOUDS))
    ours = {_BASE_URL: launch.through(upstream, sole=sole, marks=marks).removesuffix("/v1")}
    ours |= past_http_proxy({name: as_text(value) for name, value in own.items()})
    if sole:
        ours["DISABLE_AUTO_COMPACT"] = "1"
        # Or it would refuse to go on near the window that it assumes, which may be too small.
        ours["CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE"] = "1000000000"
    # A base URL may turn tool search off. Other upstreams had one before, and may refuse it.
    if same_server(upstream, PRESETS["anthropic"]) and "ENABLE_TOOL_SEARCH" not in own:
        ours["ENABLE_TOOL_SEARCH"] = "true"
    return ours
