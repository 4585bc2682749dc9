"""The kinds of value that a setting takes, read as people write them."""

import os
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

PRESETS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "deepseek": "https://api.deepseek.com",
    "openrouter": "https://openrouter.ai/api/v1",
    "ollama": "http://127.0.0.1:11434/v1",
    "llama.cpp": "http://127.0.0.1:8080/v1",
}
POSTGRES = ("postgresql://", "postgres://")

DigestKind = Literal["shell", "read", "edit", "search", "json", "web", "todo", "text"]
# Given a call's arguments and its result, it returns the outcome in one line.
Digester = Callable[[dict[str, Any], str], str]


def _base_url(value: str) -> str:
    url = PRESETS.get(value.strip().lower(), value.strip())
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"give an http(s) base URL or one of {', '.join(PRESETS)}")
    if re.search(r"[\s\\]", url):
        raise ValueError("give a base URL without spaces or backslashes")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ValueError("give a base URL without a password, a query or a fragment")
    return url.rstrip("/")


def _parse_size(value: Any) -> Any:
    """Sizes as people write them: 32k, 1M, 32,000."""
    if isinstance(value, bool):
        raise ValueError("give a number")
    if isinstance(value, str) and (match := re.fullmatch(r"(\d+)([km])", value.strip().lower())):
        return int(match[1]) * {"k": 1000, "m": 1_000_000}[match[2]]
    if isinstance(value, str) and re.fullmatch(r"\d{1,3}(,\d{3})+", value.strip()):
        return value.replace(",", "")
    return value


def _split_commas(value: Any) -> Any:
    """An environment variable gives a list as comma-separated text."""
    return list(filter(None, map(str.strip, value.split(",")))) if isinstance(value, str) else value


def _path(value: Any) -> Any:
    return os.path.expanduser(value) if isinstance(value, str | os.PathLike) else value


def _store(value: Any) -> Any:
    if isinstance(value, str) and "://" in value and not value.startswith(POSTGRES):
        raise ValueError('give the path of an SQLite file, a postgresql:// URL, or ":memory:"')
    return _path(value)


def _summarizer(value: str) -> str:
    word = value.strip().lower()
    return word if word in ("upstream", "off") else _base_url(value)


def _embedder(value: str) -> str:
    return "local" if value.strip().lower() == "local" else _base_url(value)


def _digest(value: Any) -> Any:
    if not callable(value) and value not in get_args(DigestKind):
        raise ValueError(f"give one of {', '.join(get_args(DigestKind))}")
    return value


Count = Annotated[int, BeforeValidator(_parse_size)]
Window = Annotated[Count, Field(ge=256, le=10**9)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]

Url = Annotated[str, AfterValidator(_base_url)]
UpstreamName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
Summarizer = Annotated[str, AfterValidator(_summarizer)]
Embedder = Annotated[str, AfterValidator(_embedder)]
Folder = Annotated[str, BeforeValidator(_path), Field(min_length=1)]
StoreAddress = Annotated[str, BeforeValidator(_store), Field(min_length=1)]

Tenant = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
Key = Annotated[SecretStr, Field(min_length=16)]
Keys = Annotated[tuple[Key, ...], BeforeValidator(_split_commas)]
Names = Annotated[tuple[str, ...], BeforeValidator(_split_commas)]
Digest = Annotated[DigestKind | Digester, BeforeValidator(_digest)]
