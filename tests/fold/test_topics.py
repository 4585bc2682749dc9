import random

import pytest

from foldline._base.history import Call, Message, Result
from foldline._fold.topics import block_starts
from tests.chats import dialogue
from tests.fold import five_topics

BREAD = ("Why is my sourdough loaf so dense?", "The starter is weak. Feed the starter twice a day.")
NOODLES = ("红烧牛肉面怎么做？", "先把牛肉焯水，再加香料炖两个小时，最后煮面。")


def same_turns(number, characters):
    return dialogue(*[BREAD[0], BREAD[1].ljust(characters - len(BREAD[0]), ".")] * number)


@pytest.mark.parametrize(
    ("before", "asked"),
    [
        (BREAD, "I need a cheap flight to Lisbon in March."),
        (BREAD, "New topic: a name for my sourdough starter."),
        (BREAD, "Ok, let's change the subject."),
        (NOODLES, "好的，换个话题，牛肉多少钱？"),
        (NOODLES, "換個話題吧"),
    ],
)
def test_a_cue_starts_a_block(before, asked):
    assert block_starts(dialogue(*before, asked)) == [2]


@pytest.mark.parametrize(
    ("before", "asked"),
    [(BREAD, "Explain how vaccines train the immune system."), (NOODLES, "明天上海会下雨吗？")],
)
def test_new_words_alone_split_a_chat_only_after_a_pause_or_in_a_long_block(before, asked):
    assert block_starts(dialogue(*before, asked)) == []
    assert block_starts(dialogue(*before, asked), times=[0, 5, 3600]) == [2]
    assert block_starts(same_turns(9, 1000) + dialogue(asked)) == [18]


@pytest.mark.parametrize("chat", [five_topics.ENGLISH, five_topics.CHINESE], ids=["en", "zh"])
def test_five_topics_make_five_blocks_or_six(chat):
    starts = block_starts(dialogue(*five_topics.texts(chat)))
    assert {8, 16, 24, 32} <= set(starts) and len(starts) <= 5


@pytest.mark.parametrize(
    ("before", "asked"),
    [
        (BREAD, "ok"),
        (BREAD, "Why?"),
        (BREAD, "Which flour suits a sourdough starter?"),
        (BREAD, "And how warm should the kitchen be?"),
        (BREAD, "Don't change the subject, my loaf is dense."),
        (BREAD, "Create a new task to feed the starter."),
        (("Book me a table.", "For which evening?"), "Saturday, four people, near the window."),
        (NOODLES, "继续"),
        (NOODLES, "牛肉要炖到多烂？"),
        (NOODLES, "别换话题，牛肉要焯水多久？"),
    ],
)
def test_a_follow_up_continues_its_block(before, asked):
    assert block_starts(dialogue(*before, asked)) == []


def test_a_closing_question_expects_no_answer():
    asked = "Saturday, four people, near the window."
    assert block_starts(dialogue("Cancel my order.", "Done. Anything else?", asked)) == [2]


def test_a_long_pause_tips_a_doubtful_turn_but_not_a_short_reply():
    doubtful = dialogue(*BREAD, "Suggest a dense winter soup.")
    assert block_starts(doubtful, times=[0, 5, 60]) == []
    assert block_starts(doubtful, times=[0, 5, 86_400]) == [2]
    assert block_starts(dialogue(*BREAD, "ok"), times=[0, 5, 86_400]) == []


def worked_on(path, output="fine"):
    return [
        Message(None, "user", "Speed up the build."),
        Message(None, "assistant", calls=(Call("c", "read", f'{{"path": "{path}"}}'),)),
        Message(None, "tool", results=(Result("c", output),)),
        Message(None, "assistant", "Done."),
    ]


def test_a_file_that_was_worked_on_ties_a_request_to_its_block():
    asked = dialogue("Sort the imports in bundle.py alphabetically.")
    assert block_starts(worked_on("tools/bundle.py") + asked) == []
    assert block_starts(worked_on("tools/other.py") + asked) == [4]


def test_an_interruption_continues_its_block():
    assert block_starts(worked_on("a.py")[:3] + dialogue("Use the staging database.")) == []


def test_tool_output_is_not_dialogue():
    assert block_starts(worked_on("a.py", "x" * 50_000) * 3) == []


def test_the_first_request_starts_no_later_block():
    greeting = [Message(None, "system", "Be kind."), Message(None, "assistant", "Welcome.")]
    assert block_starts(greeting + dialogue("I need a flight to Lisbon.")) == []
    assert block_starts([]) == []


def test_identical_turns_split_at_the_peak_and_the_count_restarts():
    assert block_starts(same_turns(65, 1000)) == [40, 80, 120]
    assert block_starts(same_turns(7, 1000), start=3000, peak=3000) == [6, 12]


def test_a_long_chinese_dialogue_reaches_the_peak():
    assert block_starts(dialogue(*[NOODLES[0], NOODLES[1].ljust(991, "。")] * 25)) == [40]


def test_the_bar_falls_as_a_block_grows():
    def turns_until_split(asked):
        return next(n for n in range(1, 21) if block_starts(same_turns(n, 1000) + dialogue(asked)))

    doubtful = turns_until_split("Suggest a dense winter soup.")
    assert 5 < doubtful < turns_until_split("Is the starter weak?") <= 20


@pytest.mark.parametrize("seed", range(20))
def test_later_messages_never_move_a_boundary(seed):
    rng = random.Random(seed)
    texts = [*BREAD, *NOODLES, "", "ok", "New topic.", "I need a taxi.", "Where to?", "word " * 99]
    roles = ["user", "user", "assistant", "assistant", "tool", "system"]
    messages = [Message(None, rng.choice(roles), rng.choice(texts)) for _ in range(60)]
    times = sorted(rng.uniform(0, 50_000) for _ in messages)
    final = block_starts(messages, times=times, start=200, peak=900)
    assert all(messages[i].role == "user" for i in final)
    for end in range(len(messages)):
        early = block_starts(messages[:end], times=times[:end], start=200, peak=900)
        assert early == [i for i in final if i < end]
