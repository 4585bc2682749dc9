"""Old images fold to a caption and a handle, and `recall` brings them back."""

import json
import threading

import pytest

import foldline
from foldline._store import erase
from tests.fake import Say
from tests.images.agent import screenshot, shown, sizes, sources
from tests.images.samples import from_uri, site
from tests.promises.formats import FORMATS

LOOK = Say(calls=[("run", {"command": "screenshot home"})])
only_chat = pytest.mark.parametrize("wire", ["chat"])


def recall(**arguments):
    return Say(calls=[("recall", arguments)])


def show(agent, seeds):
    """Image n is n + 100 pixels wide."""
    return [agent.ask(f"Picture {n}.", [screenshot(n, (100 + n, 50))]) for n in seeds][-1]


def describe(request):
    picture = from_uri(sources(json.loads(request.body))[0])
    said = f"<think>Hmm.</think>A zebra{picture.width}\nin ``` a field."
    request.reply(json.dumps({"choices": [{"message": {"content": said}}]}).encode())


@pytest.fixture
def vision():
    with site(describe) as server:
        server.settings = {"captions_url": f"{server.url}/v1", "captions_model": "eye"}
        yield server


def settle(agent):
    agent.core.images.captioner.wait(30)


def test_screenshots_fold_by_bytes_with_a_stable_prefix(agent):
    agent.provider.max_bytes = 50_000
    agent.start(max_request_bytes=50_000).ask("Check the site.", [], LOOK)
    for n in range(14):
        image = screenshot(n, detail=45)
        assert shown(agent.give(image, LOOK))[-1] == image
    assert agent.breaks() == agent.folds
    assert 2 <= len(agent.folds) <= 4
    source = "m4 200x150 from the user" if agent.wire == "chat" else "m3 200x150 from run screen"
    assert source in agent.provider.seen[-1].text


def test_recall_shows_an_image_again_and_it_stays_in_view(agent):
    first = screenshot(0, (100, 50))
    assert first not in shown(show(agent.start(max_images=4), range(5)))
    assert first in shown(agent.ask("The first?", [], recall(handle="m1"), Say("White.")))
    assert first in shown(agent.ask("Thanks."))
    assert agent.breaks() == agent.folds == [4]


def test_an_image_recalled_beside_the_clients_own_call_comes_with_its_result(agent):
    show(agent.start(max_images=4), range(5))
    agent.ask("Compare.", [], Say(calls=[("recall", {"handle": "m1"}), *LOOK.calls]))
    assert {(100, 50), (200, 150)} <= set(sizes(agent.give(screenshot(7))))


def test_a_handle_names_one_image_of_many_and_those_without_room_are_named(agent):
    agent.start(max_images=8).ask("Six.", [screenshot(n, (100 + n, 50)) for n in range(6)])
    assert "m1.i6 105x50" in agent.ask("Three.", [screenshot(9)] * 3).text
    seen = agent.ask("Which?", [], recall(handle="m1"), recall(handle="m1.i6"), Say("That."))
    assert [width for width, _ in sizes(seen) if width < 200] == [100, 101, 102, 103, 105]
    assert "No room now for the images m1.i5 m1.i6" in seen.text


@only_chat
def test_a_recalled_image_never_pushes_out_one_that_is_being_asked_about(agent):
    show(agent.start(max_images=1), range(2))
    seen = agent.ask("And this?", [screenshot(5)], recall(handle="m1"), Say("Fine."))
    assert (shown(seen), "No room now" in seen.text) == ([screenshot(5)], True)


@only_chat
def test_a_recalled_image_is_shrunk_to_the_room_that_there_is(agent):
    agent.provider.window = 3000
    agent.start(window=3000).ask("Big.", [screenshot(0, (1100, 1100))])
    agent.ask("Bigger.", [screenshot(1, (1100, 1100))])
    seen = agent.ask("The first?", [], recall(handle="m1"), Say("White."))
    assert 300 < sizes(seen)[-1][0] < 1100


def test_the_library_gives_the_originals(wire):
    format, images = FORMATS[wire], [screenshot(0), screenshot(1)]
    body = {"model": "m"} | format.body("", [format.user("Look.", images)])
    with foldline.Engine(8000, ":memory:", compress_images=True, image_max_edge=64) as engine:
        point = engine.prepare(body, wire).point
        assert engine.recall_images(point, "m1") == sources(body)
        assert engine.recall_images(point, "m1.i2") == sources(body)[1:]
        with pytest.raises(foldline.FoldlineError, match="No original"):
            engine.recall_images(point, "m1.i3")


def test_a_results_handle_names_only_its_own_images():
    format = FORMATS["messages"]
    calls = [{"type": "tool_use", "id": id, "name": "run", "input": {}} for id in "ab"]
    results = format.results([(id, "", [screenshot(n)]) for n, id in enumerate("ab")])
    items = [format.user("Go."), {"role": "assistant", "content": calls}, *results]
    with foldline.Engine(8000, ":memory:") as engine:
        point = engine.prepare(format.body("", items), "messages").point
        assert engine.recall_images(point, "m3.2") == sources(results)[1:]


@only_chat
def test_a_caption_made_on_arrival_goes_in_the_brief_and_can_be_searched_for(agent, vision):
    agent.start(max_images=2, captions_key="sesame", caption_prompt="Say it.", **vision.settings)
    show(agent, [0, 1])
    settle(agent)
    assert (
        "````data\nm1 100x50 from the user: A zebra100 in ``` a field.\n" in show(agent, [0]).text
    )
    settle(agent)
    seen = agent.ask("Which?", [], recall(query="zebra101"), Say("The second."))
    assert "A zebra101" in seen.results[0]
    assert len(vision.asked) == 2
    assert vision.asked[0].path == "/v1/chat/completions"
    assert vision.asked[0].headers["Authorization"] == "Bearer sesame"
    assert b"Say it." in vision.asked[0].body


@only_chat
def test_no_request_waits_for_a_caption_and_a_late_one_waits_for_the_next_fold(agent, vision):
    release = threading.Event()
    vision.answer = lambda request: release.wait(30) and describe(request)
    seen = show(agent.start(max_images=3, **vision.settings), range(4))
    assert "m1 100x50 from the user\n" in seen.text
    release.set()
    settle(agent)
    assert "zebra" not in show(agent, [4]).text
    assert "zebra100" in show(agent, [5, 6]).text
    assert agent.breaks() == agent.folds


@only_chat
def test_when_needed_means_once_a_fold_is_near(agent, vision):
    show(agent.start(max_images=6, captions_when="needed", **vision.settings), range(3))
    settle(agent)
    assert not vision.asked
    show(agent, [3])
    settle(agent)
    assert "zebra100" in show(agent, [4, 5, 6]).text


@only_chat
def test_a_user_may_ask_for_a_fold_to_wait(agent, vision):
    for n in range(3):
        agent.items += [
            agent.format.user("See.", [screenshot(n)]),
            {"role": "assistant", "content": "Ok."},
        ]
    agent.start(max_images=2, wait_for_summary=True, **vision.settings)
    assert "m1 200x150 from the user: A zebra200" in agent.ask("Well?").text


@only_chat
@pytest.mark.parametrize(
    ("answer", "asked"),
    [
        (lambda request: request.reply(status=500), 1),
        (lambda request: request.reply(b"[]"), 1),
        (lambda request: request.reply(status=400), 3),
    ],
)
def test_a_failing_captioner_costs_nothing_and_is_not_pestered(agent, vision, answer, asked):
    vision.answer = answer
    agent.start(max_images=2, **vision.settings)
    for n in range(3):
        seen = show(agent, [n])
        settle(agent)
    assert "m1 100x50 from the user\n" in seen.text
    assert len(vision.asked) == asked


@only_chat
def test_captions_outlive_a_restart_but_not_their_conversation(agent, vision, tmp_path):
    show(agent.start(store=tmp_path / "s.db", **vision.settings), [0])
    settle(agent)
    assert "zebra100" in show(agent.start(store=tmp_path / "s.db", max_images=1), [1]).text
    for conversation in agent.core.store.conversations():
        erase.forget(agent.core.store, conversation.id)
    assert not any(b"zebra" in path.read_bytes() for path in tmp_path.iterdir())
