"""The request for notes: an earlier view, unchanged as far as it is cached, and the question."""

from dataclasses import replace

from foldline._base import tokenizer
from foldline._base.jsonutil import Json, as_dict, as_dicts
from foldline._base.plan import Plan
from foldline._fold.budget import Budget
from foldline._fold.edits import revise
from foldline._fold.summaries.own import Question
from foldline._wire.request import Request
from foldline._wire.view import write_view

# Nearly every model accepts an output limit of this size.
_SAFE_OUTPUT_LIMIT = 4096


def notes_request(request: Request, budget: Budget, question: Question) -> Json:
    body, wire = _for_prose(_view_with(request, question)), request.wire
    # The provider runs a remote tool itself, so a stray call of one would take effect.
    if body.get("mcp_servers") or any(t.get("type") == "mcp" for t in as_dicts(body.get("tools"))):
        body = wire.forbid_calls(body)
    # A limit that suits the client's short replies would cut off the notes.
    needed = min(budget.counted(question.tokens * 3), _SAFE_OUTPUT_LIMIT)
    if 0 < budget.output_limit < needed:
        body |= {name: needed for name in wire.output_fields if body.get(name)}
    prompt = budget.fixed.tokens + question.read + tokenizer.count(question.text)
    if limit := replace(budget, output_limit=wire.output_limit(body)).lowered_output(prompt):
        limit = min(limit, (budget.window or limit) - budget.counted(prompt + 32))
        body = wire.lower_output(body, limit, min(budget.reserve, limit))
    return body


def _view_with(request: Request, question: Question) -> Json:
    history, plan = request.history.first(question.span.stop), question.plan
    asides = tuple(each for each in request.lineage.asides if each.before <= len(history))
    request = replace(request, history=history, lineage=replace(request.lineage, asides=asides))
    last = len(history) - 1
    if history.messages[last].role != "user" or request.wire.name != "chat":
        bridge = request.wire.bridge(request.body) if history.messages[last].role == "tool" else []
        return write_view(request, plan, [*bridge, {"role": "user", "content": question.text}])
    # Some chat templates refuse two user messages in a row, so the question joins the last one.
    edit = plan.edits.get(last)
    edit = revise(history, last, edit, note=f"{edit.note if edit else ''}\n\n{question.text}")
    return write_view(request, Plan(plan.fold, {**plan.edits, last: edit}))


def _for_prose(body: Json) -> Json:
    """Drop the fields that force a tool call or a schema, stop early or ask for several replies."""
    dropped = {"response_format", "output_format", "stop", "stop_sequences", "n", "prediction"}
    for name in ("tool_choice", "function_call"):
        # "auto" and "none" stay, since some providers include them in the cache key.
        if as_dict(body.get(name)).get("type", body.get(name)) not in ("auto", "none"):
            dropped.add(name)
    body = {name: value for name, value in body.items() if name not in dropped}
    for name in ("text", "output_config"):
        if "format" in as_dict(body.get(name)):
            body[name] = {key: value for key, value in body[name].items() if key != "format"}
    return body
