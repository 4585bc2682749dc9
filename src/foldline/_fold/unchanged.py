"""A client may answer a re-read with "file unchanged", though the first read is folded."""

from collections.abc import Iterable, Mapping

from foldline._base.history import History
from foldline._base.plan import Edit
from foldline._fold.brief.effects import is_unchanged_notice
from foldline._fold.brief.steps import Place, action, places
from foldline._fold.budget import PlanInputs
from foldline._fold.edits import Edits, revise
from foldline._fold.excerpt import excerpt


def resupply(
    history: History,
    edits: Mapping[int, Edit],
    indexes: Iterable[int],
    line: int,
    inputs: PlanInputs,
) -> Edits:
    """Give each such notice among `indexes` the text it points at, if that is before `line`."""
    revised = dict(edits)
    notices = {
        i for i in indexes if any(is_unchanged_notice(r.text) for r in history.messages[i].results)
    }
    if not notices or not line:
        return revised
    # By path: the last result that held the file's text, for each way that it was asked for.
    reads: dict[str, dict[str, Place]] = {}
    supplied: set[str] = set()
    for place in places(history, range(max(notices) + 1)):
        done = action(place.call, place.result)
        if not place.result or not done.path or done.failed:
            continue
        earlier = reads.setdefault(done.path, {})
        way = repr((done.tool, sorted(done.arguments.items())))
        if not is_unchanged_notice(place.result.text):
            earlier.pop(way, None)
            earlier[way] = place
            continue
        same_tool = (each for each in reversed(earlier.values()) if each.call.name == done.tool)
        twin = earlier.get(way) or next(same_tool, None)
        if not twin or not twin.result or not twin.answered < line <= place.answered:
            continue
        i = place.answered
        position = history.messages[i].results.index(place.result)
        texts = revised[i].texts if i in revised else {}
        if i in notices and position not in texts and twin.handle not in supplied:
            text = f"[The file is unchanged since {twin.handle}, which is folded. It read:]\n"
            text += excerpt(twin.result.text, inputs.scope // 4, twin.handle)
            revised[i] = revise(history, i, revised.get(i), texts={**texts, position: text})
        supplied.add(twin.handle)
    return revised
