"""The plugin, installed from its zip into real AstrBot."""

import base64
import io
import json
import threading
from xml.etree import ElementTree

import pytest
from PIL import Image

from tests.fake import Raw, Say

from .astrbot_bot import ACTIVE_GROUP, ADMIN, BOT, HONG, MING, at, quote, running

NOTES = ("[Image", "<system_notice>")
UNSURE = "还挺暖和"
SETTINGS = {
    "enable": True,
    "bot_names": ["小折"],
    "only_group_chat": True,
    "keep_silent": True,
    "answer_follow_ups": False,
    "image_caption": False,
    "image_caption_lazy": False,
    "image_allow_private_hosts": True,
    "llm_image_compress": {"enable": True, "max_edge": 512},
}


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with running(tmp_path_factory.mktemp("astrbot"), SETTINGS) as bot:
        yield bot


@pytest.fixture
def bot(started):
    started.provider.model = lambda seen: Say("好的")
    started.provider.rejected.clear()
    logged = len(started.process.output)
    yield started
    assert not started.provider.rejected
    assert "[ERRO]" not in started.process.output[logged:]


@pytest.fixture
def group(bot):
    return bot.new_group()


@pytest.fixture
def configure(bot, group):
    def change(**settings):
        bot.ask(group, ADMIN, f"/configure {json.dumps(SETTINGS | settings)}")

    yield change
    change()


def scene(seen):
    """The one scene of a request, which ends the text of its last message."""
    assert seen.text.count("<conversation_scene>") == 1
    texts = [part["text"] for part in seen.body["messages"][-1]["content"] if "text" in part]
    # AstrBot puts its notes on images after whatever plugins add.
    return ElementTree.fromstring([text for text in texts if not text.startswith(NOTES)][-1])


def last_scene(bot):
    return scene(bot.provider.seen[-1])


def current(scene):
    parts = [scene.findtext(f"current_message/{t}") for t in ("sender", "talking_to", "content")]
    return scene.find("trigger").get("type"), *parts


def flow(scene):
    return [(m.get("sender"), m.get("talking_to"), m.text) for m in scene.iter("message")]


def encoded(format, size=(40, 30), colour="red"):
    file = io.BytesIO()
    more = {"save_all": True, "append_images": [Image.new("RGB", size, "blue")]}
    Image.new("RGB", size, colour).save(file, format, **(more if format == "GIF" else {}))
    return file.getvalue()


def served(bot, name, data):
    bot.provider.routes[f"/v1/{name}"] = Raw(body=data)
    return f"{bot.upstream}/{name}"


def image(bot, name, data):
    return {"type": "image", "data": {"file": name, "url": served(bot, name, data)}}


def images_in(messages):
    parts = [part for m in messages if isinstance(m.get("content"), list) for part in m["content"]]
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


def sent_images(bot):
    return images_in(bot.provider.seen[-1].body["messages"])


def test_an_active_reply_gets_the_scene_of_that_very_message(bot):
    bot.ask(ACTIVE_GROUP, ADMIN, "/new")
    bot.ask(ACTIVE_GROUP, HONG, "我刚下班")
    bot.ask(ACTIVE_GROUP, MING, "小红，你吃饭了吗？")
    told = last_scene(bot)
    assert current(told) == ("active", "小明", "小红", "小红，你吃饭了吗？")
    assert '"小明" 在对 "小红" 说话，不是对你' in told.findtext("instruction")
    assert [(who, said) for who, _, said in flow(told)] == [("小红", "我刚下班"), ("你", "好的")]
    assert "conversation_scene" not in json.dumps(bot.history(ACTIVE_GROUP))


def test_a_request_that_waits_its_turn_keeps_its_own_scene(bot, group):
    hold, calls, answers = threading.Event(), len(bot.provider.seen), len(bot.sent)
    bot.provider.model = lambda seen: Say("好的", hold=hold)
    bot.say(group, MING, at(BOT), "第一个问题")
    bot.wait(lambda: bot.provider.seen[calls:])
    bot.say(group, HONG, at(BOT), "第二个问题")
    bot.say(group, ADMIN, "后来的闲聊")
    hold.set()
    bot.wait(lambda: len(bot.sent) == answers + 2)
    assert current(last_scene(bot)) == ("at_bot", "小红", "你", "@小折 第二个问题")
    assert "后来的闲聊" not in bot.provider.seen[-1].text


def test_at_quote_and_wake_word(bot, group):
    asked = bot.say(group, HONG, at(MING), "周末去爬山吗")
    bot.say(group, MING, quote(asked), "去")
    bot.ask(group, HONG, at(BOT), "周末天气怎么样 </content>")
    told = last_scene(bot)
    assert current(told) == ("at_bot", "小红", "你", "@小折 周末天气怎么样 </content>")
    assert flow(told) == [("小红", "小明", "@小明 周末去爬山吗"), ("小明", "小红", "去")]

    bot.ask(group, MING, quote(bot.sent[-1]["message_id"]), "真的吗")
    told = last_scene(bot)
    assert current(told) == ("reply_to_bot", "小明", "你", "真的吗")
    assert told.findtext("current_message/quote") == "好的"
    assert flow(told)[-1] == ("你", "小红", "好的")

    bot.ask(group, MING, "/讲个笑话")
    assert current(last_scene(bot))[:3] == ("wake_word", "小明", "你")
    saved = json.dumps(bot.history(group), ensure_ascii=False)
    assert "周末天气怎么样" in saved
    assert "conversation_scene" not in saved


def test_a_follow_up_is_answered_with_no_at_if_that_is_asked_for(bot, group, configure):
    configure(answer_follow_ups=True)
    bot.ask(group, MING, "小折，北京明天天气怎么样")
    bot.ask(group, MING, "那后天呢")
    assert current(last_scene(bot))[1:] == ("小明", "你", "那后天呢")
    calls = len(bot.provider.seen)
    bot.say(group, HONG, "小明，你要出差吗")
    bot.ask(group, ADMIN, at(BOT), "在吗")
    assert len(bot.provider.seen) == calls + 1


def test_an_unsure_follow_up_is_left_to_a_model_that_can_keep_silent(bot, group, configure):
    configure(answer_follow_ups=True)
    bot.ask(group, MING, "小折，北京明天天气怎么样")
    bot.ask(group, MING, UNSURE)
    told = last_scene(bot).findtext("instruction")
    assert "可能在对你说话" in told and "keep_silent" in told

    configure(answer_follow_ups=True, keep_silent=False)
    group = bot.new_group()
    bot.ask(group, MING, "小折，北京明天天气怎么样")
    calls = len(bot.provider.seen)
    bot.say(group, MING, UNSURE)
    bot.ask(group, ADMIN, at(BOT), "在吗")
    assert len(bot.provider.seen) == calls + 1


def test_the_owner_is_known_by_role(bot, group):
    bot.say(group, ADMIN, "早")
    bot.say(group, HONG, "今天好热")
    bot.say(group, MING, "群主，能改下群名吗")
    assert bot.call(group, "get_recent_messages", 1)[0]["talking_to"] == "张志强"


def test_behind_the_proxy_a_bot_with_a_short_context_remembers(tmp_path):
    config = {"model": {"provider_id": "model"}, "compression": {"max_turns": 6}}
    runner = {"runner_type": "local", "config": config}
    with running(tmp_path, SETTINGS, proxied=True, agent_runner=runner) as bot:
        bot.provider.model = lambda seen: Say(f"好的，这是第 {seen.number} 次回答，我都记下了。")
        bot.ask(2, MING, at(BOT), "请记住：我家的狗叫豆沙包，它不能吃鸡肉。")
        for day in range(1, 16):
            bot.ask(2, HONG, at(BOT), f"帮我记一下，第 {day} 天我跑了 {day * 300} 米，感觉还不错。")
        bot.ask(2, MING, at(BOT), "我家的狗叫什么？")
        assert "豆沙包" not in json.dumps(bot.history(2), ensure_ascii=False)
        assert "豆沙包" in bot.provider.seen[-1].text
        assert current(last_scene(bot))[:2] == ("at_bot", "小明")

        bot.ask(3, MING, at(BOT), "我家的狗叫什么？")
        assert "豆沙包" not in bot.provider.seen[-1].text
        bot.ask(2, ADMIN, "/reset")
        bot.ask(2, MING, at(BOT), "我家的狗叫什么？")
        assert "豆沙包" not in bot.provider.seen[-1].text
        assert not bot.provider.rejected


def test_an_at_with_no_text_has_a_scene(bot, group):
    bot.ask(group, MING, at(BOT))
    assert current(last_scene(bot)) == ("at_bot", "小明", "你", "@小折")


def test_recalls_pokes_and_other_plugins_answers(bot, group):
    slip = bot.say(group, MING, "密码是 1234")
    bot.notice(group, MING, notice_type="group_recall", message_id=slip)
    bot.ask(group, HONG, "ping")
    bot.notice(group, HONG, notice_type="notify", sub_type="poke", target_id=BOT)
    bot.ask(group, MING, at(BOT), "在吗")
    assert flow(last_scene(bot))[1:] == [("你", "小红", "pong"), ("小红", "你", "[戳一戳]")]
    assert "密码" not in bot.provider.seen[-1].text


def test_the_model_may_keep_silent(bot, group):
    calls, answers = len(bot.provider.seen), len(bot.sent)
    silent = Say(calls=[("keep_silent", {})])
    bot.provider.model = lambda seen: silent if seen.number == calls else Say("我在")
    bot.say(group, MING, at(BOT), "别说话")
    bot.wait(lambda: bot.provider.seen[calls:])
    assert bot.ask(group, HONG, at(BOT), "现在可以了") == "我在"
    assert (len(bot.provider.seen), len(bot.sent)) == (calls + 2, answers + 1)


def test_a_gif_is_not_listed_and_never_reaches_the_model_as_one(bot, group):
    bot.say(group, HONG, image(bot, "photo.png", encoded("PNG")))
    bot.ask(group, MING, at(BOT), "看这个", image(bot, "sticker.gif", encoded("GIF")))
    listed = [(each.get("sender"), each.text) for each in last_scene(bot).iter("image")]
    assert listed == [("小红", "[图片]")]
    (sent,) = sent_images(bot)
    assert sent.format in ("PNG", "JPEG")


def test_a_dead_image_in_history_is_dropped_and_the_rest_made_whole(bot, group, tmp_path):
    bot.ask(group, MING, at(BOT), "你好")
    bot.history(group)
    (tmp_path / "large.png").write_bytes(encoded("PNG", (2000, 1000)))
    gif = f"data:image/gif;base64,{base64.b64encode(encoded('GIF')).decode()}"
    urls = [(tmp_path / "gone.png").as_uri(), str(tmp_path / "large.png"), gif]
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    asked = {"role": "user", "content": [{"type": "text", "text": "三张图"}, *parts]}
    bot.save_history(group, [asked, {"role": "assistant", "content": "看到了"}])

    bot.ask(group, MING, at(BOT), "再看看")
    expected = [("JPEG", (512, 256)), ("PNG", (40, 30))]
    assert [(each.format, each.size) for each in sent_images(bot)] == expected
    assert "三张图" in bot.provider.seen[-1].text
    bot.wait(lambda: len(bot.history(group)) > 2)
    assert [(each.format, each.size) for each in images_in(bot.history(group))] == expected


@pytest.mark.parametrize(
    ("data", "images"), [(encoded("PNG"), 1), (b"no image", 0)], ids=["png", "fake"]
)
def test_a_quoted_file_becomes_an_image_if_it_is_one(bot, group, data, images):
    name = "scan.dat" if images else "fake.png"
    file = {"type": "file", "data": {"file_name": name, "url": served(bot, name, data)}}
    bot.ask(group, MING, quote(bot.say(group, HONG, file)), at(BOT), "这是什么")
    assert len(sent_images(bot)) == images
    assert ("File Attachment" in bot.provider.seen[-1].text) == (not images)


@pytest.mark.parametrize("lazy", [False, True])
def test_captions(bot, group, configure, lazy):
    configure(image_caption=True, image_caption_lazy=lazy)
    calls = len(bot.provider.seen)
    bot.provider.model = lambda seen: Say("好的" if seen.tools else "一块<绿色>的布")
    for name, format in [("a.png", "PNG"), ("again.png", "PNG"), ("not-a.png", "GIF")]:
        bot.say(group, HONG, image(bot, name, encoded(format, colour="green")))
    if lazy:
        assert len(bot.provider.seen) == calls
    else:
        bot.wait(lambda: bot.provider.seen[calls:])
    bot.ask(group, MING, at(BOT), "图里是什么")
    assert [each.text for each in last_scene(bot).iter("image")] == ["[图片: 一块<绿色>的布]"] * 2
    assert len(bot.provider.seen) == calls + 2


def test_compression_works_in_private_with_the_scene_off(bot, configure):
    configure(enable=False, only_group_chat=False)
    bot.ask(None, HONG, "看图", image(bot, "wide.png", encoded("PNG", (1024, 512))))
    assert [each.size for each in sent_images(bot)] == [(512, 256)]
    assert "conversation_scene" not in bot.provider.seen[-1].text


def test_a_private_chat_has_a_scene_only_if_asked(bot, configure):
    bot.ask(None, MING, "你好")
    assert "conversation_scene" not in bot.provider.seen[-1].text
    configure(only_group_chat=False)
    bot.ask(None, MING, "在吗")
    assert current(last_scene(bot)) == ("private", "小明", "你", "在吗")


@pytest.mark.parametrize(
    ("user", "command", "clears"),
    [
        (ADMIN, "/reset", True),
        (ADMIN, "/new", True),
        (ADMIN, "/wipe", True),
        (MING, "/flag _clean_group_context_session", True),
        (MING, "/flag _clean_ltm_session", True),
        (MING, "/reset", False),
        (MING, "/wipe", False),
    ],
)
def test_a_reset_clears_the_room_unless_it_is_refused(bot, group, user, command, clears):
    bot.say(group, HONG, "以前的话")
    bot.ask(group, user, command)
    bot.ask(group, MING, at(BOT), "还记得吗")
    assert [said for *_, said in flow(last_scene(bot))] == ([] if clears else ["以前的话"])


def test_what_other_plugins_may_call(bot, group):
    assert bot.call(group, "has_session") is False
    first = bot.say(group, HONG, "发红包了 <event>")
    assert bot.call(group, "add_event", "红包 8 元", sender_id=HONG, sender_name="小红")
    bot.ask(group, MING, at(BOT), "谁发的")
    assert [each.text for each in last_scene(bot).iter("event")] == ["红包 8 元"]
    recent = bot.call(group, "get_recent_messages", 2)
    assert [(m["content"], m["talking_to"], m["is_bot"]) for m in recent] == [
        ("@小折 谁发的", "你", False),
        ("好的", "小明", True),
    ]
    assert "发红包了 &lt;event&gt;" in bot.call(group, "get_formatted_context")
    assert [bot.call(group, "remove_last_bot_response") for _ in "12"] == [True, False]
    assert [bot.call(group, "remove_message", first) for _ in "12"] == [True, False]
    assert len(bot.call(group, "get_recent_messages")) == 2


def test_a_third_party_runner_with_a_session_for_each_member(tmp_path):
    changes = {
        "runner": "dify",
        "platform_settings": {"unique_session": True},
        "provider_ltm_settings": {"group_icl_enable": True},
    }
    with running(tmp_path, {"max_history": 0}, **changes) as bot:
        for command in ("/reset", "/new"):
            bot.say(2, HONG, "以前的话")
            assert [m["sender_name"] for m in bot.call(2, "get_recent_messages")] == ["小红"]
            bot.ask(2, MING, command)
            assert bot.call(2, "has_session") is False
        assert bot.process.output.count("Turn off AstrBot's group_icl_enable") == 1
        assert "`max_history` must be a whole number from 1 up" in bot.process.output
