from foldline._base import settings as _settings
from foldline._fold.brief import notes
from foldline._fold.brief.grades import Grade, grade
from foldline._wire import WIRES
from foldline._wire.request import read_items
from tests.chats import reply, user, words
from tests.fold.brief.histories import folded, step

ACTIVE, RELATED, FAR = Grade.ACTIVE, Grade.RELATED, Grade.FAR


def grades(blocks, request, nearness=None):
    messages, spans = [], []
    for block in [*blocks, [user(request)]]:
        spans.append(range(len(messages), len(messages) + len(block)))
        messages += block
    history = read_items(WIRES["chat"], messages)
    taken = notes.take(history, _settings.validate({}), 0)
    return grade(history, taken, spans, spans[-1], lambda focus: nearness or {})[:-1]


def work_on(path):
    return [user("Look."), *step("read", "text", path=path), reply()]


def test_the_same_file_is_active_its_folder_related_and_the_rest_far():
    blocks = [
        work_on(p) for p in ("/shop/billing/tax.py", "/shop/billing/vat.py", "/shop/ui/menu.js")
    ]
    assert grades(blocks, "Fix billing/tax.py again.") == [ACTIVE, RELATED, FAR]


def test_names_that_appeared_together_are_related():
    together = [user("Does parse_rate call load_table?"), reply("Yes.")]
    blocks = [together, [user("Speed up load_table."), reply()], [user("Drop old_menu."), reply()]]
    assert grades(blocks, "Rename parse_rate.") == [ACTIVE, RELATED, FAR]


def test_without_entities_words_decide_in_any_script():
    blocks = [
        [user("怎么做红烧肉？"), reply("先炒糖色。")],
        [user("去杭州的火车几点？"), reply("九点。")],
    ]
    assert grades(blocks, "红烧肉要炖多久？") == [ACTIVE, FAR]
    assert grades(blocks, "杭州火车票多少钱？") == [FAR, ACTIVE]


def test_without_shared_words_the_centroid_decides():
    blocks = [[user("Bake sourdough."), reply("Knead.")], [user("Book a train."), reply("Nine.")]]
    assert grades(blocks, "My loaf is flat.") == [FAR, FAR]
    assert grades(blocks, "My loaf is flat.", {0: 0.7, 1: 0.5, 2: 0.1, 3: 0.2}) == [ACTIVE, FAR]


def test_the_grade_sets_how_much_of_a_block_the_brief_holds():
    def topic(subject, detail):
        answer = f"About {subject}. {words(70)}\n\n{detail}\n\n{words(70)}"
        return [user(f"New topic: tell me about {subject}."), reply(answer)]

    bread, train = (
        "Let it rest overnight, under a cloth.",
        "Change at the second stop, by the lake.",
    )
    messages = [*topic("sourdough", bread), *topic("trains", train)]
    for n in range(8):
        messages += [user(f"New topic: chatter {n}."), reply(words(1000))]
    about_bread = folded([*messages, user("My sourdough is flat.")]).partition("(End of the")[0]
    about_trains = folded([*messages, user("The trains are late.")]).partition("(End of the")[0]
    assert (bread in about_bread, train in about_bread) == (True, False)
    assert (bread in about_trains, train in about_trains) == (False, True)
