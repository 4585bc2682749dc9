"""How full the window is, and with what."""

import json
from dataclasses import dataclass

from foldline._base import tokenizer
from foldline._base.history import FRAMING_TOKENS, History
from foldline.toolkit._views import SentView

_BAR = 20


@dataclass(frozen=True, slots=True)
class Gauge:
    """Tokens as the model is expected to count them."""

    system: int
    tools: int
    brief: int
    tail: int
    reserve: int
    """What is kept free for the reply."""
    window: int | None

    @property
    def used(self) -> int:
        return self.system + self.tools + self.brief + self.tail

    @property
    def free(self) -> int | None:
        return max(self.window - self.reserve - self.used, 0) if self.window else None

    @property
    def pressure(self) -> float | None:
        """The share of the window that is used. Above 1, the next call has to fold."""
        return self.used / self.window if self.window else None

    def __str__(self) -> str:
        names = ("system", "tools", "brief", "tail", *(("reserve", "free") if self.window else ()))
        lines = []
        for name in names:
            tokens = getattr(self, name)
            line = f"{name:<8}{tokens:>9,}"
            if self.window:
                share = tokens / self.window
                line += f" {share:>4.0%} {'#' * round(min(share, 1) * _BAR)}"
            lines.append(line.rstrip())
        of = f"of {self.window:,} ({self.pressure:.0%})" if self.window else "of an unknown window"
        return "\n".join([*lines, f"{'used':<8}{self.used:>9,} {of}"])


def measure(sent: SentView, history: History) -> Gauge:
    """`history` is the one that the view was made from, or extends it."""
    budget, plan, declared = sent.budget, sent.plan, sent.tools
    tools = tokenizer.count(json.dumps(declared, ensure_ascii=False)) + FRAMING_TOKENS
    tools = min(tools, budget.fixed.tokens) if declared else 0
    brief = plan.fold.size.tokens if plan.fold else 0
    parts = budget.fixed.tokens - tools, tools, brief, plan.size(history).tokens - brief
    system, tools, brief, tail = map(budget.counted, parts)
    return Gauge(system, tools, brief, tail, budget.reserve, budget.window)
