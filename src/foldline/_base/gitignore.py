"""What a folder's .gitignore files leave out.

Dulwich matches each pattern. Its own loader is not used, since it takes a byte order mark for a
part of the first rule.
"""

import codecs
import io
from pathlib import Path

from dulwich.ignore import IgnoreFilter, read_ignore_patterns

# A pattern without its trailing slash, and whether it had one and so matches only directories.
_Rule = tuple[IgnoreFilter, bool]


class Ignores:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._rules: dict[tuple[str, ...], list[_Rule]] = {}

    def is_ignored(self, path: str) -> bool:
        """`path` is relative to the folder, and ends with a slash if it is a directory."""
        parts = tuple(path.removesuffix("/").split("/"))
        # No rule can include a file again whose parent directory is excluded.
        parents = (self._excludes(parts[:depth], True) for depth in range(1, len(parts)))
        return any(parents) or self._excludes(parts, path.endswith("/"))

    def _excludes(self, parts: tuple[str, ...], is_directory: bool) -> bool:
        """The last matching rule of the nearest .gitignore decides."""
        for depth in reversed(range(len(parts))):
            for rule, directories_only in reversed(self._rules_in(parts[:depth])):
                for pattern in rule.find_matching("/".join(parts[depth:])):
                    if is_directory or not directories_only:
                        return pattern.is_exclude
        return False

    def _rules_in(self, directory: tuple[str, ...]) -> list[_Rule]:
        if directory not in self._rules:
            file = self._folder.joinpath(*directory, ".gitignore")
            data = file.read_bytes() if file.is_file() and not file.is_symlink() else b""
            lines = read_ignore_patterns(io.BytesIO(data.removeprefix(codecs.BOM_UTF8)))
            self._rules[directory] = [
                (IgnoreFilter([line.rstrip(b"/")]), line.endswith(b"/")) for line in lines
            ]
        return self._rules[directory]
