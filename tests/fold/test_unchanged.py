from foldline import Engine
from tests.chats import body, drive, user, words
from tests.fake import Provider
from tests.fold.brief.histories import filler, step

TEXT = f"first {words(600, 'alpha')}last"
NOTICE = "File unchanged since last read. The content from the earlier read is still current."


def read(result, **range):
    return step("Read", result, file_path="/shop/notes.txt", **range)


def last_view(messages):
    provider = Provider()
    views = drive(Engine(window=8000, store=":memory:"), [user("Go."), *messages], provider)
    assert all(seen.extends or view.folded for seen, view in zip(provider.seen, views, strict=True))
    return views[-1].request["messages"]


def test_the_notice_passes_while_its_twin_is_in_view():
    assert last_view([*read(TEXT), *read(NOTICE)])[-1]["content"] == NOTICE


def test_the_model_gets_the_text_once_the_twin_is_folded():
    messages = [
        *read(TEXT),
        *read("other lines", offset=900),
        *filler(),
        *read(NOTICE),
        *read(NOTICE),
    ]
    view = last_view(messages)
    assert view[-3]["content"].endswith(TEXT)
    assert "m3" in view[-3]["content"]
    assert view[-1]["content"] == NOTICE


def test_a_notice_in_the_tail_gets_the_text_when_a_fold_takes_its_twin():
    engine = Engine(window=8000, store=":memory:", mode="fit", threshold=87)
    messages = [user("Go."), *read(TEXT), *filler(5000)]
    messages += read(NOTICE)
    assert engine.prepare(body(messages)).request["messages"][-1]["content"] == NOTICE
    view = engine.prepare(body([*messages, *step("bash", words(300), command="make")]))
    assert view.folded
    assert view.request["messages"][-3]["content"].endswith(TEXT)
