"""pi, whose providers are redirected by an extension."""

import json
from pathlib import Path

from foldline._base.jsonutil import as_dict, as_dicts, as_text
from foldline._cli.launch import providers
from foldline._cli.launch.base import VENDORS, Invocation, Launch, read_config

# Where each built-in provider leads unless it is configured.
_USUAL = VENDORS | {"openai-codex": "https://chatgpt.com/backend-api"}
_FOR_RUN = """export default function (pi) {
  const moved = %s;
  for (const [name, baseUrl] of Object.entries(moved)) pi.registerProvider(name, { baseUrl });
  // pi compacts by itself after a reply and before a prompt. Its event does not say who asked.
  let automatic = false;
  pi.on("input", () => void (automatic = true));
  // After an error it may: Foldline may have found that the prompt cannot fit.
  pi.on("agent_end", ({ messages }) => {
    automatic = !["error", "aborted"].includes(messages.at(-1)?.stopReason);
  });
  pi.on("session_before_compact", ({ preparation: { tokensBefore, settings } }, { model }) => {
    const full = settings.enabled && tokensBefore > model.contextWindow - settings.reserveTokens;
    const cancel = automatic && full && model.baseUrl.includes("/foldline-only/");
    automatic = false;
    if (cancel) return { cancel };
  });
}
"""
_FOR_SETUP = """export default function (pi) {
  if (!started()) return;
  const models = %s;
  const own = fs.existsSync(models) ? JSON.parse(fs.readFileSync(models, "utf8")).providers : {};
  for (const [name, [was, baseUrl]] of Object.entries(moved)) {
    // A provider that now has another host has that host's key too.
    if ((own?.[name]?.baseUrl || usual[name]) === was) pi.registerProvider(name, { baseUrl });
  }
  pi.on("before_agent_start", () => void started());
}
"""


def invocation(launch: Launch) -> Invocation:
    moved = {name: launch.through(url, sole=launch.folds) for name, url in _bases(launch).items()}
    (file := launch.scratch / "foldline.js").write_text(_FOR_RUN % json.dumps(moved))
    return Invocation(["--extension", str(file), *launch.args])


def user_file(launch: Launch) -> Path:
    return _home(launch) / "extensions/foldline.js"


def set_up(launch: Launch, _: str) -> str:
    body = 'import fs from "node:fs";\n\n' + _FOR_SETUP
    models = json.dumps(str(_home(launch) / "models.json"))
    return providers.script(launch, "pi", _bases(launch), _USUAL) + body % models


def _home(launch: Launch) -> Path:
    return launch.folder("PI_CODING_AGENT_DIR", "~/.pi/agent").absolute()


def _bases(launch: Launch) -> dict[str, str]:
    bases = dict(_USUAL)
    own = as_dict(read_config(_home(launch) / "models.json").get("providers"))
    for name, provider in own.items():
        base = as_text(as_dict(provider).get("baseUrl")) or bases.get(name, "")
        models = as_dicts(as_dict(provider).get("models"))
        # All of a provider's models move together, so one spread over two hosts has no base.
        alike = all(model.get("baseUrl", base) == base for model in models)
        bases[name] = base if alike else ""
    named = launch.flag("--provider") or providers.of(launch.flag("--model"))
    default = as_text(read_config(_home(launch) / "settings.json").get("defaultProvider"))
    return providers.choose(launch, bases, named, default, own)
