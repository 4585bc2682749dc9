"""The pages for background work: the jobs, and the memory that they write."""

import shlex
from typing import TYPE_CHECKING

from foldline._base import jsonutil
from foldline._base.errors import NotFound
from foldline._base.history import span_handle
from foldline._base.jsonutil import Json
from foldline._engine import Core
from foldline._serve.inspector import listing
from foldline._serve.inspector.query import Query
from foldline._store.jobs import counts, listed
from foldline._store.tenants import memory_flags

if TYPE_CHECKING:
    from foldline.memory import Commit, Memory

_MOST_JOBS, _MOST_COMMITS = 200, 100


def jobs(core: Core, query: Query) -> Json:
    rows = listed(core.store, _MOST_JOBS)
    about = listing.describe(core.store, list({row["conversation"] for row in rows}))
    for row in rows:
        span = range(row.pop("start"), row.pop("stop"))
        row["result"] = _result_text(row["result"])
        row["handles"] = span_handle(span) if span else ""
        row["title"] = about.get(row["conversation"], {}).get("title", "")
    return {"counts": counts(core.store), "rows": rows, "on": core.settings.summarizer != "off"}


def memory(core: Core, query: Query) -> Json:
    if not core.settings.memory:
        return {"on": False}
    found = _memory(core)
    return {
        "on": True,
        "files": [file._asdict() for file in found.files()],
        "waiting": [_commit(each) | _commands(found, each) for each in found.waiting()],
        "log": list(map(_commit, found.log(limit=_MOST_COMMITS))),
    }


def memory_file(core: Core, query: Query) -> Json:
    found, name = _memory(core), query.text("name")
    log = found.log(name, limit=_MOST_COMMITS)
    return {"name": name, "text": found.read(name), "log": list(map(_commit, log))}


def memory_diff(core: Core, query: Query) -> Json:
    return {"diff": _memory(core).diff(query.text("id"))}


def _memory(core: Core) -> "Memory":
    if core.memory is None:
        raise NotFound("No memory folder is set.")
    return core.memory


def _commit(commit: "Commit") -> Json:
    return commit._asdict() | {"source": commit.source._asdict()}


def _commands(memory: "Memory", waiting: "Commit") -> Json:
    """The shell commands that decide on a change, since the inspector only reads."""
    rest = shlex.join([waiting.id, *memory_flags(memory.folder)])
    return {"accept": f"foldline memory accept {rest}", "decline": f"foldline memory revert {rest}"}


def _result_text(result: str) -> str:
    """The strings in a job's result, whose JSON shape depends on the kind of job."""
    return "\n".join(filter(None, jsonutil.strings(jsonutil.parsed(result))))[:4000]
