"""Every limit of the toolkit."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from foldline._base.checks import PositiveInt, check
from foldline._base.errors import FoldlineError

# A smaller budget could not hold even the note that says what was cut.
MIN_TOKENS = 100
Tokens = Annotated[int, Field(ge=MIN_TOKENS)]


@dataclass(slots=True, kw_only=True)
class Limits:
    """Each is read when it is needed, so a change holds from the next call."""

    read_bytes: PositiveInt = 256 * 1024
    """The largest file that `read_file` opens without a range."""
    read_tokens: Tokens = 25_000
    read_lines: PositiveInt = 2000
    line_chars: PositiveInt = 2000
    result_tokens: Tokens = 10_000
    """For one result of any tool but `read_file`."""
    round_tokens: Tokens = 50_000
    """For all the results of one reply."""
    cell_chars: PositiveInt = 400
    """What a string in a preview keeps while rows are left out."""
    data_bytes: PositiveInt = 50 * 2**20
    """The largest file that `query` loads."""
    startup_file_tokens: Tokens = 5000
    startup_total_tokens: Tokens = 15_000
    report_tokens: Tokens = 2000
    """For a subagent's report."""
    subagents: PositiveInt = 4
    """How many may run in the background at once."""

    def __setattr__(self, name: str, value: int) -> None:
        hints = Limits.__annotations__
        if name not in hints:
            raise FoldlineError(f"Unknown limit '{name}'; use one of {', '.join(hints)}.")
        check(name, value, hints[name])
        object.__setattr__(self, name, value)
