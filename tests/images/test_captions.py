import asyncio

import pytest

from foldline.images import Captions


def test_the_cache_is_bounded_and_a_caption_is_one_short_line():
    captions = Captions(size=2, max_length=10)
    assert captions.put("a", " a\n cat ") == "a cat"
    assert captions.put("b", "a very long caption") == "a very lo…"
    captions.get("a")
    captions.put("c", "a dog")
    assert [captions.get(key) for key in "abc"] == ["a cat", None, "a dog"]


def test_the_model_is_asked_once_even_if_the_first_to_ask_gives_up():
    captions, asked = Captions(), []

    async def model():
        asked.append(1)
        await asyncio.sleep(0.01)
        return "a cat"

    async def main():
        first, *others = (asyncio.create_task(captions.describe("a", model)) for _ in range(3))
        await asyncio.sleep(0)
        first.cancel()
        return [*await asyncio.gather(*others), await captions.describe("a", model)]

    assert (asyncio.run(main()), asked) == (["a cat"] * 3, [1])


@pytest.mark.parametrize("fault", ["error", "silence", "blank"])
def test_a_failure_gives_none_and_is_not_repeated_at_once(fault):
    captions, asked = Captions(), []

    async def model():
        asked.append(1)
        if fault == "error":
            raise RuntimeError
        return await asyncio.sleep(60 if fault == "silence" else 0, " ")

    async def main():
        return [await captions.describe("a", model, timeout=0.05) for _ in range(2)]

    assert (asyncio.run(main()), asked) == ([None, None], [1])


def test_one_object_serves_one_event_loop_after_another():
    captions = Captions()

    async def describe_all(keys):
        return await asyncio.gather(
            *(captions.describe(key, lambda: asyncio.sleep(0.001, "a cat")) for key in keys)
        )

    for keys in ("abcde", "fghij"):
        assert asyncio.run(describe_all(keys)) == ["a cat"] * 5
