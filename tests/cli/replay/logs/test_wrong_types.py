"""Whatever a field holds, the outcome is a valid history or a refusal."""

import json
import math

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from foldline._base.errors import FoldlineError
from tests.cli.replay.logs.samples import LOGS, read_bytes

# Names that the readers look for, so that changes reach branches the small logs do not.
KEYS = st.sampled_from(
    [
        *("type", "role", "content", "text", "id", "uuid", "parentUuid", "parentId", "subtype"),
        *("message", "messages", "payload", "attachment", "timestamp", "model", "source", "data"),
        *("tools", "system", "tool_calls", "function", "input", "output", "extra", "num_turns"),
    ]
)
WORDS = st.sampled_from(
    [
        *("", "1", "c1", "\ud800", "0001-01-01T00:00+23:00", "user", "assistant", "tool", "image"),
        *("tool_use", "tool_result", "thinking", "reasoning", "compacted", "thread_rolled_back"),
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=4,
)


def containers(value):
    if isinstance(value, dict | list) and value:
        yield value
        for child in value.values() if isinstance(value, dict) else value:
            yield from containers(child)


def assert_valid(log):
    assert len(log.times) == len(log.messages)
    assert all(time is None or math.isfinite(time) for time in log.times)
    assert isinstance(log.model, str)
    waiting = set()
    for message in log.messages:
        assert isinstance(message["content"], str | list) or message["tool_calls"]
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting
        for call in message.get("tool_calls", []):
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            waiting.add(call["id"])
    assert not waiting


@pytest.mark.parametrize("agent", LOGS)
@seed(1)
@settings(max_examples=35, deadline=None, database=None)
@given(data=st.data())
def test_no_value_gives_a_traceback(tmp_path_factory, agent, data):
    records = json.loads(json.dumps(LOGS[agent]))
    for _ in range(data.draw(st.integers(1, 4))):
        targets = list(containers(records))
        target = targets[data.draw(st.integers(0, len(targets) - 1))]
        if isinstance(target, dict):
            key = data.draw(st.sampled_from(list(target)) | KEYS)
        else:
            key = data.draw(st.integers(0, len(target) - 1))
        target[key] = data.draw(VALUES)
    try:
        log = read_bytes(tmp_path_factory.getbasetemp(), json.dumps(records).encode())
    except FoldlineError:
        return
    assert_valid(log)
