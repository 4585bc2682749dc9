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

_BOM = "\ufeff"
_SCRIPT = """// Written by `foldline setup %(agent)s`, and removed by the same with --undo.
import { spawnSync } from "node:child_process";
import fs from "node:fs";

const [program, ...args] = %(start)s;
// Each provider's base URL, and the one that leads there through Foldline.
const moved = %(moved)s;
// Where a provider leads if nothing gives it a base URL.
const usual = %(usual)s;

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
    if ((own?.[name]?.baseUrl || usual[name]) === was) pi.registerProvider(name, { baseUrl });
  }
  pi.on("before_agent_start", () => void started());
}
"""
_OPENCODE = """export const Foldline = async () => ({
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
    launch = Launch(program, [], environ, given, Path(), standing=standing.named())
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
                record.setups[agent]["upstream_given"] = bool(given)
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
        fate = "go with it" if path.suffix == ".js" else "stay"
        print(f"{path} has changed since. Those changes {fate}.")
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
        # Its compaction stays on: a project's own base URL outranks this one, and gets no folds.
        ours = claude.variables(launch, address, upstream, settings, sole=False)
        own = as_dict(settings.get("env"))
        # Ours go first: a comma after the last line would put that line, maybe a key, in the diff.
        added = {name: value for name, value in ours.items() if name not in own}
        new = claude.with_hooks(settings | {"env": added | own | ours})
        new.setdefault("statusLine", claude.STATUS_LINE)
        if not claude.base_url(settings):
            print(
                f"This outranks {claude.BASE_URL} in your shell, so a prompt is stopped if that is "
                f"not {upstream}. For another provider, use `foldline run -- claude`."
            )
        return _dumped(new, _read(path) or "")

    return path, text_for


def _codex(launch: Launch) -> Change:
    path, (key, upstream) = launch.folder("CODEX_HOME", "~/.codex"), codex.base_url(launch)
    path /= "config.toml"
    config, text = codex.flattened(read_config(path)), (_read(path) or "").removeprefix(_BOM)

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
                    return _styled(edit + hook, _read(path) or "")
        raise FoldlineError(
            f"Cannot edit {path}. Give {key} a line of its own, and each hook a table."
        )

    return path, text_for


def _opencode(launch: Launch) -> Change:
    path = launch.folder("XDG_CONFIG_HOME", "~/.config") / "opencode/plugins/foldline.js"
    bases = agents.opencode_providers(launch)[1]
    return path, _script(launch, "opencode", bases, agents.OPENCODE_BASES, _OPENCODE)


def _pi(launch: Launch) -> Change:
    home = launch.folder("PI_CODING_AGENT_DIR", "~/.pi/agent").absolute()
    body = _PI % json.dumps(str(home / "models.json"))
    return home / "extensions/foldline.js", _script(
        launch, "pi", agents.pi_providers(launch)[1], agents.PI_BASES, body
    )


def _script(
    launch: Launch, agent: str, bases: dict[str, str], usual: dict[str, str], body: str
) -> Callable[[str], str]:
    def text_for(address: str) -> str:
        moved = {name: [url, launch.through(address, url)] for name, url in bases.items()}
        start = json.dumps([*FOLDLINE, "start", "--hook"])
        values = {"agent": agent, "start": start, "moved": json.dumps(moved, indent=2)}
        return (
            _SCRIPT % (values | {"under_run": UNDER_RUN, "usual": json.dumps(usual, indent=2)})
            + body
        )

    return text_for


def _without_ours(path: Path, before: str | None, after: str, now: str) -> str | None:
    """Take our change out of a file that the agent or the user has edited since."""
    if path.suffix == ".js":
        return before
    if path.suffix == ".json":
        was = parsed((before or "{}").removeprefix(_BOM)) or {}
        return _dumped(_reverted(was, parsed(after.removeprefix(_BOM)), read_config(path)), now)
    return _without_codex_lines(path, before or "", after, now)


def _without_codex_lines(path: Path, before: str, after: str, now: str) -> str:
    """Compare lines without their ends, which an editor may have changed."""
    old, (*new, header, hook) = (text.removeprefix(_BOM).splitlines() for text in (before, after))
    # One line was replaced, or one was added.
    at = next(i for i, line in enumerate(new) if old[i : i + 1] != [line])
    ours, end = new[at], r"(?:\r?\n|\Z)"
    table = rf"{re.escape(header)}{end}{re.escape(hook)}"
    # A line break came with the hook. Keep it where it alone ends the line before.
    now = re.sub(rf"(?<=\n)\r?\n{table}{end}|\r?\n{table}(?:\r?\n\Z)?", "", now)
    if sum(map(bool, new)) > sum(map(bool, old)):
        now = re.sub(re.escape(ours) + end, "", now)
    else:
        now = now.replace(ours, old[at])
    for left in (*re.findall(r'http://127[^"]*', ours)[:1], "foldline start --hook"):
        if left in now and left not in before:
            raise FoldlineError(f"Foldline's lines in {path} were edited. Remove {left} by hand.")
    return now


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
    old, new = ((text or "").removeprefix(_BOM).splitlines() for text in (before, after))
    if path.suffix == ".json" and before and after:
        # In one layout, or a file that was written on one line would be shown whole.
        old, new = (_dumped(parsed("\n".join(lines)), "").splitlines() for lines in (old, new))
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


def _dumped(settings: Any, like: str) -> str:
    indent = found[1] if (found := re.search(r'\n([ \t]+)"', like)) else "  "
    return _styled(json.dumps(settings, indent=indent, ensure_ascii=False) + "\n", like)


def _styled(text: str, like: str) -> str:
    """With that file's byte order mark, and its line ends if they are all CRLF."""
    if like.count("\r\n") == like.count("\n") > 0:
        text = re.sub(r"\r?\n", "\r\n", text)
    return _BOM * like.startswith(_BOM) + text


_AGENTS: dict[str, Callable[[Launch], Change]] = {
    "claude": _claude,
    "codex": _codex,
    "opencode": _opencode,
    "pi": _pi,
}
