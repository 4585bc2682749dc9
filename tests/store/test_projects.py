"""The SQL of projects, on both databases."""

from foldline import Engine
from foldline._engine.api import core_of
from foldline._store import projects


def test_a_folder_has_the_longest_history_that_it_sent(address):
    said = [{"role": role, "content": role} for role in ("system", "user", "assistant", "user")]
    said[0]["content"] = "Current working directory: /app"
    with Engine(store=address) as engine:
        store = core_of(engine).store
        first, last, _ = (engine.prepare({"messages": said[:n]}).point for n in (2, 4, 2))
        (sent,) = projects.newest(store, projects.folders(store), 5)
        assert (sent.point, sent.length, sent.opening) == (last, 3, said[1])
        assert projects.point_of(store, ["/app"], sent.conversation) == last
        assert projects.point_of(store, ["/app"], first) == first
        assert projects.point_of(store, ["/other"], first) is None
        assert projects.newest(store, [], 5) == []
