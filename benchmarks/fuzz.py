"""Long Hypothesis runs against Foldline's own parsers: see docs/faults.md.

python -m benchmarks.fuzz [TARGET ...] [--examples N] [--seed N]

A finding is any exception but a FoldlineError, an internal error in the log, a broken property, or
an input that takes more than a second of CPU. The search goes on after one, and reports each kind
with the shortest input that showed it.
"""

import argparse
import contextlib
import copy
import gc
import gzip
import json
import logging
import re
import signal
import sys
import tempfile
import traceback
import zlib
from functools import cache
from pathlib import Path

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from foldline import Engine, FoldlineError
from foldline._base import jsonutil
from foldline._engine.api import core_of
from foldline._engine.exchange import Exchange
from foldline._fold.summaries import checks
from foldline._serve import body as bodies
from foldline._wire import WIRES, overflow, sse
from tests.cli.replay.logs.samples import LOGS, jsonl, read_bytes
from tests.cli.replay.logs.test_wrong_types import assert_valid
from tests.fake import Provider, Say
from tests.fake.errors import OVERFLOW
from tests.fake.provider import WIRES as FAKE_WIRES
from tests.promises.formats import FORMATS, picture

CPU_SECONDS = 1
PUMPED_LENGTH = 40_000
SOURCE = Path(jsonutil.__file__).parents[1]
TARGETS = {}


def target(*strategies):
    def register(function):
        TARGETS[function.__name__] = function, st.tuples(*strategies)
        return function

    return register


# What the inputs are made of.


def words_of(*patterns):
    """The names that a parser's source spells out, so that changes reach its rarer branches."""
    text = "".join(file.read_text() for each in patterns for file in sorted(SOURCE.glob(each)))
    return sorted(set(re.findall(r'"([a-z][\w./-]{1,40})"', text)))


class Deep(int):
    """Stands for objects nested this deep, until the value is written out."""


def spelled(value):
    if isinstance(value, Deep):
        return '{"content":' * value + "1" + "}" * value
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(k)}:{spelled(v)}" for k, v in value.items()) + "}"
    return f"[{','.join(map(spelled, value))}]" if isinstance(value, list) else json.dumps(value)


_ODD = [None, True, False, 0, 1, -1, 0.5, 2**63, 10**400, float("nan"), float("inf"), [], {}]
_ODD += ["", " ", "\ud800", "\0", "m1", "{", "data:,", "x " * 3000, *map(Deep, (90, 400, 900))]


def changes(words):
    """Each is a place, what to do there, a name and a value."""
    names = st.sampled_from(words)
    values = st.recursive(
        st.sampled_from(_ODD) | names,
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=3),
        max_leaves=3,
    )
    places = st.randoms(use_true_random=True).map(lambda random: random.randrange(2**30))
    verbs = st.sampled_from(["set", "set", "set", "add", "drop", "repeat", "borrow"])
    return st.lists(st.tuples(places, verbs, names, values), min_size=1, max_size=5)


def changed(value, edits):
    value = json.loads(json.dumps(value))
    for place, verb, name, new in edits:
        if not (slots := list(_slots(value))):
            break
        holder, key = slots[place % len(slots)]
        if verb == "borrow":
            other, its_key = slots[place // len(slots) % len(slots)]
            new = other[its_key]
        if verb == "drop":
            del holder[key]
        elif verb in ("add", "repeat") and isinstance(holder, list):
            holder.insert(key, copy.deepcopy(new if verb == "add" else holder[key]))
        else:
            holder[name if verb == "add" else key] = copy.deepcopy(new)
    return value


def _slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])


def pumped(pieces):
    """Text with a long run of one short pattern, which is what makes a regular expression slow."""
    few = st.lists(st.sampled_from(pieces), max_size=3).map("".join)
    unit = st.lists(st.sampled_from(pieces), min_size=1, max_size=2).map("".join)
    return st.tuples(few, unit, few)


def pump(parts):
    before, unit, after = parts
    return before + unit * (PUMPED_LENGTH // len(unit)) + after


splices = st.lists(
    st.tuples(st.integers(0, 5000), st.integers(0, 30), st.binary(max_size=4)), max_size=3
)


def spliced(data, cuts):
    for at, length, new in cuts:
        at %= len(data) + 1
        data = data[:at] + new + data[at + length :]
    return data


def in_pieces(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


@cache
def engine():
    return Engine(1200, ":memory:", recall_tool=True, run_jobs=False)


@cache
def sample(wire, rounds):
    """A valid request with thinking, calls, an image and cache markers. Two rounds need a fold."""
    format, provider = FORMATS[wire], Provider()
    items = [format.user("Fix a.py, and never push.", [picture(28, 28)])]
    for _ in range(rounds):
        seen = provider.accept(format.body("Be careful.", items) | {"model": "fake"}, wire)
        say = Say("Looking.", [("run", {"command": "cat a.py"})], "Hm.")
        reply, ids = format.reply(provider.render(seen, say))
        items = [*items, *reply, *format.results([(ids[0], "x = load(1)\n" * 90, [])])]
    last = format.user("Go on.", [picture(28, 28)])
    last["content"][0]["cache_control"] = {"type": "ephemeral"}
    return format.body("Be careful.", [*items, last]) | {"model": "fake"}


_RECALL = ("recall", {"handle": "m1", "offset": 0})
_SAYS = [
    Say("Done.", thinking="Hm."),
    Say("Let me look.", [_RECALL], "Hm."),
    Say("", [_RECALL, ("run", {"command": "ls"})]),
]


@cache
def answer(wire, say, streamed):
    provider, body = Provider(), sample(wire, 0) | {"stream_options": {"include_usage": True}}
    whole = provider.render(provider.accept(sample(wire, 0), wire), _SAYS[say])
    return list(FAKE_WIRES[wire].stream(body, whole)) if streamed else [whole]


wires = st.sampled_from(list(WIRES))
wire_changes = changes(words_of("_wire/**/*.py"))


# The targets.


@target(wires, st.sampled_from([0, 2, 2]), wire_changes)
def requests(wire, rounds, edits):
    """A changed request is refused, or gets a view that is JSON and that repeats."""
    body = jsonutil.loads(spelled(changed(sample(wire, rounds), edits)))
    before = json.dumps(body)
    view = engine().prepare(body, wire)
    assert json.dumps(body) == before, "the request was changed"
    assert json.dumps(engine().prepare(body, wire).request) == json.dumps(view.request), "unstable"
    if view.point:
        engine().recall(view.point, "load")


@target(wires, st.booleans(), st.integers(0, 2), st.booleans(), wire_changes, splices)
def replies(wire, streamed, say, late, edits, cuts):
    """Whatever the upstream answers, in the first round or a hidden one, the exchange ends."""
    rounds = [answer(wire, 1, streamed)] * late + [changed(answer(wire, say, streamed), edits)]
    _exchange(wire, streamed, rounds, cuts[2:])


@target(wires, st.integers(0, 2), st.integers(0, 20), st.integers(1, 4))
def long_replies(wire, say, start, length):
    """Events that come again and again cost no more than the first."""
    events = answer(wire, say, True)
    start %= len(events)
    again = events[start : start + length]
    _exchange(wire, True, [[*events[:start], *again * (3000 // len(again)), *events[start:]]], [])


def _exchange(wire, streamed, rounds, cuts):
    with Engine(4000, ":memory:", recall_tool=True, run_jobs=False) as own:
        exchange = Exchange(core_of(own), WIRES[wire], sample(wire, 0) | {"stream": streamed})
        for number in range(12):
            if exchange.next_request() is None:
                return
            events = rounds[number] if number < len(rounds) else answer(wire, 0, streamed)
            data = "".join(map(_event if streamed else spelled, events)).encode()
            exchange.begin(200, sse.CONTENT_TYPE if streamed else "application/json")
            for piece in in_pieces(spliced(data, cuts), 700):
                exchange.feed(piece)
            exchange.conclude()
            assert exchange.keep_alive
    raise AssertionError("the exchange does not end")


def _event(value):
    return f"data: {value if value == '[DONE]' else spelled(value)}\n\n"


_SSE = [b"data", b"event", b":", b" ", b"\n", b"\r", b"\r\n", b"x", b"{}", b"\xff", b"\xef\xbb\xbf"]


@target(st.lists(st.sampled_from([*_SSE, b"data: x", b"\n\n"]), max_size=20), st.integers(1, 9))
def streams(pieces, size):
    """However a stream is cut, no byte is lost, and its events are those of the standard."""
    data, splitter = b"".join(pieces) + b"\n\n\n", sse.Splitter()
    events = [event for piece in in_pieces(data, size) for event in splitter.feed(piece)]
    assert b"".join(event.raw for event in events).rstrip() == data.rstrip(), "bytes were lost"
    expected, lines = [], []
    for line in re.split(rb"\r\n|\n|\r", data.removeprefix(b"\xef\xbb\xbf")):
        if not line:
            expected, lines = [*expected, b"\n".join(lines)], []
        elif line.partition(b":")[0] == b"data":
            lines.append(line[5:].removeprefix(b" "))
    assert [e.data for e in events if e.data] == list(filter(None, expected)), "other events"


_NUMBERS = st.sampled_from([0, 1, 255, 900, 5000, 10**11, 10**400])


@target(wires, st.sampled_from(list(OVERFLOW)), st.tuples(*[_NUMBERS] * 3), splices)
def refusals(wire, wording, numbers, cuts):
    """An overflow with any figures in it ends in another view, or is passed on."""
    refusal = OVERFLOW[wording](*numbers)
    data = spliced(json.dumps(refusal.body).encode(), cuts)
    overflow.overflow_in(refusal.status, data)
    with Engine(4000, ":memory:", run_jobs=False) as own:
        exchange = Exchange(core_of(own), WIRES[wire], sample(wire, 2))
        while exchange.next_request():
            exchange.begin(refusal.status, "application/json")
            exchange.feed(data)
            sent = exchange.conclude()
        assert sent == data, "the upstream's words were changed"


@target(
    st.sampled_from(list(LOGS)), changes(words_of("_cli/replay/logs/*.py")), splices, st.booleans()
)
def logs(agent, edits, cuts, zipped):
    """A changed log is refused, or read as a valid history."""
    data = "\n".join(map(spelled, changed(LOGS[agent], edits))).encode()
    data = gzip.compress(spliced(data, cuts[1:]), mtime=0) if zipped else data
    with tempfile.TemporaryDirectory() as folder:
        assert_valid(read_bytes(Path(folder), spliced(data, cuts[2:])))


@target(st.sampled_from(list(LOGS)), st.integers(0, 9), st.integers(0, 9))
def long_logs(agent, start, length):
    """Records that come again and again, ids and all, cost no more than new ones."""
    records = LOGS[agent]
    start %= len(records)
    again = records[start : start + 1 + length]
    with tempfile.TemporaryDirectory() as folder:
        data = jsonl([*records, *again * (5000 // len(again))]).encode()
        assert_valid(read_bytes(Path(folder), data))


_PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": bodies.zstd.compress}


@target(st.sampled_from(list(_PACKERS)), st.binary(max_size=200), splices)
def packed(encoding, data, cuts):
    """A packed body comes back whole. A damaged one may be refused."""
    assert bodies.decode(_PACKERS[encoding](data), encoding) == data, "it came back changed"
    bodies.decode(spliced(_PACKERS[encoding](data), cuts), encoding)


_SUMMARY = [*' \n\t*_#-.,:/@`"“”「<>{()!。', "a", "A", "Ab", "1", "000", "é", "数", "m1", "ß", "ﬁ"]
_SUMMARY += ["Goal", "Constraints:\n", "none", "<think>", "</think>", "```", '{"name":"', "[call] "]
_SUMMARY += ["a ", "A ", "push ", "\n- ", "user said ", "Never ", '"a"']


@target(pumped(_SUMMARY), pumped(_SUMMARY), st.sampled_from(["Requests", "Constraints", ""]))
def summaries(said, original, heading):
    """A model's words are checked in linear time, against any original."""
    message = WIRES["chat"].read({"role": "user", "content": pump(original) + "".join(said)})
    source = checks.Source([message], range(1))
    text = checks.without_drafts(f"{heading}:\n" * bool(heading) + pump(said))
    with contextlib.suppress(checks.Rejected):
        checks.summary(text, source, 10**6, own_prompt=True)


# The search.


class TooSlow(BaseException):
    """Not an Exception, which the engine's fall-back would catch."""


def _too_slow(*_):
    raise TooSlow


class Findings(logging.Handler):
    def __init__(self):
        super().__init__()
        self.found, self.tried, self._input = {}, 0, None

    def attempt(self, function, arguments):
        self.tried, self._input = self.tried + 1, arguments
        try:
            gc.disable()  # To collect what Hypothesis holds takes long, and is no input's fault.
            signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
            try:
                function(*arguments)
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
                gc.enable()
        except FoldlineError:
            pass
        except (Exception, TooSlow) as error:
            self._note(error)

    def emit(self, record):
        if record.exc_info:
            self._note(record.exc_info[1])

    def _note(self, error):
        frames = traceback.extract_tb(error.__traceback__)
        ours = [frame for frame in frames if frame.filename.startswith(str(SOURCE))]
        frame = (ours or frames)[-1]
        kind = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
        shown = f"{str(error)[:200]}\n    {self._input!a}"
        self.found[kind] = min(self.found.get(kind, shown), shown, key=len)


def search(name, examples, number):
    function, strategy = TARGETS[name]
    findings = Findings()
    logging.getLogger("foldline").handlers = [findings]

    @seed(number)
    @settings(
        max_examples=examples,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def run(arguments):
        findings.attempt(function, arguments)

    run()
    print(f"{name}: {findings.tried} inputs, {len(findings.found)} findings", flush=True)
    for kind, shown in findings.found.items():
        print(f"  {kind}: {shown[:900]}", flush=True)
    return not findings.found


def main():
    parser = argparse.ArgumentParser(description="Fuzz Foldline's parsers.")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--examples", type=int, default=10_000, help="for each target")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    signal.signal(signal.SIGVTALRM, _too_slow)
    engine().prepare(sample("chat", 2))  # Loads the vocabulary, which is no input's fault.
    clean = [search(name, options.examples, options.seed) for name in options.targets or TARGETS]
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
