"""A log's own usage and compactions decide what the agent paid."""

import json

import pytest

from foldline._base.settings import validate
from foldline._cli.replay import report
from foldline._cli.replay.logs.content import usage_of
from foldline._cli.replay.logs.read import read_log
from foldline._cli.replay.run import ALONE, Replay
from foldline._wire.base import Usage
from tests.fake.prompt import count
from tests.wire.talk import filler

FIXED, SCALE, SUMMARY = 15_000, 1.2, 1500


def replayed(tmp_path, rounds, compacts_at=None, cached=0, **settings):
    """A Claude Code log on one-hour writes. Returns its replay, and the dollars that it records."""
    lines, paid = [], 0.0

    def add(role, content, **more):
        lines.append({"type": role, "message": {"role": role, "content": content, **more}})

    add("user", "Check every part.")
    prompt = FIXED
    for n in range(rounds):
        if n == compacts_at:
            lines.append({"type": "system", "subtype": "compact_boundary", "uuid": "cut"})
            prompt, cached = FIXED + SUMMARY, FIXED
        usage = {
            "input_tokens": 0,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": prompt - cached,
            "cache_creation": {"ephemeral_1h_input_tokens": prompt - cached},
        }
        paid += (0.3 * cached + 6 * (prompt - cached)) / 1e6
        call = {"type": "tool_use", "id": f"c{n}", "name": "Bash", "input": {"command": f"cat {n}"}}
        add("assistant", [call], id=f"r{n}", model="claude-sonnet-4-5", usage=usage)
        add("user", [{"type": "tool_result", "tool_use_id": f"c{n}", "content": filler(n, 90)}])
        prompt, cached = prompt + round(SCALE * (count(filler(n, 90)) + 20)), prompt
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return Replay(read_log(path), validate(settings)), paid


def measure(replay):
    result = replay.measure(False, lambda done, steps: None)
    return result.tallies[ALONE], result.tallies["balanced"], report.as_text("log", result)


# An agent's system prompt and tools are often still cached from another conversation.
@pytest.mark.parametrize("cached", [0, FIXED - 1000])
def test_the_bill_and_the_fixed_part_are_the_recorded_ones(tmp_path, cached):
    replay, paid = replayed(tmp_path, 6, cached=cached)
    alone, ours, text = measure(replay)
    assert replay.agent.scale == pytest.approx(SCALE, rel=0.03)
    assert replay.agent.unlogged * replay.agent.scale == pytest.approx(FIXED, rel=0.01)
    assert alone.dollars == pytest.approx(paid)
    assert paid < ours.dollars < paid * 1.025
    assert f"You paid ${paid:.4f} for input; with Foldline, about $" in text


def test_in_a_smaller_window_both_sides_fit_beside_the_part_that_is_not_logged(tmp_path):
    replay, paid = replayed(tmp_path, 20, window=32_000, mode="balanced")
    *tallies, text = measure(replay)
    assert all(each.folds and FIXED < each.peak_tokens < 32_000 for each in tallies)
    assert "You paid" not in text and f"tokens, for ${paid:.4f}." in " ".join(text.split())


def test_recorded_cache_misses_hold_in_a_smaller_window(tmp_path):
    log = replayed(tmp_path, 20)[0].script.log
    log.usages[5] = Usage(log.usages[5].prompt)
    agent = Replay(log, validate({"window": 32_000})).agent
    assert agent.larger_window
    assert [call.basis.warm for call in agent.calls[1:4]] == [True, False, True]


def test_a_recorded_compaction_is_the_only_one_and_is_charged(tmp_path):
    replay, paid = replayed(tmp_path, 8, compacts_at=5)
    alone, ours, _ = measure(replay)
    assert (alone.folds, ours.folds) == (1, 0)
    assert alone.dollars * (1 - alone.bill_own / alone.bill) == pytest.approx(paid)
    whole = measure(replayed(tmp_path, 8)[0])[1]
    assert ours.dollars == pytest.approx(whole.dollars, rel=0.02)


def test_a_window_too_small_for_the_real_prompt_says_so(tmp_path):
    alone, _, text = measure(replayed(tmp_path, 3, window=8000)[0])
    assert not alone.measured_calls
    assert "You paid" not in text and "over half of this window" in " ".join(text.split())


@pytest.mark.parametrize(
    "usage",
    [
        {"input": 10, "cacheRead": 90, "cacheWrite": 0},
        {"input_tokens": 10, "cache_read_input_tokens": 90},
        {"input_tokens": 100, "cached_input_tokens": 90},
        {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 90}},
        {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 90}},
    ],
)
def test_each_agents_usage_is_read(usage):
    assert usage_of(usage) == Usage(100, 90)
    assert usage_of(dict.fromkeys(usage, "many")) is None
