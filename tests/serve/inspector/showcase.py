"""A made-up afternoon of work on a billing service, with something for every page to show.

`python -m tests.serve.inspector.showcase STORE` fills a store with it, for `foldline inspect`.
"""

import random
import sys
import time

from foldline._engine import Core
from tests.fake import Say
from tests.serve.inspector.agent import Agent, Clock, new_core
from tests.wire.talk import Talk

MODEL = "demo-model"
SETTINGS = {"window": 64_000, "models": {MODEL: {"input_price": 3, "cache_lifetime": 300}}}
OPENING = "Invoices are a cent off in some regions. Find out why, and fix it."
ERRAND = "List every caller of round_amount outside billing/, with file and line."

# Each request, the package that it is about, its rounds, and the reply that closes it.
_TURNS = [
    (OPENING, "billing", 34, "Tax was rounded for each line and again for the total. Fixed."),
    ("New topic: move the export job to the queue.", "export", 26, "The export runs on the queue."),
    ("New topic: write the release notes for 4.2.", "docs", 24, "The notes are in docs/4.2.md."),
]
_NOUNS = ["invoice", "ledger", "refund", "credit", "batch", "region", "rate", "account", "period"]
_VERBS = ["load", "check", "merge", "total", "format", "settle", "split", "close"]


def _source(pick: random.Random, functions: int) -> str:
    return "\n\n".join(
        f"def {pick.choice(_VERBS)}_{(noun := pick.choice(_NOUNS))}({noun}, *, strict=False):\n"
        f"    rows = [row for row in {noun}.rows if row.amount > {pick.randrange(90)}]\n"
        f"    if strict and not rows:\n"
        f'        raise ValueError("the {noun} has no rows")\n'
        f"    return round_amount(sum(row.amount for row in rows))"
        for _ in range(functions)
    )


def _work(agent: Agent, package: str, rounds: int, pick: random.Random) -> None:
    for n in range(rounds):
        path = f"{package}/{pick.choice(_NOUNS)}_{pick.choice(_VERBS)}.py"
        seconds = pick.uniform(4, 40)
        if n % 7 == 5:
            change = {"path": path, "old": "strict=False", "new": "strict=True"}
            agent.use("edit", change, "Edited.", f"{path} should be strict.", seconds=seconds)
        elif n % 7 == 6:
            passed = [f"tests/test_{package}.py::test_case_{i} PASSED" for i in range(60)]
            result = "\n".join([*passed, "60 passed in 1.84s"])
            agent.use("bash", {"command": f"pytest -v -k {package}"}, result, seconds=seconds)
        else:
            agent.use("read", {"path": path}, _source(pick, pick.randint(12, 60)), seconds=seconds)


def _agent(core: Core, name: str = "demo-agent/1.0") -> Agent:
    return Agent(core, Talk("chat", ("read", "edit", "bash", "task"), {"model": MODEL}), name=name)


def fill(core: Core) -> Agent:
    """Returns the agent of the long conversation."""
    pick = random.Random(7)
    dated = _agent(core, "helpdesk/0.3")
    dated.talk.options = dated.talk.options | {"user": "ann"}
    for minute, words in enumerate(["How do I reissue a refund?", "And for last year?", "Thanks."]):
        dated.system = f"You answer billing questions. It is 14:0{minute}."
        dated.ask(words, "Open the invoice, and choose Reissue.")
    chat = Agent(core, Talk("chat", (), {"model": MODEL}), name="chat-app/2", usage=False)
    chat.ask("把上个月的发票按地区汇总一下。")

    main = _agent(core)
    for number, (request, package, rounds, closing) in enumerate(_TURNS):
        main.talk.say(request)
        core.clock.now += 90
        _work(main, package, rounds, pick)
        if number == 0:
            launch = main.call(Say("", [("task", {"prompt": ERRAND})]))
            helper = _agent(core)
            helper.talk.say(ERRAND)
            _work(helper, "reports", 5, pick)
            helper.call(Say("There are two, both in reports/."))
            main.talk.answer(launch, "There are two, both in reports/.")
            main.use("bash", {"command": "git log -p"}, _source(pick, 400))
        recall = [Say("", [("recall", {"query": "rounded"})])] if number == 2 else []
        main.call(*recall, Say(closing))
        if number == 0:
            kept = len(main.talk.items)
    fork = main.fork(kept)
    fork.talk.say("Try it with banker's rounding instead.")
    _work(fork, "billing", 4, pick)
    return main


if __name__ == "__main__":
    print(fill(new_core(Clock(time.time() - 3000), store=sys.argv[1], **SETTINGS)).id)
