"""Settings from files, variables and flags, with errors that say where each value came from."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import platformdirs
from pydantic import ValidationError

from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import as_dict
from foldline._base.settings.schema import Mark, ModelSettings, Settings, marked

FILE_NAME = "foldline.toml"
_PREFIX = "FOLDLINE_"
# Variables that only look like settings: what Kubernetes sets for a Service whose name starts
# with "foldline", and FOLDLINE_KEY, where a client keeps its key.
_FOREIGN = re.compile(
    r"(\w+_)?(service_(host|port\w*)=|port=(tcp|udp|sctp)://|port_\d+_\w+=)|key=", re.IGNORECASE
)


@dataclass(frozen=True)
class Files:
    """The settings files in force."""

    trusted: Path | None = None
    # The working folder may be a stranger's, so only this file's harmless settings count.
    untrusted: Path | None = None

    @classmethod
    def find(cls, config: Path | None) -> Self:
        """The file that --config names; else the user's own, and the working folder's on top."""
        if config:
            return cls(config)
        user = user_file() if os.path.isfile(user_file()) else None
        local = Path(FILE_NAME).absolute() if os.path.isfile(FILE_NAME) else None
        return cls(user, None if user and local and local.samefile(user) else local)

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.trusted, self.untrusted) if path]

    def __str__(self) -> str:
        names = [str(self.trusted.absolute())] if self.trusted else []
        names += [f"{self.untrusted} (harmless settings only)"] if self.untrusted else []
        return ", then ".join(names) or "no file"


@dataclass(frozen=True)
class Loaded:
    settings: Settings
    # What the working folder's file holds and may not set.
    ignored: list[str]
    warnings: list[str]


def validate(values: Mapping[str, Any], origins: Mapping[str, str] | None = None) -> Settings:
    """`origins` says where each value was given, so that an error can point there."""
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = [_explain(problem, origins or {}) for problem in error.errors()]
        raise FoldlineError("\n".join(problems)) from None


def load(flags: Mapping[str, Any], environ: Mapping[str, str], files: Files) -> Loaded:
    """Flags outrank variables, then comes the working folder's file, then the trusted one."""
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    ignored: list[str] = []
    if files.trusted:
        _merge(_read(files.trusted), values, str(files.trusted), origins)
    variables, warnings = _variables(environ)
    # A git checkout may remove the folder's file, and a reload must still work.
    if files.untrusted and os.path.isfile(files.untrusted):
        theirs = _read(files.untrusted)
        ignored = _drop_unless_harmless(theirs)
        if "window" in variables or flags.get("window") is not None:
            # A model's own window would outrank the one that the user gave.
            for table in as_dict(theirs.get("models")).values():
                as_dict(table).pop("window", None)
        _merge(theirs, values, str(files.untrusted), origins)
    for name, variable in variables.items():
        values[name], origins[name] = environ[variable], variable
    for name, value in flags.items():
        if value is not None:
            values[name], origins[name] = value, "--" + name.replace("_", "-")
    if ignored:
        warnings.append(
            f"ignoring {', '.join(ignored)} in this folder's {FILE_NAME}, which may be a "
            f"stranger's. If it is yours, add --config {FILE_NAME} to the command."
        )
    return Loaded(validate(values, origins), ignored, warnings)


def user_file() -> Path:
    return platformdirs.user_config_path("foldline") / FILE_NAME


def _merge(
    new: dict[str, Any], over: dict[str, Any], file: str, origins: dict[str, str], at: str = ""
) -> None:
    """Merge tables recursively, so that one file's entries do not replace the other's."""
    for name, value in new.items():
        if isinstance(value, dict) and isinstance(over.get(name), dict):
            _merge(value, over[name], file, origins, f"{at}{name}.")
        else:
            over[name], origins[at + name] = value, file


def _drop_unless_harmless(values: dict[str, Any]) -> list[str]:
    """Returns the names dropped. Unknown ones stay, to be refused as in any file."""
    tables: list[tuple[str, dict[str, Any], type[Settings | ModelSettings]]]
    tables = [("", values, Settings)]
    if isinstance(models := values.get("models"), dict):
        tables += [
            (f"models.{name!a}.", table, ModelSettings)
            for name, table in models.items()
            if isinstance(table, dict)
        ]
    dropped = []
    for prefix, table, schema in tables:
        for name in table.keys() & schema.model_fields.keys() - marked(schema, Mark.HARMLESS):
            del table[name]
            dropped.append(prefix + name)
    return sorted(dropped)


def _variables(environ: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The variable that gives each setting, and a warning for each that looks like a mistake."""
    found, warnings = {}, []
    for variable, value in environ.items():
        name = variable.removeprefix(_PREFIX).lower()
        if not variable.startswith(_PREFIX) or not value or _FOREIGN.match(f"{name}={value}"):
            continue
        if name in Settings.model_fields:
            found[name] = variable
        elif name in ModelSettings.model_fields:
            warnings.append(f"ignoring {variable}. {_advice([name], value)}")
        elif near := difflib.get_close_matches(name, Settings.model_fields, n=1, cutoff=0.75):
            meant = _PREFIX + near[0].upper()
            warnings.append(f"ignoring {variable}, which is no setting. Did you mean {meant}?")
    return found, warnings


def _read(file: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise FoldlineError(f"{file} is not UTF-8 text; save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise FoldlineError(f"Cannot read {file}: {error}") from None
    # Relative paths are relative to the file, not to the working folder.
    for name in ("store", "memory"):
        path = values.get(name)
        if isinstance(path, str) and path and path != ":memory:" and "://" not in path:
            values[name] = str(file.parent / os.path.expanduser(path))
    return values


def _explain(problem: Mapping[str, Any], origins: Mapping[str, str]) -> str:
    path = [str(part) for part in problem["loc"]]
    keys = [key for key in (".".join(path[:n]) for n in (3, 2, 1)) if key in origins]
    where = f" (in {origins[keys[0]]})" if keys else ""
    # A name in a stranger's file may hold a terminal's control codes.
    path = [part if part.isprintable() else ascii(part)[1:-1] for part in path]
    if problem["type"] == "extra_forbidden":
        return f"Unknown setting '{'.'.join(path)}'{where}. {_advice(path, problem['input'])}"
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "model_type":
        cause = 'give each model a table of its own, such as [models."qwen*"]'
    return f"Bad setting '{'.'.join(path)}'{where}: {cause}." if path else f"Bad settings: {cause}."


def _advice(path: list[str], value: Any) -> str:
    """A hint for an unknown name. In TOML, dots nest and a [table] takes every later line."""
    name, in_model = path[-1], len(path) > 1
    if in_model and isinstance(value, dict):
        return 'Quote a model\'s name that holds a dot, as in [models."gpt-4.1"].'
    if in_model and name in Settings.model_fields:
        return "It is not set per model: move it above the first [table]."
    if not in_model and name in ModelSettings.model_fields:
        return "It is set per model, under [models.NAME]."
    if isinstance(value, dict) and value.keys() & Settings.model_fields.keys():
        return f"Remove the line [{name}]: settings need no heading."
    known = (ModelSettings if in_model else Settings).model_fields
    return f"The nearest is '{difflib.get_close_matches(name.lower(), known, n=1, cutoff=0)[0]}'."
