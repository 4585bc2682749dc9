"""The queue of background jobs. Many processes may claim them, and each claim has one winner."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from foldline._base import jsonutil
from foldline._base.jsonutil import Json
from foldline._base.settings import Settings
from foldline._store.codec import to_name, to_text
from foldline._store.histories import is_stored, resolve
from foldline._store.store import Store
from foldline._wire.request import Request

# A claim lapses unless it is renewed, so a killed process's job is soon taken up again.
LEASE_SECONDS = 15
MEMORY_KINDS = ("flush", "reflection", "thread")
# Notes by the conversation's own model need a request's credential, so nobody claims them.
NOTES = "notes"
_COLUMNS = "name, point, conversation, kind, start, stop, state, tries, person, project, result"
_REPLACED = "point, start, stop, state, tries, person, project, result, due, summarizer"
_LISTED = "conversation, point, kind, start, stop, state, tries, due, queued, result"


class Job(NamedTuple):
    name: str
    # The point of its last message.
    point: str
    conversation: str
    kind: str
    start: int
    stop: int
    # queued, running, done, rejected or failed.
    state: str
    tries: int
    # Whose request queued it. Nobody else is sent its result.
    person: str
    # The working folder, if known. What the job writes to the memory stays in that project.
    project: str
    # Its parameters ("tokens") and, once it has run, its outcome ("text" or "error").
    result: Json

    @property
    def span(self) -> range:
        return range(self.start, self.stop)


class Queue:
    """The jobs that this process may see, in a store shared with differently configured ones.

    Memory jobs belong to one memory folder. Only a worker process runs jobs that were queued for
    another summariser.
    """

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._own_only = store, settings.run_jobs or not settings.named_summarizer
        self._summarizer = jsonutil.content_hash(settings.named_summarizer)[:12]
        folder = os.path.realpath(settings.memory) if settings.memory else ""
        self._suffix = f":{jsonutil.content_hash(folder)[:12]}"

    def job(
        self, kind: str, span: range, request: Request, conversation: str, **asked: object
    ) -> Job:
        point = request.history.points[span.stop - 1]
        name = f"{kind}:{span.start}:{point}" + (self._suffix if kind in MEMORY_KINDS else "")
        ends, whose = (span.start, span.stop), (request.person, to_name(request.project))
        return Job(name, point, conversation, kind, *ends, "queued", 0, *whose, asked)

    def add(self, jobs: Iterable[Job], now: float, *, delay: float = 0, anew: bool = False) -> int:
        """Returns how many were added. With `anew`, a job replaces one of the same name.

        Jobs at forgotten points are skipped.
        """
        kept = _REPLACED.split(", ")
        update = "UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in kept)
        added = 0
        with self._store.db.writing() as db:
            for job in jobs:
                if is_stored(db, job.point):
                    added += db.execute(
                        f"INSERT INTO jobs ({_COLUMNS}, due, queued, summarizer)"
                        f" VALUES ({'?, ' * 13}?)"
                        f" ON CONFLICT (name) DO {update if anew else 'NOTHING'}",
                        (*job[:-1], to_text(job.result), now + delay, now, self._summarizer),
                    ).rowcount
        return added

    def on_chain(self, points: Sequence[str]) -> list[Job]:
        query = f"SELECT {_COLUMNS} FROM jobs WHERE point = ANY(?) ORDER BY stop"
        jobs = map(_job, self._store.rows(query, (list(points),)))
        return [j for j in jobs if j.kind not in MEMORY_KINDS or j.name.endswith(self._suffix)]

    def claim(
        self, now: float, conversations: Sequence[str] | None, summaries: bool = True
    ) -> Job | None:
        """The next job that is due, of any conversation or of those given."""
        kinds = [*MEMORY_KINDS, "summary"] if summaries else list(MEMORY_KINDS)
        query = (
            f"SELECT {_COLUMNS} FROM jobs WHERE state IN ('queued', 'running') AND due <= ?"
            " AND kind = ANY(?) AND (kind = 'summary' OR name LIKE ?)"
            + (" AND summarizer = ?" if self._own_only else "")
            + ("" if conversations is None else " AND conversation = ANY(?)")
            # Flushes come first, since they must not be lost; then summaries, for the next fold.
            + " ORDER BY CASE kind WHEN 'flush' THEN 0 WHEN 'summary' THEN 1 ELSE 2 END,"
            " queued, stop LIMIT 1"
        )
        given: list[object] = [self._summarizer] if self._own_only else []
        given += [] if conversations is None else [list(conversations)]
        values = (now, kinds, f"%{self._suffix}", *given)
        # Check without the write lock first: usually no job is due, and requests need the lock.
        if not self._store.row(query, values):
            return None
        with self._store.db.writing() as db:
            if not (row := db.execute(query, values).fetchone()):
                return None
            job = _job(row)
            db.execute(
                "UPDATE jobs SET state = 'running', tries = tries + 1, due = ? WHERE name = ?",
                (now + LEASE_SECONDS, job.name),
            )
        return job._replace(state="running", tries=job.tries + 1)

    def update(self, claimed: Job, to: Job, due: float) -> bool:
        """False if the claim is lost: another process has the job, or it was forgotten."""
        with self._store.db.writing() as db:
            return bool(
                db.execute(
                    "UPDATE jobs SET state = ?, tries = ?, result = ?, due = ?"
                    " WHERE name = ? AND point = ? AND state = 'running' AND tries = ?",
                    (to.state, to.tries, to_text(to.result), due, *claimed[:2], claimed.tries),
                ).rowcount
            )

    def adopt(self, jobs: Sequence[Job]) -> None:
        """Take over a conversation's waiting jobs, which an earlier summariser may have left."""
        if names := [job.name for job in jobs if job.state in ("queued", "running")]:
            where = "WHERE name = ANY(?2) AND summarizer != ?1"
            values = self._summarizer, names
            if self._store.row(f"SELECT 1 FROM jobs {where}", values):
                with self._store.db.writing() as db:
                    db.execute(f"UPDATE jobs SET summarizer = ?1 {where}", values)


def counts(store: Store) -> dict[str, int]:
    """How many jobs are in each state."""
    return dict(store.rows("SELECT state, count(*) FROM jobs GROUP BY state"))


def listed(store: Store, most: int) -> list[Json]:
    """Unfinished jobs first, then the newest. `result` is JSON text."""
    rows = store.rows(
        f"SELECT {_LISTED} FROM jobs"
        " ORDER BY state NOT IN ('queued', 'running'), queued DESC LIMIT ?",
        (most,),
    )
    return [dict(zip(_LISTED.split(", "), row, strict=True)) for row in rows]


def remembered_by(store: Store, name: str) -> list[str]:
    """The people whose memory a conversation's jobs wrote to, in any memory folder."""
    with store.db.reading() as db:
        rows = db.execute(
            "SELECT DISTINCT person FROM points p JOIN jobs ON point = p.id"
            " WHERE p.conversation = ? AND kind = ANY(?)",
            (resolve(db, name)[0], list(MEMORY_KINDS)),
        )
        return [person for (person,) in rows]


def _job(row: Sequence[object]) -> Job:
    job = Job._make(row)
    return job._replace(result=jsonutil.loads(str(row[-1])))
