"""`foldline setup`: change one file of an agent's so that it calls the standing proxy."""

import difflib
import json
import os
import re
import shutil
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from foldline._base import proxies
from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import as_dict, parsed
from foldline._base.settings import Files, load
from foldline._cli.launch import agents, claude, codex, standing
from foldline._cli.launch.base import FOLDLINE, START_HOOK, Launch, read_config
from foldline._cli.launch.standing import UNDER_RUN
from foldline._cli.options import Flags
from foldline._cli.output import plain

# The file, and its new text given the proxy's address.
Change = tuple[Path, Callable[[str], str]]

_SCRIPT = """// Written by `foldline setup %(agent)s`, and removed by the same with --undo.
import { spawnSync } from "node:child_process";
import fs from "node:fs";

const [program, ...args] = %(start)s;
// Each provider's base URL, and the one that leads there through Foldline.
const moved = %(moved)s;

// If Foldline cannot start, say why, and leave the providers as they are.
function started() {
  if (process.env.%(under_run)s) return false;
  const { status, stderr, error } = spawnSync(program, args, { encoding: "utf8" });
  if (status !== 0) console.error(`Foldline did not start: ${stderr || error}`);
  return status === 0;
}

"""
_CODEX_HOOK = """
[[hooks.UserPromptSubmit]]
hooks = [{ type = "command", command = %s }]
"""
_PI = """export default function (pi) {
  if (!started()) return;
  const models = %s;
  const own = fs.existsSync(models) ? JSON.parse(fs.readFileSync(models, "utf8")).providers : {};
  for (const [name, [was, baseUrl]] of Object.entries(moved)) {
    // A provider that now has another host has that host's key too.
    if ((own?.[name]?.baseUrl ?? was) === was) pi.registerProvider(name, { baseUrl });
  }
  pi.on("before_agent_start", () => void started());
}
"""
_OPENCODE = """export const Foldline = async () => ({
  async config(config) {
    if (!started()) return;
    for (const [name, [was, baseURL]] of Object.entries(moved)) {
      const provider = ((config.provider ??= {})[name] ??= {});
      // A provider that now has another host has that host's key too.
      if ((provider.options?.baseURL ?? provider.api ?? was) !== was) continue;
      provider.options = { ...provider.options, baseURL };
    }
  },
  "chat.message": async () => void started(),
});
"""


def apply(flags: Flags, agent: str, yes: bool) -> int:
    if agent not in _AGENTS:
        raise FoldlineError(
            f"`setup` knows {', '.join(_AGENTS)}. Give another agent the base URL that "
            "`foldline start --upstream URL` prints, or use `foldline run`."
        )
    if (record := standing.read()).setups.get(agent):
        raise FoldlineError(f"{agent} is set up already. To change that, first add --undo.")
    config = flags.config or record.flags.get("config") or Files.find(None).trusted
    settings = load(flags.values, os.environ, Files(Path(config) if config else None)).settings
    given = settings.upstream if flags.values["upstream"] else None
    program, environ = shutil.which(agent) or agent, {**os.environ, UNDER_RUN: "1"}
    launch = Launch(
        program, [], environ, given, Path(), settings.enabled, standing=standing.named()
    )
    # From the home folder, so that no project's settings become the user's own.
    os.chdir(Path.home())
    path, text_for = _AGENTS[agent](launch)
    path = path.resolve()  # Keep a link into a repository of dotfiles.
    before = _read(path)
    was_running, proxy = standing.running(), standing.ensure(flags, remember=bool(flags.config))
    try:
        after = text_for(proxy.address)
        print(f"{agent} will call {', '.join(launch.named.values())} through Foldline.")
        agreed = _agreed(path, before, after, yes)
        if agreed:
            standing.add(launch.named.values())
            # The copy is durable before the file changes.
            with standing.changing() as record:
                record.setups[agent] = {"path": str(path), "before": before, "after": after}
            try:
                _write(path, before, after)
            except FoldlineError:
                with standing.changing() as record:
                    del record.setups[agent]
                raise
    finally:
        if not was_running and agent not in standing.read().setups:
            standing.stop()
    if agreed:
        print(f"Done. Restart {agent}. `foldline setup {agent} --undo` takes this back.")
        if agent == "codex":
            print("Trust the new hook in Codex (/hooks): it starts Foldline after a reboot.")
    return 0 if agreed else 1


def undo(agent: str, yes: bool) -> int:
    if not (setup := standing.read().setups.get(agent)):
        raise FoldlineError(f"{agent} was not set up by Foldline.")
    path = Path(setup["path"])
    now, restored = _read(path), setup["before"]
    if now not in (setup["after"], restored):
        restored = now and _without_ours(path, setup["before"], setup["after"], now)
        print(f"{path} has changed since. Those changes stay.")
    if restored != now:
        if not _agreed(path, now, restored, yes):
            return 1
        _write(path, now, restored)
    with standing.changing() as record:
        del record.setups[agent]
    print(f"Done. Restart {agent}. The standing proxy runs until `foldline stop`.")
    return 0


def _claude(launch: Launch) -> Change:
    settings = read_config(path := claude.user_file(launch))
    upstream = claude.upstream_of(launch, settings)

    def text_for(address: str) -> str:
        ours = claude.variables(launch, address, upstream, settings)
        new = claude.with_hooks(settings | {"env": as_dict(settings.get("env")) | ours})
        new.setdefault("statusLine", claude.STATUS_LINE)
        return _dumped(new)

    return path, text_for


def _codex(launch: Launch) -> Change:
    path, (key, upstream) = launch.folder("CODEX_HOME", "~/.codex"), codex.base_url(launch)
    path /= "config.toml"
    config, text = codex.flattened(read_config(path)), (_read(path) or "").removeprefix("\ufeff")

    def text_for(address: str) -> str:
        """Edit one line, which keeps the file's comments and layout."""
        url = launch.through(address, upstream)
        value = f"{json.dumps(url)}  # By `foldline setup codex`. Add --undo to take it back."
        found = re.finditer(r"""base_url\s*=\s*(["'])[^\r\n]*?\1""", text)
        edits = [f"{text[: m.start()]}base_url = {value}{text[m.end() :]}" for m in found]
        hook = _CODEX_HOOK % json.dumps(START_HOOK, ensure_ascii=False)
        for edit in (*edits, f"{key} = {value}\n{text}"):
            with suppress(tomllib.TOMLDecodeError):
                if codex.flattened(tomllib.loads(edit)) == config | {key: url}:
                    tomllib.loads(edit + hook)
                    return edit + hook
        raise FoldlineError(
            f"Cannot edit {path}. Give {key} a line of its own, and each hook a table."
        )

    return path, text_for


def _opencode(launch: Launch) -> Change:
    path = launch.folder("XDG_CONFIG_HOME", "~/.config") / "opencode/plugins/foldline.js"
    return path, _script(launch, "opencode", agents.opencode_providers(launch)[1], _OPENCODE)


def _pi(launch: Launch) -> Change:
    home = launch.folder("PI_CODING_AGENT_DIR", "~/.pi/agent").absolute()
    body = _PI % json.dumps(str(home / "models.json"))
    return home / "extensions/foldline.js", _script(
        launch, "pi", agents.pi_providers(launch)[1], body
    )


def _script(launch: Launch, agent: str, bases: dict[str, str], body: str) -> Callable[[str], str]:
    def text_for(address: str) -> str:
        moved = {name: [url, launch.through(address, url)] for name, url in bases.items()}
        start = json.dumps([*FOLDLINE, "start", "--hook"])
        values = {"agent": agent, "start": start, "moved": json.dumps(moved, indent=2)}
        return _SCRIPT % (values | {"under_run": UNDER_RUN}) + body

    return text_for


def _without_ours(path: Path, before: str | None, after: str, now: str) -> str | None:
    """Take our change out of a file that the agent or the user has edited since."""
    if path.suffix == ".js":
        return before
    if path.suffix == ".json":
        was = parsed((before or "{}").removeprefix("\ufeff")) or {}
        return _dumped(_reverted(was, parsed(after), read_config(path)))
    hook = after[after.rindex(_CODEX_HOOK.partition("]]")[0]) :]
    now, after = now.replace(hook, ""), after.removesuffix(hook)
    old, new = (before or "").splitlines(keepends=True), after.splitlines(keepends=True)
    # One line was replaced, or one was added.
    at = next(i for i, line in enumerate(new) if old[i : i + 1] != [line])
    ours, theirs = new[at], old[at] if len(old) == len(new) else ""
    if ours not in now and (url := re.search(r'http://127[^"]*', ours)) and url[0] in now:
        raise FoldlineError(f"Foldline's line in {path} was edited. Remove {url[0]} by hand.")
    return now.replace(ours, theirs)


def _reverted(before: Any, after: Any, now: Any) -> Any:
    """A three-way merge of JSON values. None is a value that is absent."""
    if now == after:
        return before
    if isinstance(now, list) and isinstance(after, list):
        return [item for item in now if item not in after or item in (before or [])]
    if not (isinstance(now, dict) and isinstance(after, dict)):
        return now
    was, kept = as_dict(before), dict(now)
    for key in now.keys() & after.keys():
        if was.get(key) != after[key]:
            kept[key] = _reverted(was.get(key), after[key], now[key])
            if kept[key] is None:
                del kept[key]
    return kept


def _agreed(path: Path, before: str | None, after: str | None, yes: bool) -> bool:
    # No context: the lines beside ours may hold a key.
    old, new = ((text or "").splitlines() for text in (before, after))
    was, will = (os.devnull if text is None else str(path) for text in (before, after))
    print(plain("\n".join(difflib.unified_diff(old, new, was, will, n=0, lineterm=""))))
    with suppress(EOFError):
        if yes or input("Make this change? [y/N] ").strip().lower() in ("y", "yes"):
            return True
    print("Nothing was changed.")
    return False


def _read(path: Path) -> str | None:
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except (OSError, UnicodeError) as error:
        raise FoldlineError(f"Cannot read {path}: {error}") from None


def _write(path: Path, expected: str | None, text: str | None) -> None:
    if _read(path) != expected:
        raise FoldlineError(f"{path} changed meanwhile, so nothing was written. Try again.")
    if text is None:
        path.unlink()
    else:
        mode = 0o600 if expected is None else path.stat().st_mode & 0o777
        proxies.write_atomically(path, text.encode(), mode)


def _dumped(settings: Any) -> str:
    return json.dumps(settings, indent=2, ensure_ascii=False) + "\n"


_AGENTS: dict[str, Callable[[Launch], Change]] = {
    "claude": _claude,
    "codex": _codex,
    "opencode": _opencode,
    "pi": _pi,
}
