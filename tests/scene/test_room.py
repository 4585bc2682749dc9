import pytest

from foldline import FoldlineError
from foldline.scene import Bot, Member, Message, Picture, Quote, Room, Rooms, Style, Trigger

from .chat import Chat


def texts(room):
    return [reading.message.text for reading in room.readings]


def test_a_room_keeps_its_last_fifty_messages():
    chat = Chat(*(f"ann: {n}" for n in range(53)))
    assert texts(chat.room) == [str(n) for n in range(3, 53)]


def test_a_repeated_id_changes_nothing_even_once_its_message_is_gone():
    chat = Chat(max_messages=2)
    first = chat.say("ann: one")
    assert chat.say("ann: other", id="1") is first
    chat.say("ann: two")
    chat.say("ann: three")
    chat.say("ann: one", id="1")
    assert texts(chat.room) == ["two", "three"]


def test_a_recalled_message_leaves_no_trace():
    chat = Chat("ann: my password is hunter2")
    waiting = chat.say("cy: careful", quote=Quote("1"))
    assert [chat.room.remove("1"), chat.room.remove("1")] == [True, False]
    chat.say("ann: my password is hunter2", id="1")
    assert texts(chat.room) == ["careful"]
    assert "hunter2" not in chat.room.render(waiting)


def test_a_recalled_message_no_longer_draws_replies():
    def addressee(recalled):
        chat = Chat("ann: how do I install the nvidia driver?", "cy: lunch, anyone?")
        chat.room.remove(recalled)
        return chat.say("dee: the nvidia driver is in the repository").addressee

    assert addressee("2") == "ann"
    assert addressee("1") != "ann"


def test_a_recall_that_overtakes_its_message_keeps_it_out():
    chat = Chat()
    chat.room.remove("1")
    chat.say("ann: oops")
    assert texts(chat.room) == []


def test_reset_forgets_messages_and_people_but_not_the_bot():
    chat = Chat("ann: hello")
    chat.room.reset()
    assert chat.say("cy: ann: hello", id="1").addressee is None
    assert texts(chat.room) == ["ann: hello"]
    assert chat.say("cy: bot, hello").for_bot


def test_an_event_is_recorded_once_and_is_not_a_turn():
    chat = Chat()
    for _ in range(2):
        chat.room.add_event("a red packet", by=Member("ann"), id="e")
    assert [reading.is_event for reading in chat.room.readings] == [True]
    assert chat.say("cy: thanks").addressee is None


def test_the_room_opened_least_recently_goes_first():
    rooms = Rooms(max_rooms=2)
    first = rooms.open("a")
    rooms.open("b")
    assert rooms.open("a") is first
    rooms.open("c")
    assert list(rooms) == ["a", "c"]
    assert rooms.get("b") is None


def test_a_crowd_larger_than_memory_still_knows_the_bot():
    chat = Chat()
    chat.say("ann: welcome", at=[f"member{n}" for n in range(600)])
    chat.say("member599: hello")
    assert chat.say("cy: 小折，在吗").for_bot


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Message(id=7, sender="ann"), r"'id' \(7\).*string"),
        (lambda: Message(id="7", sender="ann", text=None), "'text'.*string"),
        (lambda: Message(id="7", sender="ann", time=float("nan")), "time"),
        (lambda: Message(id="7", sender="ann", mentions=["cy"]), r"'mentions\[0\]'.*Member"),
        (
            lambda: Message(id="7", sender="ann", mentions=iter([Member("cy")])),
            "'mentions'.*a list",
        ),
        (lambda: Message(id="7", sender="ann", pictures=["a.png"]), "pictures.*Picture"),
        (lambda: Message(id="7", sender="ann", quote="6"), "'quote'.*Quote"),
        (lambda: Message(id="7", sender="ann", pokes="cy"), "'pokes'.*Member"),
        (lambda: Message(id="", sender="ann"), "'id'.*at least 1 character"),
        (lambda: Quote("6", "cy"), "'sender'.*Member"),
        (lambda: Room("900"), "'bot'.*Bot"),
        (lambda: Room().remove(7), r"'id' \(7\).*string"),
        (lambda: Bot("bot", names="fold"), "'names'.*a list"),
        (lambda: Room(max_messages=0), "max_messages"),
        (lambda: Rooms(max_rooms=-1), "max_rooms"),
        (lambda: Style(flow_messages=-1), "flow_messages"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(FoldlineError, match=cause):
        make()


def test_checked_arguments_are_kept_as_they_were_given():
    pictures = [Picture()]
    message = Message(id=Trigger.NAME, sender="\ud800", time=5, pictures=pictures, private=None)
    assert message.pictures is pictures and message.id is Trigger.NAME
    room = Room(Bot("9", names={"fold"}))
    assert room.add(Message(id="1", sender="ann", text="fold, hello")).for_bot
