"""The ways to name an image: a data URI, a URL, a file URI or a path."""

import base64
import re
from pathlib import Path
from urllib.parse import unquote, unquote_to_bytes, urlsplit

# One letter before the colon is a Windows drive.
_SCHEME = re.compile(r"\s*([a-z][a-z0-9+.-]+):(?=//)|\s*(data|file):", re.IGNORECASE)
_DRIVE = re.compile(r"/[a-z]:[/\\]", re.IGNORECASE)
# Each format's magic bytes, in base64.
_BARE_BASE64 = re.compile(
    r"(?:/9j/|iVBOR|R0lGOD|UklGR|Qk[0-3]|SUkqA|TU0AK|AAABA)[\w+/=\s-]{32}", re.ASCII
)


def scheme(reference: str) -> str:
    """In lower case. A path has "", and base64 with nothing before it "base64"."""
    if match := _SCHEME.match(reference):
        return (match[1] or match[2]).lower()
    return "base64" if _BARE_BASE64.match(reference) and "." not in reference else ""


def embedded(reference: str) -> bytes | None:
    """The bytes in a data URI, or in OneBot's base64://."""
    if scheme(reference) == "data":
        header, _, text = reference.partition(",")
        if not header.lower().endswith(";base64"):
            return unquote_to_bytes(text.encode(errors="replace"))
        text = unquote(text)
    else:
        text = reference.rpartition("://")[2]
    try:
        return base64.urlsafe_b64decode(text + "==")  # It takes the usual alphabet too.
    except ValueError:
        return None


def local_file(reference: str) -> Path | None:
    """The regular file that a path or file URI names, if there is one."""
    names = [reference]
    try:
        if scheme(reference) == "file":
            host, path = urlsplit(reference.strip())[1:3]
            # Many programs put a path after file:// or file:/// without quoting it.
            typed = re.sub(r"^file:(//)?", "", reference.strip(), flags=re.IGNORECASE)
            names = [unquote(path), typed] if host in ("", "localhost") else [typed]
            names = [re.sub("^/+", "/", name) for name in names]
            names = [name[1:] if _DRIVE.match(name) else name for name in names]
        return next((path for path in map(Path, names) if path.is_file()), None)
    except (OSError, ValueError):
        return None
