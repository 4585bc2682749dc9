"""The seven promises, checked on what reached the provider and on what came back.

Fits, Faithful and Transparent use the checks of tests/promises as they are.
"""

import contextlib
import copy
import json
import re
import sqlite3
import threading
import traceback
from collections import Counter, defaultdict
from itertools import zip_longest

import foldline
from foldline import Engine, FoldlineError
from foldline._engine.api import core_of
from foldline._store import Store
from foldline._wire import WIRES
from foldline._wire.request import read_items
from tests.promises.client import Call
from tests.promises.stories import Step, Story
from tests.promises.test_faithful import faithful
from tests.promises.test_fits import fits
from tests.promises.test_lossless import HANDLES
from tests.promises.test_transparent import transparent

from .records import SETTINGS
from .replies import said

# Far more than any call takes, and far less than a wait for the summariser.
HURRY_SECONDS = 20
_STORY = Story([], SETTINGS)
_TOO_LONG = re.compile("too long|context (length|limit|window)")
_PAGE_NOTE = re.compile(r"\n\[\d+ more characters: offset=\d+\]\Z")
_EXCERPTS = re.compile(r"^## Excerpts\n.*?(?=^## |^\(End of the brief)", re.MULTILINE | re.DOTALL)
_MARK = re.compile(r"mark\d+x")
# The upstream alone can name this flaw, and then it is mended: see docs/proxy.md.
_PARTED = "without its required following item"
_STALE = "bound to a different conversation"


class Verdict:
    def __init__(self):
        self.broken, self.counts = defaultdict(list), Counter()
        self.slowest = 0.0

    def require(self, promise, kept, complaint):
        if not kept:
            self.broken[promise].append(complaint)


class Ledger:
    """Lossless: each original that a view has hidden, with the first view that hid it."""

    def __init__(self, verdict):
        self._verdict, self._lock = verdict, threading.Lock()
        self.start_over()

    def start_over(self):
        self._known, self._entries, self._audited = set(), [], 0

    def note(self, view):
        with self._lock:
            if new := [each for each in view.hidden if each not in self._known]:
                self._known.update(new)
                self._entries.append((view, new))

    def audit(self, store, everything=False):
        entries = self._entries[0 if everything else self._audited :]
        self._audited = len(entries) + (0 if everything else self._audited)
        with Engine(store=store, run_jobs=False) as engine:
            for view, originals in entries:
                try:
                    self._recall(engine, view.request, originals)
                except FoldlineError as error:
                    self._verdict.require("Lossless", False, f"{_name(view.attempt)}: {error}")
        if everything:
            self._verdict.counts["originals"] += sum(len(each) for _, each in entries)

    def _recall(self, engine, request, originals):
        point = read_items(WIRES[request.wire], request.items).points[-1]
        # This covers every other handle in the view, such as those of replies and of spans.
        whole = core_of(engine).store.originals(point)[1] == list(request.items)
        self._verdict.require("Lossless", whole, f"the history at {point} is not as it was sent")
        for each in originals:
            text = engine.recall(point, handle=each.handle.format(each.index + 1), max_tokens=10**6)
            self._verdict.require("Lossless", text == each.text, f"{each.mark} came back changed")


def check(run):
    verdict = run.verdict
    run.ledger.audit(run.store, everything=True)
    with contextlib.closing(sqlite3.connect(run.store)) as db:
        sound = db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        sound = sound and not db.execute("PRAGMA foreign_key_check").fetchall()
    verdict.require("Lossless", sound, "SQLite finds the store damaged")
    with contextlib.closing(Store(str(run.store))) as store:
        verdict.counts["conversations"] = len(store.conversations())

    with Engine(store=run.store, run_jobs=False, **SETTINGS) as replica:
        for request in run.requests:
            for attempt in request.attempts:
                _check_attempt(run, attempt)
            for view in request.views:
                _check_view(verdict, view)
            _check_stable(run, request, replica)
    for line in (line for proxy in run.proxies for line in proxy.log):
        verdict.require("No crash", not re.search("Traceback|internal error", line), line.strip())


def _check_attempt(run, attempt):
    verdict, request, name = run.verdict, attempt.request, _name(attempt)
    verdict.counts["answered" if attempt.answer else "failed"] += 1
    store_failed = any(start < attempt.ended for start, _ in run.store_faults)
    for refusal in attempt.refusals:
        # A store that lost a hidden round or a fold leaves thinking signed over another prefix.
        mendable = _PARTED in refusal or (_STALE in refusal and store_failed)
        promise = "Fits" if _TOO_LONG.search(refusal) else "Valid"
        verdict.require(promise, mendable, f"{name}: {refusal}")
        verdict.counts["mended"] += mendable

    waited = (attempt.views[0].time if attempt.views else attempt.ended) - attempt.started
    verdict.require("Unhurried", waited < HURRY_SECONDS, f"{name} waited {waited:.0f} s")
    if not attempt.habit and not attempt.fault:
        verdict.slowest = max(verdict.slowest, waited)

    if attempt.answer:
        meant = request.say.text, list(request.say.calls)
        whole = attempt.replied and said(request.wire, attempt.answer) == meant
        verdict.require("Transparent", whole, f"{name}: a broken reply was passed off as whole")
    elif attempt.raw and not _within(attempt, run.outages):
        _check_passed_on(verdict, attempt)
    elif _was_refused(attempt) and _within(attempt, run.store_faults):
        verdict.counts["refused"] += 1
        verdict.require("Transparent", b"Foldline: " in attempt.data, f"{name}: an unclear 503")
    elif not attempt.fault and not attempt.habit.startswith("leaves"):
        complaint = f"{name} failed for no cause: {attempt.status} {attempt.data[-300:]}"
        verdict.require("No crash", _within(attempt, run.outages), complaint)


def _was_refused(attempt):
    """A hidden round may need a fold after the stream has begun."""
    return attempt.status == 503 or b", which cannot be made" in attempt.data


def _check_passed_on(verdict, attempt):
    raw, streams = attempt.raw, attempt.headers.get("Content-Type") == "text/event-stream"
    if streams:  # Its status is spent, so it can only end in an error event.
        kept = b'"error"' in attempt.data
    elif "Content-Encoding" in raw.headers:
        kept = attempt.status == 502
    else:
        kept = (attempt.status, attempt.data) == (raw.status, raw.body)
        kept = kept and attempt.headers.items() >= raw.headers.items()
    complaint = f"{_name(attempt)}: became {attempt.status} {attempt.data[-200:]}"
    verdict.require("Transparent", kept, complaint)


def _check_view(verdict, view):
    request, seen, name = view.request, view.seen, _name(view.attempt)
    field = request.format.field
    # The model did make the calls of `recall`, though the client never saw them.
    items = [item for item in seen.body[field] if '"name": "recall"' not in json.dumps(item)]
    items = [_as_known(item, request.items) for item in items]
    shown = foldline.View(seen.body | {field: items}, "", seen.tokens)
    # An excerpt quotes a message under its handle, out of the story's order.
    told = copy.copy(seen)
    told.text = _EXCERPTS.sub("", seen.text)
    call = Call(Step(), request.branch, request.body, shown, told, [], None)
    strays = set(_MARK.findall(seen.text)) - {each.mark for each in request.branch.originals}
    verdict.require("Faithful", not strays, f"{name}: {strays} are from another history")
    promises = {"Fits": fits, "Faithful": faithful}
    if view.hidden_round:
        verdict.counts["recalls"] += 1
        page, text = seen.results[0], view.attempt.recalling[1]
        start = _PAGE_NOTE.sub("", page)
        exact = page == text or (start != page and text.startswith(start))
        verdict.require("Lossless", exact, f"{name}: the model recalled {page[:80]!r}")
    else:
        promises["Transparent"] = transparent
    for promise, make in promises.items():
        # Words may also be present in an excerpt alone.
        flaw = _flaw(make, request.wire, call)
        flaw = flaw and _flaw(make, request.wire, call._replace(seen=seen))
        verdict.require(promise, not flaw, f"{name}: {flaw}")

    spans = [range(int(a) - 1, int(b or a)) for a, b in set(HANDLES.findall(seen.text))]
    for each in view.hidden:
        named = any(each.index in span for span in spans)
        verdict.require("Lossless", named, f"{name}: no handle for {each.mark}")


def _as_known(item, history):
    """A request that was sent twice has two replies. If their words agree, either may stand."""
    if "id" not in item:
        return item
    return next((own for own in history if own | {"id": ""} == item | {"id": ""}), item)


def _check_stable(run, request, replica):
    """Views made while the store was out of order were not recorded, and so bind no later one."""
    verdict, views = run.verdict, request.views
    if not views or any(_within(each, run.store_faults) for each in request.attempts):
        return
    firsts, name = [view for view in views if not view.hidden_round], _name(views[0].attempt)
    folded_midway = refused = any(each.refusals for each in request.attempts)
    for view in views:
        # Against its own attempt: a later one starts from any fold that this round made.
        if view.hidden_round and not view.extends(own := view.attempt.views[0]):
            folded_midway = True
            kept = view.attempt.refusals or view.folds(own)
            verdict.require("Stable", kept, f"{name}: a hidden round broke the prefix")

    # A fold in a hidden round replaces the request's view, even if that round was never sent.
    cut_off = any(each.recalling and not each.replied for each in request.attempts)
    verdict.counts["folds in hidden rounds"] += folded_midway and not refused
    bodies = [view.seen.body for view in firsts]
    verdict.counts["repeats"] += len(bodies) - 1
    if not folded_midway and not cut_off:
        if firsts[0].time > run.store_made:
            bodies.append(replica.prepare(request.body, request.wire).request)
        same = all(body == bodies[0] for body in bodies)
        verdict.require("Stable", same, f"{name}: the same request got another view")
    else:
        kept = all(
            v.seen.body == bodies[0] or v.folds(firsts[0]) or firsts[0].folds(v) for v in firsts
        )
        verdict.require("Stable", kept or refused, f"{name}: a retry got another view")

    before = request.branch.before
    if before and not any(_within(each, run.store_faults) for each in before.attempts):
        lasts = [each.views[-1] for each in before.attempts if each.replied]
        if not any(map(firsts[0].extends, lasts)):
            folds = any(map(firsts[0].folds, lasts))
            verdict.counts["folds"] += folds
            kept = folds or firsts[0].attempt.refusals or lasts[-1].attempt.refusals
            change = _first_change(lasts[-1], firsts[0])
            verdict.require("Stable", kept, f"{name}: nothing was folded, yet {change}")


def _first_change(earlier, later):
    pairs = zip_longest(earlier.seen.prompt.parts, later.seen.prompt.parts)
    at, (old, new) = next((at, pair) for at, pair in enumerate(pairs) if pair[0] != pair[1])
    return f"part {at} changed from {old!s:.160} to {new!s:.160}"


def _within(attempt, periods):
    return any(start < attempt.ended and attempt.started < end for start, end in periods)


def _name(attempt):
    notes = filter(None, [attempt.request.wire, attempt.habit, attempt.fault])
    return f"attempt {attempt.name} ({', '.join(notes)})"


def _flaw(make_check, wire, call):
    try:
        make_check(wire, _STORY)(call)
    except AssertionError as error:
        return traceback.extract_tb(error.__traceback__)[-1].line
    return ""
