"""What a folder's .gitignore files leave out."""

import codecs
import io
from pathlib import Path

from dulwich.ignore import IgnoreFilter, IgnoreFilterManager, read_ignore_patterns


class Ignores(IgnoreFilterManager):
    """Git skips a byte order mark, which dulwich takes for a part of the first rule."""

    def __init__(self, folder: Path) -> None:
        super().__init__(str(folder), [], ignorecase=False)

    def _load_path(self, path: str) -> IgnoreFilter | None:
        if path not in self._path_filters and super()._load_path(path):
            data = Path(self._top_path, path, ".gitignore").read_bytes()
            rules = read_ignore_patterns(io.BytesIO(data.removeprefix(codecs.BOM_UTF8)))
            self._path_filters[path] = IgnoreFilter(rules)
        return self._path_filters[path]
