import pytest

import foldline
from foldline._engine.api import core_of
from foldline._store import erase, outputs

TEXT = "a whole output \0 \ud800 漢"


def test_an_output_lasts_as_long_as_any_conversation_that_made_it(address):
    with foldline.Engine(4000, address) as engine:
        store = core_of(engine).store
        points = [
            engine.prepare({"messages": [{"role": "user", "content": text}]}).point
            for text in ("One.", "Two.")
        ]
        (handle,) = {outputs.save(store, TEXT, point, 0) for point in points * 2}
        unowned = outputs.save(store, "of no conversation", "", 0)
        for point in points:
            assert outputs.load(store, handle) == TEXT
            erase.forget(store, point)
        with pytest.raises(foldline.FoldlineError, match="No output"):
            outputs.load(store, handle)
        assert outputs.load(store, unowned) == "of no conversation"
