"""The types and helpers that each agent's launcher uses."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from foldline._base import paths
from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import Json, as_dict, as_dicts
from foldline._base.settings import PRESETS, validate

# For an agent's hooks: an editor's PATH may lack `foldline`. -P keeps a project's modules out.
FOLDLINE = (sys.executable, "-P", "-m", "foldline")
START_HOOK = shlex.join([*FOLDLINE, "start", "--hook"])
# Said by the shell, where Foldline itself cannot run. It holds nothing that a shell would expand.
IF_GONE = "If Foldline was moved or removed, install it and run: foldline setup AGENT [--undo]"
VENDORS = {name: PRESETS[name] for name in ("openai", "anthropic", "deepseek", "openrouter")}
# A base URL with no placeholder and no secret in it.
PLAIN_URL = re.compile(r"https?://[\w.-]+(:\d+)?(/[\w./~-]*)?")


@dataclass(frozen=True)
class Launch:
    """An agent as its user would start it."""

    program: str
    args: Sequence[str]
    environ: Mapping[str, str]
    # From --upstream.
    upstream: str | None
    # The proxy's.
    address: str
    # A private folder that lasts as long as the agent runs.
    scratch: Path = Path()
    # False if Foldline only relays, so that the agent must go on compacting by itself.
    folds: bool = True
    # By name: the upstreams that `through` was asked for, which the proxy must serve.
    named: dict[str, str] = field(default_factory=dict)
    # By name: those of the standing proxy, at which `setup` may have pointed the agent.
    standing: Mapping[str, str] = field(default_factory=dict)

    def through(
        self, base_url: str, *, sole: bool = False, marks: Collection[str] | None = None
    ) -> str:
        """The base URL that leads there through the proxy. `sole`: only Foldline compacts."""
        origin = f"{Path(self.program).name}'s own set-up"
        url = validate({"upstream": self.behind(base_url)}, {"upstream": origin}).upstream
        assert url
        self.named[paths.name_of(url)] = url
        return paths.through(self.address, url, sole=sole, marks=marks)

    def behind(self, base_url: str) -> str:
        """The real upstream, if this URL leads through the standing proxy."""
        match = paths.NAMED.search(base_url)
        return self.standing.get(match["name"], base_url) if match else base_url

    def folder(self, variable: str, default: str) -> Path:
        return Path(self.environ.get(variable) or default).expanduser()

    def flags(self, *names: str) -> list[tuple[int, str]]:
        """Each value of a flag, with the index of the argument after it."""
        found = []
        for i, arg in enumerate(self.args):
            if arg == "--":
                break
            for name in names:
                if arg == name and i + 1 < len(self.args):
                    found.append((i + 2, self.args[i + 1]))
                elif arg.startswith(f"{name}=") or (len(name) == 2 and arg.startswith(name)):
                    found.append((i + 1, arg.removeprefix(name).removeprefix("=")))
        return found

    def flag(self, *names: str) -> str:
        return next((value for _, value in reversed(self.flags(*names))), "")

    def ask(self, *args: str, **variables: str) -> subprocess.CompletedProcess[str]:
        """Run the agent to ask for its configuration, so that its credentials are never read."""
        try:
            return subprocess.run(
                [self.program, *args],
                env={**self.environ, **variables},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=60,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            command = " ".join([Path(self.program).name, *args])
            raise FoldlineError(f"`{command}` failed ({type(error).__name__}).") from None


@dataclass(frozen=True)
class Invocation:
    """The arguments and variables that send the agent's requests through the proxy."""

    args: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)
    # Claude Code's, which its background sessions go on reading.
    settings_file: Path | None = None


def with_hooks(settings: Json, command: str) -> Json:
    """Hooks in the form of Claude Code and qwen-code. One that exits with 2 stops the prompt."""
    ours = {"type": "command", "command": command}
    hooks = dict(as_dict(settings.get("hooks")))
    for event in ("SessionStart", "UserPromptSubmit"):
        hooks[event] = [*as_dicts(hooks.get(event)), {"hooks": [ours]}]
    return settings | {"hooks": hooks}


def unknown(why: str) -> FoldlineError:
    return FoldlineError(
        f"{why}, so say where its requests go: foldline run --upstream URL -- AGENT ARGS..."
    )


def past_http_proxy(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables to change, or an HTTP proxy would be sent our calls, with their key."""
    changed = {}
    if any(environ[n] for n in environ if n.lower() in ("http_proxy", "https_proxy", "all_proxy")):
        for name, twin in (("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")):
            hosts = environ.get(name) or environ.get(twin) or ""
            if hosts != "*" and "127.0.0.1" not in re.split(r"[,\s]+", hosts):
                changed[name] = f"{hosts},127.0.0.1".lstrip(",")
    return changed


def read_config(path: Path) -> Json:
    """An unreadable file is an error, since it may name another upstream."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return as_dict(tomllib.loads(text) if path.suffix == ".toml" else json.loads(text or "{}"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise FoldlineError(f"Cannot read {path}: {error}") from None


def for_messages(upstream: str) -> str:
    """DeepSeek serves Messages under a path of its own."""
    deepseek = PRESETS["deepseek"]
    return f"{deepseek}/anthropic" if paths.same_server(upstream, deepseek) else upstream


def refuse_dotenv(names: Sequence[str], *folders: Path) -> None:
    """Our variable would outrank such a file's, and send its key to another host."""
    for file in (folder / ".env" for folder in folders):
        for name in names:
            if file.is_file() and name.encode() in file.read_bytes():
                raise unknown(f"{file} may set {name}")
