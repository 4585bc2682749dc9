"""An upstream with limits of its own on images says so once, and the conversation goes on."""

import base64

import pytest

from foldline._engine.images.copies import stand_in
from foldline._engine.images.limits import Refusals
from tests.fake import Raw, Say
from tests.images.agent import screenshot, shown, sizes
from tests.images.samples import animation, flat

STAND_IN = base64.b64encode(stand_in().data).decode()


@pytest.fixture
def wire():
    return "messages"


@pytest.mark.parametrize(
    ("text", "most"),
    [
        ("At most 1 image(s) may be provided in one request.", 1),
        ("request contains 52 images, exceeding the maximum of 50 allowed per request", 50),
        ("Too much media: 0 document pages + 107 images > 100", 100),
        ("too many images and documents: 120 + 0 \\u003e 100", 100),
        ("Too many images in request. Max is 10.", 10),
        ("too many images; at most 16 are allowed", 16),
        ("too many images: 11 images were provided, but the model supports a maximum of 10", 10),
        ("At most 0 image(s) may be provided in one request.", None),
        ("Too many images in request. Max is 500.", None),
        ("max_tokens must be at most 10", None),
    ],
)
def test_the_limit_is_read_from_the_refusal(text, most):
    refusals = Refusals()
    assert refusals.learn("m", "point", text, 120) == bool(most)
    assert (refusals.of("m").most, refusals.of("other").most) == (most, None)


def test_a_lower_count_is_learnt_once(agent):
    agent.start().provider.max_images = 3
    for n in range(8):
        assert shown(agent.ask("Next.", [screenshot(n)]))[-1] == screenshot(n)
    assert agent.breaks() == agent.folds == [3, 6]
    agent.ask("The first?", [], Say(calls=[("recall", {"handle": "m1-m9"})]), Say("White."))
    assert len(agent.provider.rejected) == 1
    agent.provider.rejected.clear()


def test_an_image_refused_as_too_large_goes_again_as_a_copy(agent):
    refusal = Raw(400, {"error": {"message": "image exceeds 5 MB maximum"}})
    assert sizes(agent.start().ask("Look.", [screenshot(0, (2100, 21))], refusal, Say("Ok."))) == [
        (2000, 20)
    ]
    assert agent.ask("Go on.").extends


def test_so_does_one_further_back_with_thinking_signed_behind_it(agent):
    agent.start().ask("Look.", [screenshot(0, (2100, 21))], Say("Wide.", thinking="Hmm."))
    refusal = Raw(400, {"error": {"message": "image exceeds 5 MB maximum"}})
    assert sizes(agent.ask("Go on.", [], refusal, Say("Ok."))) == [(2000, 20)]
    assert agent.ask("And on.").extends


@pytest.mark.parametrize("text", ["image exceeds 5 MB maximum", "Could not process image"])
def test_a_refusal_that_no_view_cures_reaches_the_client(agent, text):
    refusal = {"error": {"message": text}}
    agent.start().provider.model = lambda seen: Raw(400, refusal)
    agent.items.append(agent.format.user("Look.", [screenshot(0)]))
    answer = agent.client.post(agent.body(), wire=agent.wire)
    assert (answer.status, answer.json, len(agent.provider.seen)) == (400, refusal, 1)


def test_an_unseen_image_that_is_left_out_is_logged(agent, caplog):
    seen = agent.start(max_images=2).ask("Three.", [screenshot(n) for n in range(3)])
    assert shown(seen) == [screenshot(1), screenshot(2)]
    assert "1 of the images or files in m1 do not fit" in caplog.text


@pytest.mark.parametrize("wire", ["chat", "messages", "responses"])
def test_a_damaged_image_that_is_refused_sinks_no_request(agent, tmp_path):
    good, fake = screenshot(0), "bm90IGFuIGltYWdl"
    padded = base64.b64encode(flat().ljust(1000, b"x")).decode()
    seen = agent.start(store=tmp_path / "s.db").ask("Look.", [fake, good, padded.rstrip("=")])
    assert shown(seen) == [STAND_IN, good, padded]
    seen = agent.ask("Again?", [], Say(calls=[("recall", {"handle": "m1.i1"})]), Say("Gone."))
    assert shown(seen)[-1] == STAND_IN
    assert agent.start(store=tmp_path / "s.db").ask("After a restart.").extends
    assert len(agent.provider.rejected) == 1
    agent.provider.rejected.clear()


def test_nor_does_one_that_is_too_large_and_cannot_be_shrunk(agent):
    wide = base64.b64encode(animation("WEBP", (8001, 2))).decode()
    assert shown(agent.start().ask("Look.", [wide, screenshot(0)])) == [STAND_IN, screenshot(0)]
    assert agent.ask("Go on.").extends
    agent.provider.rejected.clear()


@pytest.mark.parametrize(
    ("text", "limits"),
    [
        ("input size exceed limit 2048x2048,current input:(1800,2600)", (2000, 3_750_000)),
        ("Image resolution must be less than 1536 pixels", (1536, 3_750_000)),
        ("The image (3.4 MB) is too large. The most is 2 MB.", (2000, 1_500_000)),
        ("图片尺寸过大", (2000, 3_750_000)),
        ("The image's width must be larger than 10", None),
        ("You exceed the maximum context length (900 of image input)", None),
    ],
)
def test_a_refusal_for_size_is_known_in_other_words(text, limits):
    refusals = Refusals()
    assert refusals.learn("m", "point", text, 1) == bool(limits)
    assert not limits or (refusals.of("m").edge, refusals.of("m").bytes) == limits


def test_an_image_is_shrunk_to_the_edge_that_a_refusal_states(agent):
    agent.start(compress_images=True).provider.max_edge = 1024
    assert sizes(agent.ask("Look.", [screenshot(0, (2560, 40))])) == [(1024, 16)]
    assert len(agent.provider.rejected) == 1
    agent.provider.rejected.clear()
    assert sizes(agent.ask("Again.", [screenshot(1, (1280, 20))])) == [(1024, 16)] * 2
