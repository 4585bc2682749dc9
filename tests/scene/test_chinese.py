"""Chinese groups. The cases are model-labelled."""

import pytest

from foldline.scene import CHINESE, SURE, Style

from .chat import Chat

NAMES = {"1": "张建国", "2": "刘志强💪", "3": "林小雨(请假中)", "4": "爱吃鱼的猫", "5": "Kevin"}


def group():
    chat = Chat()
    for id, name in NAMES.items():
        chat.say(f"{id}: 打卡", name=name, after=400)
    chat.say("6: 今天真冷", name="路人", after=400)
    return chat


def sure_of(reading):
    return reading.addressee if reading.confidence >= SURE else None


@pytest.mark.parametrize(
    ("text", "id"),
    [
        ("老张，钥匙在哪", "1"),
        ("张总您看行吗", "1"),
        ("建国你到了没", "1"),
        ("强哥带带我", "2"),
        ("谢谢阿强", "2"),
        ("小雨你好点了吗", "3"),
        ("猫猫在吗", "4"),
        ("K哥，借个火", "5"),
    ],
)
def test_people_are_known_by_nickname(text, id):
    assert sure_of(group().say(f"7: {text}")) == id


@pytest.mark.parametrize("text", ["明天有小雨", "别紧张", "大家好", "小心路滑"])
def test_an_ordinary_word_calls_nobody(text):
    chat = group()
    chat.say("8: 打卡", name="王家心", after=400)
    assert sure_of(chat.say(f"7: {text}", after=400)) is None


def test_the_host_gives_aliases():
    chat = group()
    assert sure_of(chat.say("7: 群主，改下群名")) != "1"
    chat.say("1: 打卡", aliases=["群主"], after=400)
    chat.say("6: 好冷", after=400)
    assert sure_of(chat.say("7: 群主，改下群名")) == "1"


@pytest.mark.parametrize(
    "lesson",
    [
        [("4: 大家叫我老白就行", ())],
        [("5: 老白，看下私信", ["4"])],
        [("5: 老白，在吗", ()), ("4: 在的", ["5"])],
    ],
)
def test_the_room_learns_a_name_and_forgets_it_with_its_message(lesson):
    chat = group()
    first, *_ = [chat.say(line, at=at) for line, at in lesson]
    chat.say("6: 好冷", after=400)
    assert sure_of(chat.say("7: 老白，吃饭去吗", after=400)) == "4"
    chat.room.remove(first.message.id)
    assert sure_of(chat.say("8: 老白，吃饭去吗", after=400)) != "4"


@pytest.mark.parametrize(("name", "owner"), [("小折", "bot"), ("老张", "1")])
def test_nobody_can_take_anothers_name(name, owner):
    chat = group()
    chat.say(f"6: 叫我{name}")
    assert sure_of(chat.say(f"7: {name}，几点了")) == owner


@pytest.mark.parametrize(
    "text", ["小折小折，几点了", "几点了小折", "小折杭州有什么好吃的", "小折陪我下棋", "晚安小折"]
)
def test_a_call(text):
    assert group().say(f"7: {text}").for_bot


def answered():
    chat = group()
    chat.say("2: 小折，去机场怎么走")
    chat.say("bot: 坐地铁十号线，大约五十分钟", at=["2"], after=3)
    return chat


@pytest.mark.parametrize("text", ["那打车呢", "地铁多少钱", "谢谢", "帮我定个闹钟"])
def test_a_follow_up(text):
    assert answered().say(f"2: {text}").for_bot


@pytest.mark.parametrize(
    "text",
    [
        "你问小折",
        "小折好笨",
        "小折说得对",
        "大家几点出发",
        "有人顺路吗",
        "老张你送我吧",
        "群主，能报销吗",
        "我先走了",
        "does anyone have a car?",
    ],
)
def test_whoever_was_answered_may_turn_away(text):
    assert not answered().say(f"2: {text}").for_bot


def test_an_unsure_scene_leaves_the_choice_to_the_model():
    chat = answered()
    reading = chat.say("2: 这么远", after=40)
    assert (reading.addressee, reading.for_bot) == ("bot", False)
    told = chat.scene(style=Style(wording=CHINESE, keep_silent=True)).findtext("instruction")
    assert "可能在对你说话" in told and "keep_silent" in told
