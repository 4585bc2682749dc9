"""Every setting, validated in one place, whether it came from a file, a variable or a flag."""

from foldline._base.settings.schema import Mark, ModelSettings, Settings, marked
from foldline._base.settings.sources import FILE_NAME, Files, Loaded, load, user_file, validate
from foldline._base.settings.values import POSTGRES, PRESETS, Digester

__all__ = [
    "FILE_NAME",
    "POSTGRES",
    "PRESETS",
    "Digester",
    "Files",
    "Loaded",
    "Mark",
    "ModelSettings",
    "Settings",
    "load",
    "marked",
    "user_file",
    "validate",
]
