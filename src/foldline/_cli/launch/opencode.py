"""opencode, which is asked for its configuration, since that has many layers."""

import json
import re
import tempfile
from pathlib import Path

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import Json, as_dict, as_text
from foldline._cli.launch import providers
from foldline._cli.launch.base import VENDORS, Invocation, Launch

_INLINE = "OPENCODE_CONFIG_CONTENT"
# Where each built-in provider leads unless it is configured.
_USUAL = VENDORS | {"anthropic": VENDORS["anthropic"] + "/v1"}
_FOR_SETUP = """export const Foldline = async () => ({
  async config(config) {
    if (!started()) return;
    const { OPENAI_BASE_URL: openai, ANTHROPIC_BASE_URL: anthropic } = process.env;
    const variables = { openai, anthropic };
    for (const [name, [was, baseURL]] of Object.entries(moved)) {
      const provider = config.provider?.[name] ?? {};
      const own = provider.options?.baseURL || provider.api || variables[name];
      // A provider that now has another host has that host's key too.
      if ((own || usual[name]) !== was) continue;
      provider.options = { ...provider.options, baseURL };
      (config.provider ??= {})[name] = provider;
    }
  },
  "chat.message": async () => void started(),
});
"""


def invocation(launch: Launch) -> Invocation:
    if not isinstance(inline := jsonutil.parsed(launch.environ.get(_INLINE) or "{}"), dict):
        raise FoldlineError(f"{_INLINE} must hold plain JSON.")
    bases, limits = _bases(launch), _limits(launch) if launch.folds else {}
    for name, url in bases.items():
        provider = inline.setdefault("provider", {}).setdefault(name, {})
        provider.setdefault("options", {})["baseURL"] = launch.through(url, sole=name in limits)
        # It compacts near a model's input limit. Its one switch would cover other providers too.
        for model, limit in limits.get(name, {}).items():
            entry = provider.setdefault("models", {}).setdefault(model, {})
            entry["limit"] = limit | {"input": 10**9}
    return Invocation(launch.args, {_INLINE: json.dumps(inline)})


def user_file(launch: Launch) -> Path:
    return launch.folder("XDG_CONFIG_HOME", "~/.config") / "opencode/plugins/foldline.js"


def set_up(launch: Launch, _: str) -> str:
    return providers.script(launch, "opencode", _bases(launch), _USUAL) + _FOR_SETUP


def _ask(launch: Launch, *args: str) -> str:
    # It exits with a lock held in its state folder, for which its next start would wait a minute.
    with tempfile.TemporaryDirectory() as state:
        return launch.ask(*args, XDG_STATE_HOME=state).stdout


def _bases(launch: Launch) -> dict[str, str]:
    if not isinstance(config := jsonutil.parsed(_ask(launch, "debug", "config")), dict):
        raise FoldlineError("`opencode debug config` must give plain JSON.")
    bases, configured = dict(_USUAL), as_dict(config.get("provider"))
    for name in ("openai", "anthropic"):
        bases[name] = launch.environ.get(f"{name.upper()}_BASE_URL") or bases[name]
    for name, provider in configured.items():
        own = as_dict(as_dict(provider).get("options")).get("baseURL")
        bases[name] = as_text(own or as_dict(provider).get("api")) or bases.get(name, "")
    named, default = launch.flag("--model", "-m"), as_text(config.get("model"))
    return providers.choose(launch, bases, providers.of(named), providers.of(default), configured)


def _limits(launch: Launch) -> dict[str, dict[str, Json]]:
    """Each usable model's, by provider. A configuration must give a model's limits in full."""
    limits: dict[str, dict[str, Json]] = {}
    listed = _ask(launch, "models", "--verbose")
    for provider, model, details in re.findall(r"(?ms)^([^/\s]+)/(\S+)\n(\{$.*?^\})", listed):
        if limit := as_dict(as_dict(jsonutil.parsed(details)).get("limit")):
            limits.setdefault(provider, {})[model] = limit
    return limits
