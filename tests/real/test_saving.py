"""One script, with and without Foldline: the saving that `run` prints is the one that is billed."""

import re
from itertools import count as numbers

import pytest

from tests.fake import Provider, Say, Seen, serving
from tests.fake.prompt import count
from tests.fake.provider import NOTES

from . import notes
from .agents import Claude
from .proxy import FOLDLINE
from .sandbox import sandboxed

WINDOW = 100_000
PAGES = [notes.page(number, 450) for number in range(32)]
# About 3,000 tokens, which is not the length that the estimate assumes.
SUMMARY = f"<summary>\n{notes.page(99, 300)}\n</summary>"
ASKS_FOR_SUMMARY = re.compile("TEXT ONLY")


class ClaudeInWindow(Claude):
    output_price = 5

    def set_up(self, sandbox, address):
        own = {"ANTHROPIC_MODEL": "claude-sonnet-5", "CLAUDE_CODE_AUTO_COMPACT_WINDOW": "100000"}
        # Its compaction strips the open round's thinking, which the fake refuses.
        return super().set_up(sandbox, address) | own | {"MAX_THINKING_TOKENS": "0"}

    def run(self, line):
        return Say("Next step.", [self.call(line)])


def run(agent, folder, *launcher):
    """The provider's bill with the output of summaries and notes, their count, and the screen."""
    steps, summaries = numbers(), []

    def model(seen: Seen) -> Say:
        if ASKS_FOR_SUMMARY.search(seen.text):
            summaries.append(seen)
            return Say(SUMMARY)
        step = next(steps)
        return agent.run(f"cat {step}.txt") if step < len(PAGES) else agent.last_reply()

    provider = Provider(model, 2 * WINDOW)
    folder.mkdir()
    with sandboxed(folder) as sandbox, serving(provider) as upstream:
        notes.write(PAGES, sandbox.work)
        screen = agent.start(sandbox, upstream.removesuffix("/v1"), *launcher).finish()
    assert not provider.rejected and next(steps) == len(PAGES) + 1
    output = count(SUMMARY) * len(summaries) + count(NOTES) * len(provider.noted)
    return provider.bill + agent.output_price * output, len(summaries), screen


def test_the_printed_saving_is_within_five_points_of_the_billed_one(tmp_path, report):
    agent = ClaudeInWindow()
    alone, compactions, _ = run(agent, tmp_path / "alone")
    launcher = [FOLDLINE, "run", "--window", str(WINDOW), "--"]
    ours, own_compactions, screen = run(agent, tmp_path / "with", *launcher)
    assert compactions and not own_compactions

    said = re.search(r"saved about (\d+)%|about (\d+)% more|about the same", screen)
    printed, billed = int(said[1] or 0) - int(said[2] or 0), 100 * (1 - ours / alone)
    report(f"printed {printed}%, billed {billed:.1f}%, against {compactions} compactions")
    assert printed == pytest.approx(billed, abs=5)
