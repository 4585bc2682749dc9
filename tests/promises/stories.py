"""Generated conversations, in terms that no wire format owns.

Set PROMISE_EXAMPLES to a hundred for a long search.
"""

import os
from typing import NamedTuple

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from foldline._wire import WIRES

EXAMPLES = int(os.environ.get("PROMISE_EXAMPLES", "2"))

# Each is about ten tokens.
PHRASES = {
    "prose": "the parser reads each line of the log twice, ",
    "code": "rows[key] = load('a.py')\n",
    "errors": "ValueError: bad row in the table\nok\n",
    "cjk": "请把数据库迁移到新的服务器。",
    "surrogates": "half \ud800 of a pair \udfff here, ",
    "fences": "```\n<|endoftext|>\n",
    "spaces": " " * 300 + "wide ",
}
EVENTS = (
    *("rewind", "switch", "twin", "trim", "temporary", "reminder", "interrupt"),
    *("system", "model", "limit", "restart", "replica"),
)


class Text(NamedTuple):
    kind: str = "prose"
    tokens: int = 20
    images: int = 0


class Step(NamedTuple):
    """One request and its reply. `ask` is used if the user is the next to speak."""

    event: str | None = None
    pick: int = 0
    ask: Text = Text()
    thinks: bool = True
    results: tuple[Text, ...] = ()
    argument_tokens: int = 5


class Story(NamedTuple):
    steps: list[Step]
    settings: dict


def _texts(*sizes):
    images = st.sampled_from([0] * 12 + [1, 2, 5])
    return st.builds(Text, st.sampled_from(list(PHRASES)), st.sampled_from(sizes), images)


_results = _texts(300, 600, 0, 10, 100, 400, 900, 2500, 9000)
_steps = st.builds(
    Step,
    event=st.sampled_from([None] * 14 + list(EVENTS)),
    pick=st.integers(0, 20),
    ask=_texts(10, 10, 20, 20, 30, 60, 400, 1200, 2800, 3400, 9000),
    thinks=st.booleans(),
    results=st.one_of(
        st.tuples(_results),
        st.just(()),
        st.lists(_results, min_size=1, max_size=4).map(tuple),
        st.builds(lambda text, n: (text,) * n, _texts(0, 30, 200), st.sampled_from([2, 12, 70])),
    ),
    argument_tokens=st.sampled_from([5] * 8 + [300, 2000, 3200, 6000]),
)
_settings = st.fixed_dictionaries(
    {"window": st.sampled_from([4000, 8000, 2000])},
    optional={
        "mode": st.sampled_from(["fit", "thrifty"]),
        "max_messages": st.sampled_from([12, 6, 30]),
        "max_images": st.just(3),
        "max_request_bytes": st.just(20_000),
        "keep_last_turns": st.just(0),
        "recall_tool": st.just(True),
    },
)
STORIES = st.builds(Story, st.lists(_steps, min_size=12, max_size=30), _settings)

_work = Step(results=(Text("code", 700),))
# Every situation once, so that no short run can miss one. All promises are checked in one play.
EVENTFUL = Story(
    [
        *(_work, Step(), _work._replace(event="twin"), _work, _work, Step()),
        *(Step("temporary", results=(Text("cjk", 700),)), _work, _work, Step("restart")),
        *(Step("reminder", results=(Text("code", 200),) * 12), Step("replica")),
        *(_work._replace(argument_tokens=6000), _work._replace(event="system"), Step("interrupt")),
        *(Step("rewind", 2, Text("cjk", 9000), results=(Text(tokens=0, images=2),)), Step("model")),
        *(Step("switch", 1, Text(images=5), results=(Text("surrogates", 9000),)), _work, _work),
        *(
            _work._replace(event="limit", pick=3),
            _work,
            Step(),
            _work._replace(event="trim"),
            Step(),
        ),
    ],
    {"window": 4000, "max_images": 3, "max_request_bytes": 20_000},
)


def for_every_story(test):
    """Run `test(wire, story)` over generated stories on every wire."""
    test = given(story=STORIES)(test)
    # Shrinking a story takes minutes. A failure names the step at which it came.
    test = settings(max_examples=EXAMPLES, phases=[Phase.explicit, Phase.generate])(test)
    return pytest.mark.parametrize("wire", WIRES)(test)
