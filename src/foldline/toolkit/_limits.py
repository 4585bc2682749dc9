"""Every limit of the toolkit."""

from dataclasses import dataclass, fields

from foldline._base.errors import FoldlineError

# A smaller budget could not hold even the note that says what was cut.
MIN_TOKENS = 100


@dataclass(slots=True, kw_only=True)
class Limits:
    """Each is read when it is needed, so a change holds from the next call."""

    read_bytes: int = 256 * 1024
    """The largest file that `read_file` opens without a range."""
    read_tokens: int = 25_000
    read_lines: int = 2000
    line_chars: int = 2000
    result_tokens: int = 10_000
    """For one result of any tool but `read_file`."""
    round_tokens: int = 50_000
    """For all the results of one reply."""
    cell_chars: int = 400
    """What a string in a preview keeps while rows are left out."""
    data_bytes: int = 50 * 2**20
    """The largest file that `query` loads."""
    startup_file_tokens: int = 5000
    startup_total_tokens: int = 15_000
    report_tokens: int = 2000
    """For a subagent's report."""
    subagents: int = 4
    """How many may run in the background at once."""

    def __setattr__(self, name: str, value: int) -> None:
        names = [field.name for field in fields(self)]
        if name not in names:
            raise FoldlineError(f"Unknown limit '{name}'; use one of {', '.join(names)}.")
        least = MIN_TOKENS if name.endswith("_tokens") else 1
        if type(value) is not int or value < least:
            raise FoldlineError(f"The limit '{name}' must be a whole number, at least {least}.")
        object.__setattr__(self, name, value)
