"""What pi and opencode share: many providers, each sent to its own upstream or left alone."""

import json
from collections.abc import Iterable, Mapping

from foldline._base.errors import FoldlineError
from foldline._base.paths import same_server
from foldline._cli.launch.base import FOLDLINE, PLAIN_URL, Launch, unknown
from foldline._cli.launch.standing import UNDER_RUN

_SCRIPT = """// Written by `foldline setup %(agent)s`, and removed by the same with --undo.
import { spawnSync } from "node:child_process";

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


def choose(
    launch: Launch, bases: Mapping[str, str], named: str, default: str, configured: Iterable[str]
) -> dict[str, str]:
    """The base URLs of the upstream's providers, and of the others that the user configured."""
    upstream = launch.upstream or bases.get(named or default)
    if not upstream:
        raise unknown("The base URL of this agent's provider is not known")
    chosen = {name: url for name, url in bases.items() if same_server(url, upstream)}
    if not chosen and not named:
        raise FoldlineError(
            f"None of this agent's providers has the base URL {upstream}. Add one that has, or "
            "name the one to send there: AGENT --model PROVIDER/MODEL."
        )
    others = {name: bases[name] for name in configured if PLAIN_URL.fullmatch(bases[name])}
    return others | (chosen or {named: upstream})


def of(model: str) -> str:
    return model.partition("/")[0] if "/" in model else ""


def script(launch: Launch, agent: str, bases: Mapping[str, str], usual: Mapping[str, str]) -> str:
    """The start of the file that `setup` writes."""
    moved = {name: [url, launch.through(url)] for name, url in bases.items()}
    return _SCRIPT % {
        "agent": agent,
        "start": json.dumps([*FOLDLINE, "start", "--hook"]),
        "moved": json.dumps(moved, indent=2),
        "usual": json.dumps(usual, indent=2),
        "under_run": UNDER_RUN,
    }
