"""What is done between requests: the jobs, and the memory that they write."""

from typing import TYPE_CHECKING

from foldline._base import jsonutil
from foldline._base.errors import NotFound
from foldline._base.history import span_handle
from foldline._base.jsonutil import Json
from foldline._engine import Core
from foldline._serve.inspector import listing
from foldline._serve.inspector.query import Query

if TYPE_CHECKING:
    from foldline.memory import Commit, Memory

_MOST_JOBS, _MOST_COMMITS = 200, 100
_FIELDS = ["conversation", "point", "kind", "start", "stop", "state", "tries", "due", "queued"]


def jobs(core: Core, query: Query) -> Json:
    """Those not yet done come first."""
    with core.store.db.reading() as db:
        counts = db.execute("SELECT state, count(*) FROM jobs GROUP BY state").fetchall()
        found = db.execute(
            f"SELECT result, {', '.join(_FIELDS)} FROM jobs"
            f" ORDER BY state NOT IN ('queued', 'running'), queued DESC LIMIT {_MOST_JOBS}"
        ).fetchall()
    rows: list[Json] = [
        dict(zip(_FIELDS, row, strict=True)) | {"result": _said(r)} for r, *row in found
    ]
    about = listing.describe(core.store, list({row["conversation"] for row in rows}))
    for row in rows:
        span = range(row.pop("start"), row.pop("stop"))
        row["handles"] = span_handle(span) if span else ""
        row["title"] = about.get(row["conversation"], {}).get("title", "")
    return {"counts": dict(map(tuple, counts)), "rows": rows, "on": bool(core.settings.summarizer)}


def memory(core: Core, query: Query) -> Json:
    if not core.settings.memory:
        return {"on": False}
    found = _memory(core)
    return {
        "on": True,
        "files": [file._asdict() for file in found.files()],
        "waiting": list(map(_commit, found.waiting())),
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


def _said(result: str) -> str:
    """A job's result is JSON of its own shape. Its words are what a reader wants."""
    return "\n".join(filter(None, jsonutil.strings(jsonutil.parsed(result))))[:4000]
