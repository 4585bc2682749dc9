"""The usage that a client is shown for a reply with hidden rounds.

Output tokens add up over the rounds. Input tokens stay the last round's, since clients read them
as the size of their context and would compact on a sum.
"""

from foldline._base.jsonutil import Json, as_count, as_dict

_OUTPUT = ("output_tokens", "completion_tokens")
_DETAILS = ("output_tokens_details", "completion_tokens_details")


def with_earlier_output(usage: Json, earlier: Json) -> Json:
    """`earlier` is the usage as it would have been shown after the round before."""
    if not (output := max(as_count(earlier.get(name)) for name in _OUTPUT)):
        return usage
    summed = _added(usage, dict.fromkeys((*_OUTPUT, "total_tokens"), output))
    detailed = (name for name in _DETAILS if isinstance(usage.get(name), dict))
    return summed | {name: _added(usage[name], as_dict(earlier.get(name))) for name in detailed}


def _added(counts: Json, more: Json) -> Json:
    shared = (name for name in more if isinstance(counts.get(name), int))
    return counts | {name: counts[name] + as_count(more[name]) for name in shared}
