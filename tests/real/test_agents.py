"""Real agents finish a task several windows long, with a recall and two restarts of the proxy."""

import pytest

from tests.fake.prompt import count

from . import notes
from .agents import Agent, Codex, CodexWithOwnModel, Mini, Pi
from .model import Model, Script, recalling

PAGES = [notes.page(number, 135) for number in range(64)]
PAGES[0] = notes.hide("cellar", PAGES[0])
RESTARTS = ("stop", "crash")


def task(agent: Agent) -> Script:
    recalled = False
    for number, page in enumerate(PAGES):
        seen = yield agent.run(f"cat {number}.txt")
        assert notes.in_view(page, seen.text)
        # Straight after a fold there is room, so that no other fold hides what a restart does.
        if number >= len(PAGES) // 2 and not seen.extends and not recalled:
            recalled = True
            words = yield from recalling(seen, "cellar", "Looking.", query="cellar opens")
            yield agent.run(f"echo {words} > answer.txt")
            for name in RESTARTS:
                wait = f"timeout 120 sh -c 'while [ -e {name} ]; do sleep 0.1; done'"
                seen = yield agent.run(f"touch {name}; {wait}")
                assert seen.extends, f"the view changed at the {name}"
    yield agent.last_reply()


@pytest.mark.parametrize(
    ("agent", "windows"),
    [
        pytest.param(Pi("chat"), 5, id="pi-chat"),
        pytest.param(Pi("messages"), 5, id="pi-messages"),
        pytest.param(Pi("responses"), 5, id="pi-responses"),
        pytest.param(Codex(), 3, id="codex"),
        pytest.param(CodexWithOwnModel(), 3, id="codex-own-model"),
        pytest.param(Mini(), 5, id="mini"),
    ],
)
def test_long_task(agent, windows, sandbox, proxy_for, report):
    notes.write(PAGES, sandbox.work)
    model = Model(task(agent), agent.window)
    proxy = proxy_for(model)

    process = agent.start(sandbox, proxy.address)
    try:
        for name in RESTARTS:
            process.wait_until((sandbox.work / name).exists)
            proxy.restart(crash=name == "crash")
            (sandbox.work / name).unlink()
        process.finish()
    finally:
        model.check_valid()  # This says more than an agent's exit status does.
    model.check_stable()

    seen, history = model.provider.seen, sum(map(count, PAGES))
    assert (sandbox.work / "answer.txt").read_text().strip() == notes.secret("cellar")
    assert len(seen) == len(PAGES) + len(RESTARTS) + 3
    assert model.provider.noted and "all is calm" in seen[-1].text
    assert history > windows * agent.window
    assert {each.wire for each in seen} == {agent.wire}
    if agent.wire == "messages":
        assert all(each.body["thinking"]["type"] == "enabled" for each in seen)
        signed = [each for each in seen if any(p.kind == "thinking" for p in each.prompt.parts)]
        assert len(signed) > len(seen) // 2
    report(model.figures(history))
