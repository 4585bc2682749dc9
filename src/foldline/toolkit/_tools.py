"""A function as a tool: its signature is the schema, and its docstring the description."""

import inspect
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import Json
from foldline._base.markup import one_line
from foldline._wire.base import Tool
from foldline.toolkit._caller import Caller, ScopedCaller

# The tool names that every provider accepts.
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True, slots=True)
class ToolFunction:
    declared: Tool
    idempotent: bool
    _run: Callable[..., Any]
    _model: type[BaseModel]
    # The parameters that take the `Caller`.
    _callers: tuple[str, ...]

    def __call__(self, arguments: Any, caller: ScopedCaller) -> Any:
        if not isinstance(arguments, dict):
            raise FoldlineError("The arguments must be a JSON object.")
        fields = {field.alias: field for field in self._model.model_fields.values()}
        optional = {name for name, field in fields.items() if not field.is_required()}
        # Models send null for an optional argument that they mean to omit.
        given = {k: v for k, v in arguments.items() if v is not None or k not in optional}
        try:
            try:
                values = self._model.model_validate(given)
            except ValidationError as error:
                wrong = {each["loc"][0] for each in error.errors() if each["loc"]}
                values = self._model.model_validate(_unquoted(given, wrong, optional))
        except ValidationError as error:
            problems = (
                f"{one_line('.'.join(map(str, each['loc'])), 60)}: {each['msg']}"
                for each in error.errors()[:5]
            )
            takes = ", ".join(map(str, fields)) or "no arguments"
            raise FoldlineError(f"{'; '.join(problems)}. This tool takes {takes}.") from None
        named = {str(name): value for name, (_, value) in zip(fields, values, strict=True)}
        return self._run(**named, **dict.fromkeys(self._callers, caller))


def _unquoted(given: Json, wrong: Collection[Any], optional: Collection[Any]) -> Json:
    """Decode a list, an object or a null that the model or its server sent as a string."""
    decoded = dict(given)
    for name, value in given.items():
        if name in wrong and isinstance(value, str):
            if name in optional and value.strip() in ("", "null", "None"):
                del decoded[name]
            elif isinstance(parsed := jsonutil.parsed(value), list | dict):
                decoded[name] = parsed
    return decoded


def as_function(
    run: Callable[..., Any], name: str | None, description: str | None, idempotent: bool
) -> ToolFunction:
    if not callable(run):
        raise FoldlineError("A tool must be a function. Give its name as name=.")
    # Keywords that a partial binds are hidden from the model.
    inner, bound = (run.func, run.keywords) if isinstance(run, partial) else (run, {})
    body = inner if inspect.isroutine(inner) or inspect.isclass(inner) else type(inner).__call__
    name = name or getattr(inner, "__name__", "")
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise FoldlineError(f"{name!r} is no name for a tool: use letters, digits, _ and -.")
    if inspect.iscoroutinefunction(body) or inspect.isasyncgenfunction(body):
        raise FoldlineError(f"The tool {name} is async; give a plain function.")
    fields: dict[str, Any] = {}
    callers = []
    try:
        hints = get_type_hints(body, include_extras=True)
        for each in inspect.signature(run).parameters.values():
            if each.name in bound:
                continue
            hint = hints.get(each.name, Any if each.annotation is each.empty else each.annotation)
            if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                raise FoldlineError(f"The tool {name} must take '{each.name}' by one plain name.")
            if hint in (Caller, Caller | None, ScopedCaller):
                callers.append(each.name)
                continue
            # By alias, since a parameter may be called `schema` or `json`, as pydantic's own are.
            default = ... if each.default is each.empty else each.default
            if isinstance(default, FieldInfo):
                hint, default = Annotated[hint, default], ...
            fields[f"field{len(fields)}"] = hint, Field(default, alias=each.name)
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        model = create_model(name, __config__=config, **fields)
        schema = model.model_json_schema(schema_generator=_CompactSchema)
    except (NameError, PydanticUserError) as error:
        cause = str(error).partition("\n")[0]
        raise FoldlineError(f"The parameters of {name} have no JSON schema: {cause}") from None
    del schema["title"], schema["additionalProperties"]
    declared = Tool(name, description or inspect.getdoc(inner) or "", schema)
    return ToolFunction(declared, idempotent, run, model, tuple(callers))


def arguments_of(text: str) -> Any:
    """Some servers send nothing at all for a call without arguments."""
    return jsonutil.parsed(text) if text.strip() else {}


class _CompactSchema(GenerateJsonSchema):
    """Without the titles and null alternatives, which cost tokens and confuse small models."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        if schema.get("default", ...) is not None:
            return super().default_schema(schema)
        inner = schema["schema"]
        return self.generate_inner(inner["schema"] if inner["type"] == "nullable" else inner)
