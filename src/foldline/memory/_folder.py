"""The files themselves. Nothing here reaches outside the folder, or follows a link."""

import os
import re
import stat
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError

MOST_BYTES = 1 << 20
# In .git, once Foldline has written to the folder.
WRITER_LOCK = "foldline-writer"
# Holds a folder for each project, with the notes that were taken from its conversations.
BY_PROJECT = "by-project/"
_LONGEST_NAME = 200
# Windows gives these a meaning, whatever their extension.
_DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)", re.IGNORECASE)
_NEW_PART = re.compile(r'[^<>:"|?*`~]*[^<>:"|?*`~. ]')

# Inode, size, mtime and ctime.
Stamp = tuple[int, int, int, int]


def is_pinned(name: str) -> bool:
    """Some file systems take "System" and "system" for one folder."""
    return unicodedata.normalize("NFKC", name).casefold().startswith("system/")


def project_prefix(project: str) -> str:
    """Where the notes from a working folder go. Empty if the folder is not known."""
    if not project:
        return ""
    path = os.path.realpath(project)
    name = re.sub(r"\W+", "-", os.path.basename(path))[:24].strip("-")
    return f"{BY_PROJECT}{name}-{jsonutil.content_hash(path)[:8]}/"


def _is_misnamed(name: str) -> bool:
    """A file under `system/` with the wrong extension. Notepad saves user.md as user.md.txt."""
    return is_pinned(name) and name.lower().endswith((".txt", ".markdown", ".mdx", ".rtf"))


def decode(name: str, data: bytes | None) -> str | None:
    """None stands for no file, here and in `encode`."""
    if data is None:
        return None
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:  # UTF-16 without a byte order mark is valid UTF-8.
        raise FoldlineError(f"{name} is not UTF-8 text; save it as UTF-8.")
    return text.replace("\r\n", "\n")


def encode(text: str | None, like: bytes | None) -> bytes | None:
    """A file keeps the line ends that its user's editor gave it."""
    end = "\r\n" if like and b"\r\n" in like else "\n"
    return None if text is None else text.replace("\n", end).encode(errors="replace")


def _restrict(path: Path) -> None:
    """Remove group and other access, unless the path is another account's or sticky, like /tmp."""
    found = path.stat()
    own = hasattr(os, "geteuid") and found.st_uid == os.geteuid()
    if own and found.st_mode & 0o077 and not found.st_mode & stat.S_ISVTX:
        path.chmod(stat.S_IMODE(found.st_mode) & ~0o077)


class Folder:
    """With a `project`, even the empty one, the other projects' notes are out of reach."""

    def __init__(self, path: Path, project: str | None = None) -> None:
        self.path = path
        self.prefix, self._sees_all = project_prefix(project or ""), project is None
        if os.path.exists(path / ".git" / WRITER_LOCK):  # An earlier release may have left it open.
            self.make_private()

    @property
    def has_history(self) -> bool:
        return (self.path / ".git").exists()

    def make_private(self) -> None:
        """Close the history to other accounts, and the folder too if it is only a memory."""
        with suppress(OSError):  # It is another account's, or its file system has no modes.
            if self._is_shared():
                return
            if (git := self.path / ".git").is_dir():
                _restrict(git)
            shown = (each for each in self.path.iterdir() if not each.name.startswith("."))
            only_memory = all(each.is_dir() or each.suffix.lower() == ".md" for each in shown)
            if only_memory and not Path.home().resolve().is_relative_to(self.path):
                _restrict(self.path)

    def _is_shared(self) -> bool:
        """Setgid with group write is how a folder is given to a group on purpose."""
        group = stat.S_ISGID | stat.S_IWGRP
        return self.path.stat().st_mode & group == group

    def name(self, given: str) -> str:
        """Normalise and validate a file name from a user or a model."""
        name = given.strip().replace("\\", "/").removeprefix("./")
        if len(name) > _LONGEST_NAME:
            raise FoldlineError(f"A memory file's name has at most {_LONGEST_NAME} characters.")
        if not name.isprintable() or any(p[:1] in ("", ".") for p in name.split("/")):
            raise FoldlineError(
                f"{given!r} is not the name of a memory file. Give a path inside the memory "
                'folder, such as "projects/shop.md", with no part that starts with a dot.'
            )
        name = name if name.lower().endswith(".md") else f"{name}.md"
        if self._is_hidden(name):
            raise FoldlineError(f"{name} is among another project's notes.")
        plain = all(_NEW_PART.fullmatch(p) and not _DEVICE.match(p) for p in name.split("/"))
        if not plain and name not in self.stamps():
            raise FoldlineError(f"{name!r} is not a file name that every system allows.")
        return name

    def _is_hidden(self, name: str) -> bool:
        if self._sees_all or not name.casefold().startswith(BY_PROJECT):
            return False
        return not (self.prefix and (name.startswith(self.prefix) or name == BY_PROJECT))

    def stamps(self) -> dict[str, Stamp]:
        return dict(sorted(self._walk(self.path, "")))

    def _walk(self, path: Path, prefix: str) -> Iterator[tuple[str, Stamp]]:
        try:
            entries = list(os.scandir(path))
        except FileNotFoundError:
            return
        if prefix and any(entry.name == ".git" for entry in entries):
            return  # Another repository, which may be another memory.
        for entry in entries:
            name = prefix + entry.name
            try:
                if entry.name.startswith(".") or not name.isprintable():
                    continue
                if self._is_hidden(name + "/" * entry.is_dir()):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    yield from self._walk(Path(entry.path), f"{name}/")
                elif (
                    name.lower().endswith(".md")
                    or _is_misnamed(name)
                    or (entry.is_symlink() and entry.is_dir())
                ):
                    found = entry.stat(follow_symlinks=False)
                    name += "/" if entry.is_dir() else ""
                    yield name, (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
            except (FileNotFoundError, PermissionError):
                continue

    def text(self, name: str) -> str | None:
        if _is_misnamed(name):
            raise FoldlineError(f"{name} does not end in .md; rename it.")
        return decode(name, self.data(name))

    def data(self, name: str) -> bytes | None:
        try:
            path = self._inside(name)
            found = path.stat()
            if not stat.S_ISREG(found.st_mode):
                raise FoldlineError(f"{name} is not a file.")
            if found.st_size > MOST_BYTES:
                raise FoldlineError(f"{name} is larger than 1 MiB; split it.")
            return path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise FoldlineError(f"Cannot read {name}: {error.strerror}.") from None

    def put(self, name: str, data: bytes | None) -> None:
        """Replace the file atomically, or delete it if `data` is None."""
        path = self._inside(name)
        if data is None:
            path.unlink(missing_ok=True)
            return
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            # In a folder that others can enter, the file's own mode must keep them out.
            exposed = self.path.stat().st_mode & 0o011 and not self._is_shared()
            os.chmod(file.name, stat.S_IMODE(path.stat().st_mode) & (0o700 if exposed else 0o7777))
        os.replace(file.name, path)

    def _inside(self, name: str) -> Path:
        path = self.path
        for part in name.removesuffix("/").split("/"):
            path /= part
            if part[:1] in ("", "."):
                raise FoldlineError(f"{name} is not a memory file.")
            if path.is_symlink():
                raise FoldlineError(f"{name} is behind a symbolic link, which is not followed.")
            if (path / ".git").exists():
                raise FoldlineError(f"{name} is in another git repository.")
        return path
