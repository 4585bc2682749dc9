import json

import pytest

import foldline
from foldline._base.settings import validate
from foldline._cli.replay.logs.read import read_log
from foldline._cli.replay.run import Replay
from tests.cli.replay.command import dialogue, figures, replay, task, write
from tests.cli.replay.logs.samples import chat_call

WINDOW = 4000
PRICES = """
[models.priced]
input_price = 2
cache_read = 0.5
cache_write = 1
cache_lifetime = 60
"""
LINE = "the quick brown fox jumps over"
OLD_FILE, USED_FILE = "spring/closing_balance.csv", "spring/ledger.csv"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    (folder / "foldline.toml").write_text(PRICES)
    write(folder / "long", task(40))
    write(folder / "short", task(2))
    write(folder / "silent", dialogue("Anyone?"))
    write(folder / "warm", task(7), "priced", pause=1)
    write(folder / "cold", task(7), "priced", pause=100)
    write(folder / "backwards", task(7), "priced", pause=-100)
    asked = f"See src/app.py, line 4711, and parseRow.\n  12\t{LINE}"
    said = f"In src/app.py, given_name and new_name call parseRow at line 4711:\n+{LINE}"
    system = {"role": "system", "content": "Use given_name."}
    write(folder / "facts", [system, *dialogue(f"{asked}\ngiven_name", said)])
    return folder


@pytest.fixture(scope="module")
def found(folder):
    return figures(folder, ".", "--window", str(WINDOW), "--compare")


def test_a_long_log_is_folded_into_the_window(found):
    long, without = found["long"], found["long"]["compare"]["everything"]
    assert long["calls"] == 41
    assert long["folds"] > 2
    assert long["peak_tokens"] < WINDOW < without["peak_tokens"]
    assert long["calls_over_window"] == 0 < without["calls_over_window"]
    assert long["dollars"] is None


def test_the_saving_is_against_an_agent_that_compacts(found):
    long, alone = found["long"], found["long"]["without"]
    assert alone["folds"] > 2 and alone["calls_over_window"] == 0
    assert 0 < alone["bill_own"] < alone["bill"] < long["compare"]["everything"]["bill"]
    assert long["bill_share"] == pytest.approx(long["bill"] / alone["bill"], abs=1e-5)


def test_notes_are_charged_unless_they_are_off(folder, found, tmp_path):
    (tmp_path / "off.toml").write_text('summarizer = "off"')
    off = figures(folder, "long", "--window", "4k", "--config", str(tmp_path / "off.toml"))["long"]
    long = found["long"]
    assert off["folds"] and off["bill_own"] == 0 < long["bill_own"]


def ending_in(arguments, after):
    """A task whose last call uses what its first result held, `after` rounds later."""
    *rounds, done = task(after)
    rounds[3] = rounds[3] | {"content": f"{rounds[3]['content']}\n{LINE}\n/srv/books/{OLD_FILE}"}
    rounds[4]["tool_calls"][0]["function"]["arguments"] = json.dumps({"path": USED_FILE})
    call = {"role": "assistant", "tool_calls": [chat_call("last", json.dumps(arguments))]}
    return [*rounds, call, {"role": "tool", "tool_call_id": "last", "content": "ok"}, done]


@pytest.mark.parametrize(
    ("arguments", "after", "repairs"),
    [
        ({"edits": [{"oldText": LINE, "newText": "x"}]}, 14, [1, 1, 1]),
        ({"input": f"*** Begin Patch\n-{LINE}\n+x"}, 14, [1, 1, 1]),
        # The brief names both paths. The agent's summary is taken to name the one that a call used.
        ({"command": f"cat ./{OLD_FILE}"}, 14, [0, 1, 1]),
        ({"command": f"cat ./{USED_FILE}"}, 14, [0, 0, 1]),
        ({"old_string": LINE}, 2, [0, 0, 0]),
        ({"old_string": "a line that nothing held before"}, 14, [0, 0, 0]),
    ],
)
def test_a_call_that_needs_what_is_out_of_view_is_charged_one_more_round(
    tmp_path, arguments, after, repairs
):
    write(tmp_path / "log", ending_in(arguments, after))
    settings = validate({"window": WINDOW, "summarizer": "off"})
    tallies = Replay(read_log(tmp_path / "log"), settings).measure(True, lambda *_: None).tallies
    assert [tallies[name].repairs for name in ("balanced", "alone", "sliding")] == repairs
    assert tallies["everything"].repairs == 0
    # 2,000 tokens written at 1.25 and 100 of output at 4, and the view read at 0.1.
    assert 2900 * repairs[0] <= tallies["balanced"].bill_own <= (2900 + WINDOW / 10) * repairs[0]
    assert tallies["alone"].bill_own >= 2900 * repairs[1]


def test_the_folds_and_views_are_those_of_the_library(folder, found):
    messages = task(40)
    with foldline.Engine(WINDOW, ":memory:", recall_tool=True) as engine:
        views = [
            engine.prepare({"model": "", "messages": messages[:end]})
            for end in range(2, len(messages), 2)
        ]
    assert found["long"]["folds"] == sum(view.folded for view in views)
    assert found["long"]["peak_tokens"] == pytest.approx(max(v.tokens for v in views), abs=20)
    shown = json.loads(replay(folder, "long", "--window", "4k", "--show", "41", "--json").stdout)
    assert shown["tools"] == views[-1].request["tools"]
    # The brief may tell the time, so only the tail is sure to be the same.
    assert shown["messages"][2:] == views[-1].request["messages"][2:]


def test_recall_is_declared_only_to_an_agent_with_tools(found):
    assert found["short"]["peak_tokens"] > found["short"]["without"]["peak_tokens"]
    assert not found["short"]["pays"]
    assert found["facts"]["peak_tokens"] == found["facts"]["without"]["peak_tokens"]


def test_a_warm_cache_is_written_once_and_read_after(found):
    without = found["warm"]["without"]
    written, read = without["peak_tokens"], without["tokens_sent"] - without["peak_tokens"]
    assert without["tokens_cached"] == read
    assert without["dollars"] == pytest.approx((written + read / 2) * 2 / 1_000_000, abs=1e-6)


def test_a_pause_expires_the_cache_on_both_sides(found):
    assert found["cold"]["cache_hits"] == found["cold"]["without"]["cache_hits"] == 0
    assert found["cold"]["compare"]["balanced"]["folds"] > found["cold"]["compare"]["fit"]["folds"]


def test_times_that_run_backwards_expire_nothing(found):
    assert found["backwards"]["without"] == found["warm"]["without"]


def test_a_fact_counts_if_a_reply_took_it_from_the_history(found):
    # The path, the number, the identifier and the line; not what is new, or in the system prompt.
    facts = found["facts"]
    assert facts["facts_used"] == facts["facts_in_view"] == 4
    assert facts["facts_per_1000_tokens"] == pytest.approx(4000 / facts["tokens_sent"])


def test_the_baselines_fit_forget_and_break_the_cache(found):
    rows = found["long"]["compare"]
    assert set(rows) == {
        "alone",
        "everything",
        "sliding",
        "threshold",
        "fit",
        "balanced",
        "thrifty",
    }
    assert rows["everything"]["facts_share"] == 1
    for name in ("sliding", "threshold"):
        assert rows[name]["peak_tokens"] <= WINDOW
        assert rows[name]["facts_share"] == 0.5
    assert rows["sliding"]["cache_hits"] < 0.2 < rows["threshold"]["cache_hits"]


def test_a_log_without_a_reply_has_no_calls(found):
    silent = found["silent"]
    assert (silent["calls"], silent["peak_tokens"], silent["bill_share"]) == (0, 0, None)


def test_the_report_says_it_in_words_within_80_columns(folder):
    done = replay(folder, "long", "short", "silent", "warm", "--window", "4k", "--compare")
    assert (done.returncode, done.stderr) == (0, "")
    assert max(map(len, done.stdout.splitlines())) <= 80
    long, _, rest = " ".join(done.stdout.split()).partition(" short ")
    assert "Alone, compacting as it would, the agent would pay about" in long
    assert "sliding window" in long
    for words in ("does not pay", "nothing to replay", "Total: 4 logs, 52 calls", "known price"):
        assert words in rest


def test_the_window_comes_from_the_price_table_or_is_the_default(tmp_path):
    write(tmp_path / "known", task(1), "gpt-4o")
    write(tmp_path / "unknown", task(1), "home-made")
    known, unknown = figures(tmp_path, ".", "--mode", "fit").values()
    assert (known["window_source"], known["mode"]) == ("price table", "fit")
    assert known["dollars"] > 0
    assert (unknown["window"], unknown["window_source"]) == (128_000, "default")
