"""Codex, whose host depends on its provider, its profile and how its user logged in."""

import json
import re
import tomllib
from pathlib import Path

from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import Json, as_dict, as_text
from foldline._base.settings import PRESETS
from foldline._cli.launch.base import Invocation, Launch, Route, read_config, unknown

_CHATGPT = "https://chatgpt.com/backend-api/codex"
# Codex's compaction cannot be turned off. It lowers this limit to 90% of its window.
_COMPACT_LATE = "model_auto_compact_token_limit=1000000000"


def codex(launch: Launch) -> Route:
    key, upstream = base_url(launch)

    def point(address: str) -> Invocation:
        # Put our -c after the user's last: those after a subcommand may replace earlier ones.
        at = max((end for end, _ in launch.flags("--config", "-c")), default=0)
        ours = ["-c", f"{key}={json.dumps(launch.through(address, upstream))}"]
        ours += ["-c", _COMPACT_LATE] if launch.folds else []
        return Invocation([*launch.args[:at], *ours, *launch.args[at:]])

    return upstream, point


def base_url(launch: Launch) -> tuple[str, str]:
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
    home = launch.folder("CODEX_HOME", "~/.codex")
    config = flattened(read_config(Path("/etc/codex/config.toml")))
    if "--ignore-user-config" not in launch.args:
        config |= flattened(read_config(home / "config.toml"))
    if profile := launch.flag("--profile", "-p") or as_text(config.get("profile")):
        older = f"profiles.{profile}."
        config |= {k.removeprefix(older): v for k, v in config.items() if k.startswith(older)}
        config |= flattened(read_config(home / f"{profile}.config.toml"))
    for _, setting in launch.flags("--config", "-c"):
        key, _, text = setting.partition("=")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text.strip()
        config |= flattened({key.strip(): value})
    return config


def flattened(table: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for key, value in table.items():
        flat |= flattened(value, f"{prefix}{key}.") if as_dict(value) else {prefix + key: value}
    return flat
