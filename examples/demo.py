"""One long conversation, held by an agent that compacts, then through a real `foldline serve`.

Every figure comes from what the model server received. Any promise not kept is exit code 1.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import survey
from scripted_model import CACHE_READ, CACHE_WRITE, OUTPUT, Model, Served

WINDOW = 16_000
PLACE = survey.KEYS[survey.LOCKED_HUT]


def main() -> None:
    huts = list(survey.HUTS.values())
    alone, boundless, helped = Model(WINDOW, huts), Model(None, huts), Model(WINDOW, huts)
    with alone.serving() as port:
        unaided = survey.run(port, compact_at=WINDOW * 85 // 100)
    with boundless.serving() as port:
        survey.run(port)
    with helped.serving() as upstream, foldline(upstream) as port:
        answer = survey.run(port)

    require(bool(alone.summaries), "the conversation fits the window without Foldline")
    require(PLACE not in unaided, "the summary kept the fact")
    require(helped.refusals == 0, "a view overflowed the window")
    print(f"An agent reads {len(survey.KEYS)} reports with a window of {WINDOW:,} tokens.")
    print(f"Alone, it compacts {len(alone.summaries)} times. Through Foldline, it never has to.")
    show_folds(helped.served, boundless.served)
    show_recall(helped.served, answer)
    print(f"alone     {unaided}  (the scripted summary did not keep it)")
    show_bill(helped, alone)


@contextmanager
def foldline(upstream: int) -> Iterator[int]:
    """Run the proxy, untouched by the user's settings and store, and give its port."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("FOLDLINE_")}
    env["no_proxy"] = "127.0.0.1"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "foldline.toml").write_text('store = "store.db"\n')
        log = Path(folder, "log")
        command = [sys.executable, "-m", "foldline", "serve", "--port", "0"]
        command += ["--config", "foldline.toml"]
        command += ["--upstream", f"http://127.0.0.1:{upstream}/v1", "--window", str(WINDOW)]
        with (
            log.open("w") as stderr,
            subprocess.Popen(
                command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=stderr, text=True
            ) as process,
        ):
            try:
                assert process.stdout
                address = re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())
                if not address:
                    sys.exit(f"The demo failed: the proxy did not start.\n{log.read_text()}")
                yield int(address[1])
            finally:
                process.terminate()


def show_folds(views: list[Served], histories: list[Served]) -> None:
    # Only a fold makes a view that does not extend the one before.
    folds = [
        index
        for index, (a, b) in enumerate(pairwise(view.request["messages"] for view in views), 1)
        if b[: len(a)] != a
    ]
    require(bool(folds), "nothing was folded")
    print("\nTokens at each call:  . the agent's history   # what the model is sent")
    step = WINDOW // 2
    for level in reversed(range(step, histories[-1].tokens + step, step)):
        row = "".join(
            "#" if view.tokens > level - step else "." if history.tokens > level - step else " "
            for view, history in zip(views, histories, strict=False)
        )
        print(f"{level:>8,} |{row}{' < window' if level == WINDOW else ''}")
    marks = "".join("^" if index in folds else " " for index in range(len(histories)))
    print(f"{len(folds):>2} folds  {marks}".rstrip())


def show_recall(views: list[Served], answer: str) -> None:
    before, after = views[-2:]
    call = before.reply.get("tool_calls", [{}])[0].get("function", {})
    require(PLACE not in json.dumps(before.request), "the fact was still in view")
    require(call.get("name") == "recall", "the model did not call recall")
    result = after.request["messages"][-1]
    require(result["role"] == "tool" and PLACE in result["content"], "recall missed the fact")
    require(PLACE in answer, "the agent did not get the answer")
    read_at = next(n for n, view in enumerate(views, 1) if PLACE in json.dumps(view.request))
    line = next(line for line in result["content"].splitlines() if PLACE in line)
    print(f"\nCall {len(views) - 1} needs a fact from call {read_at}, which is no longer in view.")
    print(f"model     recall {call['arguments']}")
    print(f"Foldline  {line.strip()}")
    print(f"model     {answer}  (all that the agent sees)")


def show_bill(helped: Model, alone: Model) -> None:
    print(f"\n{'':28}{'peak tokens':>12}{'cache hits':>12}{'summaries':>11}{'bill':>9}")
    for label, model in (("the agent alone, compacting", alone), ("with Foldline", helped)):
        sent = [each.tokens for each in model.served]
        hits = sum(each.cached for each in model.served) / sum(sent)
        figures = f"{max(sent):>12,}{hits:>12.0%}{len(model.summaries):>11}{model.bill:>9,.0f}"
        print(f"{label:28}{figures}{model.bill / alone.bill:>6.0%}")
    print(f"A token costs {CACHE_READ} cached, {CACHE_WRITE} uncached and {OUTPUT} as output.")
    if helped.bill > alone.bill:
        print("In so small a window, briefs and notes cost more than they save.")
        print("The README gives the bill in a large one.")


def require(kept: bool, failure: str) -> None:
    if not kept:
        sys.exit(f"The demo failed: {failure}.")


if __name__ == "__main__":
    try:
        main()
    except survey.Refused as error:
        sys.exit(f"The demo failed: {error}")
