"""Codex, whose host depends on its provider, its profile and how its user logged in."""

import json
import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path

from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import Json, as_dict, as_text
from foldline._base.settings import PRESETS
from foldline._cli.launch.base import FOLDLINE, IF_GONE, Invocation, Launch, read_config, unknown
from foldline._cli.launch.standing import UNDER_RUN

_CHATGPT = "https://chatgpt.com/backend-api/codex"
# Codex's compaction cannot be turned off. It lowers this limit to 90% of its window.
_COMPACT_LATE = "model_auto_compact_token_limit=1000000000"
# The MCP server that starts the standing proxy.
_KEEPER = "mcp_servers.foldline_proxy"
# If Foldline cannot run, the shell answers Codex's first request.
_GONE = json.dumps({"jsonrpc": "2.0", "id": 0, "error": {"code": -32603, "message": IF_GONE}})
_SHELL = ("/bin/sh", "-c", f""""$0" "$@" || {{ read -r _; echo '{_GONE}'; }}""")
# Codex gives an MCP server few variables unless they are named.
_INHERITED = (
    *(UNDER_RUN, "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "SSL_CERT_FILE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_DIR"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
)


def invocation(launch: Launch) -> Invocation:
    key, upstream = _base_url(launch)
    # Put our -c after the user's last: those after a subcommand may replace earlier ones.
    at = max((end for end, _ in launch.flags("--config", "-c")), default=0)
    ours = ["-c", f"{key}={json.dumps(launch.through(upstream))}"]
    ours += ["-c", _COMPACT_LATE] if launch.folds else []
    return Invocation([*launch.args[:at], *ours, *launch.args[at:]])


def user_file(launch: Launch) -> Path:
    return launch.folder("CODEX_HOME", "~/.codex") / "config.toml"


def set_up(launch: Launch, text: str) -> str:
    """Edit one line and add one table, which keeps the file's comments and layout."""
    key, upstream = _base_url(launch)
    url = launch.through(upstream)
    value = f"{json.dumps(url)}  # By `foldline setup codex`. Add --undo to take it back."
    found = re.finditer(r"""base_url\s*=\s*(["'])[^\r\n]*?\1""", text)
    edits = [f"{text[: m.start()]}base_url = {value}{text[m.end() :]}" for m in found]
    command, *args = [*_SHELL, *FOLDLINE] if os.name == "posix" else FOLDLINE
    keeper = {
        "command": command,
        "args": [*args, "start", "--mcp"],
        "env_vars": [*_INHERITED, *(n for n in launch.environ if n.startswith("FOLDLINE_"))],
        "required": True,
        "startup_timeout_sec": 60,
    }
    lines = (f"{name} = {json.dumps(v, ensure_ascii=False)}\n" for name, v in keeper.items())
    table = f"\n[{_KEEPER}]\n{''.join(lines)}"
    for edit in (*edits, f"{key} = {value}\n{text}"):
        with suppress(tomllib.TOMLDecodeError):
            if _flattened(tomllib.loads(edit)) == _flattened(tomllib.loads(text)) | {key: url}:
                tomllib.loads(edit + table)
                return edit + table
    raise FoldlineError(
        f"Cannot edit {user_file(launch)}. Give {key} a line of its own, and each MCP server "
        "a table."
    )


def without_ours(before: str, after: str, now: str) -> str:
    """Compare lines without their ends, which an editor may have changed."""
    old, new = before.splitlines(), after.rpartition(f"[{_KEEPER}]")[0].splitlines()
    # One line was replaced, or one was added.
    at = next(i for i, line in enumerate(new) if old[i : i + 1] != [line])
    ours, end = new[at], r"(?:\r?\n|\Z)"
    table = rf"\[{_KEEPER}\](?:\r?\n\w+ *=[^\r\n]*)*"
    # A line break came with the table. Keep it where it alone ends the line before.
    now = re.sub(rf"(?<=\n)\r?\n{table}{end}|\r?\n{table}(?:\r?\n\Z)?", "", now)
    if sum(map(bool, new)) > sum(map(bool, old)):
        now = re.sub(re.escape(ours) + end, "", now)
    else:
        now = now.replace(ours, old[at])
    for left in (*re.findall(r'http://127[^"]*', ours)[:1], _KEEPER, '"--mcp"'):
        if left in now and left not in before:
            raise FoldlineError(
                f"Foldline's lines in config.toml were edited. Remove {left} by hand."
            )
    return now


def _base_url(launch: Launch) -> tuple[str, str]:
    """The dotted key that holds the base URL, and the upstream."""
    config = _config(launch)
    provider = as_text(config.get("model_provider")) or "openai"
    prefix = f"model_providers.{provider}."
    own = any(key.startswith(prefix) for key in config) and re.fullmatch(r"[\w-]+", provider)
    if "--oss" in launch.args or not (own or provider == "openai"):
        raise FoldlineError(
            "This Codex provider cannot be redirected. Define one under [model_providers] in its "
            "config.toml, and name it as model_provider."
        )
    key = "openai_base_url" if provider == "openai" else f"{prefix}base_url"
    upstream = launch.upstream or as_text(config.get(key))
    if not upstream:
        if provider != "openai" or "chatgpt_base_url" in config:
            raise unknown("Codex's base URL is not known")
        upstream = _by_login(launch)
    return key, launch.behind(upstream)


def _by_login(launch: Launch) -> str:
    status = launch.ask("login", "status")
    said, environ = status.stdout + status.stderr, launch.environ
    if not environ.get("OPENAI_BASE_URL"):  # Only some versions of Codex read it.
        if "using ChatGPT" in said and not environ.get("CODEX_API_KEY"):
            return _CHATGPT
        if status.returncode == 0 and "API key" in said and "Bedrock" not in said:
            return PRESETS["openai"]
    raise unknown("Whether Codex would call ChatGPT, OpenAI's API or another host is not known")


def _config(launch: Launch) -> Json:
    """Codex's settings by dotted key. Later layers override earlier ones."""
    home = user_file(launch).parent
    config = _flattened(read_config(Path("/etc/codex/config.toml")))
    if "--ignore-user-config" not in launch.args:
        config |= _flattened(read_config(home / "config.toml"))
    if profile := launch.flag("--profile", "-p") or as_text(config.get("profile")):
        older = f"profiles.{profile}."
        config |= {k.removeprefix(older): v for k, v in config.items() if k.startswith(older)}
        config |= _flattened(read_config(home / f"{profile}.config.toml"))
    for _, setting in launch.flags("--config", "-c"):
        key, _, text = setting.partition("=")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text.strip()
        config |= _flattened({key.strip(): value})
    return config


def _flattened(table: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for key, value in table.items():
        flat |= _flattened(value, f"{prefix}{key}.") if as_dict(value) else {prefix + key: value}
    return flat
