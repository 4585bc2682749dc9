"""`foldline setup`: change one file of an agent's so that it calls the standing proxy."""

import difflib
import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from foldline._base import paths, proxies
from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import as_dict, parsed
from foldline._base.settings import Files, load
from foldline._cli.launch import claude, codex, opencode, pi, qwen, standing
from foldline._cli.launch.base import Launch, past_http_proxy, read_config
from foldline._cli.launch.standing import UNDER_RUN
from foldline._cli.options import Flags
from foldline._cli.output import plain

_BOM = "\ufeff"
# Each has `user_file`, and `set_up`, which edits that file's text or, for _JSON, its value.
_AGENTS = {"claude": claude, "codex": codex, "opencode": opencode, "pi": pi, "qwen": qwen}
_JSON = ("claude", "qwen")


def apply(flags: Flags, agent: str, yes: bool) -> int:
    """A second `setup` replaces the first one's change."""
    if agent not in _AGENTS:
        raise FoldlineError(
            f"`setup` knows {', '.join(_AGENTS)}. Give another agent the base URL that "
            "`foldline start --upstream URL` prints, or use `foldline run`."
        )
    # Claude Code's settings can hold these variables, and qwen-code ignores them.
    if agent not in ("claude", "qwen") and past_http_proxy(os.environ):
        raise FoldlineError(
            f"{agent} would send its calls for Foldline, and their key, to your HTTP proxy. "
            "First add 127.0.0.1 to NO_PROXY and no_proxy, wherever you set that proxy."
        )
    config = flags.config or standing.read().flags.get("config") or Files.find(None).trusted
    settings = load(flags.values, os.environ, Files(Path(config) if config else None)).settings
    given = settings.upstream if flags.values["upstream"] else None
    program, environ = shutil.which(agent) or agent, {**os.environ, UNDER_RUN: "1"}
    was_running, proxy = standing.running(), standing.ensure(flags, remember=bool(flags.config))
    # From the home folder, so that no project's settings become the user's own.
    os.chdir(Path.home())
    try:
        launch = Launch(program, [], environ, given, proxy.address, standing=standing.named())
        if not _change(agent, launch, yes):
            return 1
    finally:
        if not was_running and agent not in standing.read().setups:
            standing.stop()
    print(f"Done. Restart {agent}. `foldline setup {agent} --undo` takes this back.")
    return 0


def _change(agent: str, launch: Launch, yes: bool) -> bool:
    path = _AGENTS[agent].user_file(launch).resolve()  # Keep a link into a repository of dotfiles.
    now, earlier = _read(path), standing.read().setups.get(agent)
    if earlier and earlier["path"] != str(path):
        raise FoldlineError(f"{agent} is set up already, in {earlier['path']}. First add --undo.")
    before, edit = _restored(agent, earlier, now) if earlier else now, _AGENTS[agent].set_up
    if agent in _JSON:
        read_config(path)  # It refuses a file that is not JSON.
        after = _dumped(edit(launch, as_dict(_parsed(before))), before or "")
    else:
        after = _styled(edit(launch, (before or "").removeprefix(_BOM)), before or "")
    print(f"{agent} will call {', '.join(launch.named.values())} through Foldline.")
    if after != now and not _agreed(agent, path, now, after, yes):
        return False
    standing.add(launch.named.values())
    # The copy is durable before the file changes.
    _record(agent, {"path": str(path), "before": before, "after": after})
    try:
        _write(path, now, after)
    except FoldlineError:
        _record(agent, earlier)
        raise
    return True


def undo(agent: str, yes: bool) -> int:
    if not (setup := standing.read().setups.get(agent)):
        raise FoldlineError(f"{agent} was not set up by Foldline.")
    path = Path(setup["path"])
    restored = _restored(agent, setup, now := _read(path))
    if restored != now:
        if not _agreed(agent, path, now, restored, yes):
            return 1
        _write(path, now, restored)
    _record(agent, None)
    print(f"Done. Restart {agent}. The standing proxy runs until `foldline stop`.")
    return 0


def _record(agent: str, setup: dict[str, Any] | None) -> None:
    with standing.changing() as record:
        record.setups = {
            name: each for name, each in (record.setups | {agent: setup}).items() if each
        }


def _restored(agent: str, setup: dict[str, Any], now: str | None) -> str | None:
    """The file without our change, even if the agent or the user has edited it since."""
    before: str | None = setup["before"]
    if now in (setup["after"], before):
        return before
    fate = "stay" if agent in (*_JSON, "codex") else "are lost"
    print(f"{setup['path']} has changed since `setup`. Those changes {fate}.")
    if now and agent == "codex":
        texts = ((text or "").removeprefix(_BOM) for text in (before, setup["after"], now))
        return _BOM * now.startswith(_BOM) + codex.without_ours(*texts)
    if now and agent in _JSON:
        kept = read_config(Path(setup["path"]))
        text = _dumped(_reverted(_parsed(before) or {}, _parsed(setup["after"]), kept), now)
        # An entry of a list that was edited or copied still holds our base URL.
        for url in standing.named().values():
            ours = paths.through(f"http://127.0.0.1:{standing.read().port}", url)
            text = text.replace(json.dumps(ours), json.dumps(url))
        return text
    return now and before


def _reverted(before: Any, after: Any, now: Any) -> Any:
    """A three-way merge of JSON values. None is a value that is absent."""
    if now == after:
        return before
    if isinstance(now, list) and isinstance(after, list):
        # We changed items in place, or added some at the end.
        olds = before or []
        kept_items = (item for item in now if item not in after[len(olds) :] or item in olds)
        return [olds[after.index(item)] if item in after else item for item in kept_items]
    if not (isinstance(now, dict) and isinstance(after, dict)):
        return now
    was, kept = as_dict(before), dict(now)
    for key in now.keys() & after.keys():
        if was.get(key) != after[key]:
            kept[key] = _reverted(was.get(key), after[key], now[key])
            if kept[key] is None:
                del kept[key]
    return kept


def _agreed(agent: str, path: Path, before: str | None, after: str | None, yes: bool) -> bool:
    # No context: the lines beside ours may hold a key.
    old, new = ((text or "").removeprefix(_BOM).splitlines() for text in (before, after))
    if agent in _JSON and before and after:
        # In one layout, or a file that was written on one line would be shown whole.
        old, new = (_dumped(_parsed(text), "").splitlines() for text in (before, after))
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


def _parsed(text: str | None) -> Any:
    return parsed((text or "").removeprefix(_BOM))


def _dumped(settings: Any, like: str) -> str:
    indent = found[1] if (found := re.search(r'\n([ \t]+)"', like)) else "  "
    return _styled(json.dumps(settings, indent=indent, ensure_ascii=False) + "\n", like)


def _styled(text: str, like: str) -> str:
    """With that file's byte order mark, and its line ends if they are all CRLF."""
    if like.count("\r\n") == like.count("\n") > 0:
        text = re.sub(r"\r?\n", "\r\n", text)
    return _BOM * like.startswith(_BOM) + text
