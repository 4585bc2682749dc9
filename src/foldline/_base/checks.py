"""Check a caller's arguments against their annotations, with pydantic.

Values are never converted or copied. Imports are relative: the AstrBot plugin carries a copy.
"""

import inspect
import os
from collections.abc import Callable, Collection, Sequence
from functools import cache, wraps
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from .errors import FoldlineError

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def _as_list(value: Any) -> list[Any]:
    # A string would pass as a list of its letters, and the check would use up an iterator.
    if isinstance(value, str) or not isinstance(value, Collection):
        raise ValueError("input should be a list")
    return list(value)


# Lets a path object pass where a string does.
OR_PATH = BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path)

Many = Annotated[Sequence[T], BeforeValidator(_as_list)]
PathName = Annotated[str | os.PathLike[str], OR_PATH]
PositiveInt = Annotated[int, Field(ge=1)]
NonNegativeInt = Annotated[int, Field(ge=0)]
PositiveFloat = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegativeFloat = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def check(name: str, value: object, annotation: Any) -> None:
    try:
        _adapter(annotation).validate_python([value], strict=True)
    except ValidationError as error:
        problem = error.errors()[0]
        index = "".join(f"[{part}]" for part in problem["loc"][1:] if isinstance(part, int))
        cause = problem["msg"].removeprefix("Value error, ").replace("Input", "input", 1)
        given = problem["input"]
        shown = repr(given) if isinstance(given, int | float | None) else type(given).__name__
        raise FoldlineError(f"Bad '{name}{index}' ({shown}): {cause}.") from None


def checked(target: F) -> F:
    """Decorate a function or a class. A `bool` parameter takes any value, as `if` does."""
    if inspect.isclass(target):
        target.__init__ = checked(target.__init__)  # type: ignore[method-assign]
        return target
    parameters = inspect.signature(target).parameters
    positional = [name for name, each in parameters.items() if each.kind < each.VAR_POSITIONAL]
    hints = {
        name: each.annotation
        for name, each in parameters.items()
        if each.annotation not in (bool, each.empty)
    }

    @wraps(target)
    def call(*args: Any, **kwargs: Any) -> Any:
        for name, value in (*zip(positional, args, strict=False), *kwargs.items()):
            if name in hints:
                check(name, value, hints[name])
        return target(*args, **kwargs)

    return call  # type: ignore[return-value]


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    # Inside a list, since pydantic takes no config for a dataclass itself.
    return TypeAdapter(list[annotation], config=ConfigDict(arbitrary_types_allowed=True))
