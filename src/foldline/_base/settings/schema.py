"""Every setting, with its default and its meaning.

`make docs` turns the fields under each comment into the table under that heading in
docs/settings.md.
"""

from enum import Enum
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

import platformdirs
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from foldline._base.settings.values import (
    Amount,
    Count,
    Digest,
    Embedder,
    Folder,
    Key,
    Keys,
    Names,
    StoreAddress,
    Summarizer,
    Tenant,
    UpstreamName,
    Url,
    Window,
)


class Mark(Enum):
    HARMLESS = "harmless"
    """A working folder's file may set it. It only tunes sizes, prices or the manner of folding: it
    cannot change what is stored, erased or fetched, where text goes, or what the model is told
    to obey and may call."""
    RESTART = "restart"
    """It is read once, as the process starts. Any other setting must take effect on a reload."""


HARMLESS, RESTART = Mark.HARMLESS, Mark.RESTART


def marked(model: type[BaseModel], mark: Mark) -> set[str]:
    return {name for name, field in model.model_fields.items() if mark in field.metadata}


def _default_store() -> str:
    return str(platformdirs.user_data_path("foldline") / "store.db")


class ModelSettings(BaseModel):
    """What the user knows about a model, which outranks the server and the price table."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    # Per model
    window: Annotated[Window | None, HARMLESS] = None
    """This model's window, in tokens."""
    input_price: Annotated[Amount | None, HARMLESS] = None
    """Dollars for a million uncached input tokens. It is used only in reports."""
    output_price: Annotated[Amount | None, HARMLESS] = None
    """Dollars for a million output tokens. It prices summaries and recall rounds in reports."""
    cache_read: Annotated[Amount | None, HARMLESS] = None
    """The price of a token read from the cache, as a multiple of an uncached one's. For an unknown
    model, 0.1."""
    cache_write: Annotated[Amount | None, HARMLESS] = None
    """The same for a token written to the cache. For an unknown model, 1.25."""
    cache_lifetime: Annotated[Amount | None, HARMLESS] = None
    """Idle seconds after which the cache is gone. Unset: 300 for Anthropic's models, 3,600 for
    OpenAI's and Google's, or longer if the request asks for it; an unknown model's never goes."""


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    # The proxy and the store
    upstream: Annotated[Url | None, RESTART] = None
    """The base URL that the client used before, or a preset: `openai`, `anthropic`, `deepseek`,
    `openrouter`, `ollama` or `llama.cpp`."""
    upstreams: Annotated[dict[UpstreamName, Url], RESTART] = {}
    """A table from a name to a base URL or a preset. `serve` and `start` serve each under
    `/foldline/NAME`."""
    host: Annotated[str, Field(min_length=1), RESTART] = "127.0.0.1"
    """The address to listen on. Any beyond loopback needs `keys`."""
    port: Annotated[Count, Field(ge=0, le=65535), RESTART] = 8484
    """The port to listen on. With 0, a free one."""
    store: Annotated[StoreAddress, RESTART] = Field(default_factory=_default_store)
    """An SQLite file, a `postgresql://` URL, or `":memory:"`. Unset: `store.db` in your data folder
    (`~/.local/share/foldline/` on Linux)."""
    enabled: bool = True
    """With false, every request is relayed untouched."""
    recall_tool: bool | None = None
    """Whether `recall` is declared. Unset: the proxy and `wrap` declare it when the client declares
    tools, and `prepare` does not."""
    single_user: Annotated[bool | None, RESTART] = None
    """Whether all requests that name no end user come from one person. Unset: only in `run`, `chat`
    and `acp`; elsewhere, different system prompts count as different people."""

    # Limits of a view
    window: Annotated[Window | None, HARMLESS] = None
    """Tokens, for the prompt and the reply together. Unset or 0: found per model."""
    max_messages: Annotated[Annotated[Count, Field(ge=0)] | None, HARMLESS] = None
    """Fold when the view holds more messages, system messages included. A call and its result are
    two. The newest round is never split for it."""
    max_images: Annotated[Count, Field(ge=1), HARMLESS] = 100
    """Images in one request."""
    max_request_bytes: Annotated[Count, Field(ge=10_000), HARMLESS] = 30_000_000
    """Bytes of the forwarded body, as compact UTF-8 JSON."""
    models: Annotated[dict[str, ModelSettings], HARMLESS] = {}
    """A table for each model that needs its own window or prices."""

    # Folding
    mode: Annotated[Literal["fit", "balanced", "thrifty"], HARMLESS] = "balanced"
    """When to fold: `fit`, `balanced` or `thrifty`."""
    threshold: Annotated[float, Field(ge=10, le=100), HARMLESS] = 90
    """The percent of the window at which a fold is due. It may wait for its notes while it fits."""
    keep_last_turns: Annotated[Count, Field(ge=0), HARMLESS] = 2
    """Answered turns that stay raw at a fold, as far as the tail's budget allows."""
    topic_split_start: Annotated[Count, Field(ge=0), HARMLESS] = 5000
    """Characters of dialogue in a block from which a new topic needs less evidence."""
    topic_split_peak: Annotated[Count, Field(ge=1), HARMLESS] = 20_000
    """Characters at which any new turn starts a block."""
    digests: Annotated[dict[str, Digest], HARMLESS] = {}
    """A table from tool names or `*` patterns to a kind of digest."""
    pin_tools: Names = ()
    """More tools whose results are pinned, by name or pattern."""
    pin_files: Names = ()
    """More files that are pinned once read, by the end of their path or a pattern."""

    # Embeddings
    embeddings_url: Annotated[Embedder | None, RESTART] = None
    """The base URL of an OpenAI-style server, a preset, or `local`, which runs the model in this
    process and needs the `embeddings` extra."""
    embeddings_model: Annotated[str | None, RESTART] = None
    """The model's name there. With `local`, one that FastEmbed lists; unset, a multilingual one."""
    embeddings_key: Annotated[SecretStr | None, RESTART] = None
    """Its key, if it needs one. A client's credential never goes there."""

    # Summaries
    summarizer: Annotated[Summarizer | None, RESTART] = None
    """Who writes notes: the base URL of an OpenAI-style server, a preset, or `off`. Unset: the
    conversation's own model, in the proxy, `run`, `wrap` and `chat`. With `upstream`, that model
    does the memory's jobs too."""
    summarizer_model: Annotated[str | None, RESTART] = None
    """The model's name there, unless the server has only one."""
    summarizer_key: Annotated[SecretStr | None, RESTART] = None
    """Its key. A client's credential never goes there."""
    summarizer_window: Annotated[Window | None, RESTART] = None
    """Its window, in tokens. Unset: asked of the server."""
    summarizer_timeout: Annotated[Amount, Field(gt=0), RESTART] = 300
    """Seconds after which one of its calls is given up."""
    summary_prompt: Annotated[str | None, RESTART] = None
    """Replaces the built-in prompt that asks for a summary."""
    wait_for_summary: bool | None = None
    """Whether a fold waits for its summary. Unset: only in `chat` and `acp`, and only for a
    `summarizer` that you name."""

    # Memory
    memory: Annotated[Folder | None, RESTART] = None
    """The memory folder. Unset: nothing is remembered between conversations."""
    memory_file_tokens: Annotated[Count, Field(ge=50)] = 1000
    """The most that one pinned file may take."""
    memory_total_tokens: Annotated[Count, Field(ge=100)] = 3000
    """The most that all pinned files and the list of the others may take."""
    reflect_every: Annotated[Count, Field(ge=0)] = 25
    """Calls between reflections, besides the one after each fold. With 0, only those."""
    reflection_tokens: Annotated[Count, Field(ge=500), RESTART] = 8000
    """The budget of one reflection's input."""
    thread_tokens: Annotated[Count, Field(ge=0), RESTART] = 500
    """The budget of a thread from another conversation. With 0, none is added."""

    # Images
    compress_images: bool = False
    """Send a smaller copy of a large image."""
    image_max_edge: Annotated[Count, Field(ge=64)] = 2048
    """The longest edge of that copy, in pixels."""
    download_images: bool = False
    """Fetch an image that a request names by URL."""
    private_image_hosts: bool = False
    """Let such a URL lead to a private address."""
    captions_url: Annotated[Url | None, RESTART] = None
    """The base URL of an OpenAI-style server with a vision model, or a preset."""
    captions_model: Annotated[str | None, RESTART] = None
    """The model's name there."""
    captions_key: Annotated[SecretStr | None, RESTART] = None
    """Its key. A client's credential never goes there."""
    captions_when: Annotated[Literal["arrival", "needed"], RESTART] = "arrival"
    """Caption each image on `arrival`, or only when `needed`."""
    caption_prompt: Annotated[str | None, RESTART] = None
    """Replaces the built-in prompt that asks for a caption."""

    # Serving a team
    keys: dict[Tenant, Keys] = {}
    """A table from each tenant's name to its key, or a list of keys, of 16 characters or more."""
    metrics_key: Key | None = None
    """With `keys`, the key that reads every tenant's figures at `/metrics`, and nothing else."""
    drain_seconds: Amount = 600
    """How long running calls may take to finish after SIGTERM."""
    log_format: Annotated[Literal["text", "json"], RESTART] = "text"
    """The form of log lines: `text` or `json`."""
    run_jobs: Annotated[bool, RESTART] = True
    """With false, idle jobs are left to `foldline worker`."""
    retention_days: Annotated[Amount, Field(gt=0)] | None = None
    """`foldline gc` removes conversations that have been idle for longer."""

    # The agent
    model: Annotated[str | None, RESTART] = None
    """The model that `chat` and `acp` ask for. Unset: the server's first."""
    upstream_key: Annotated[SecretStr | None, RESTART] = None
    """The key that `chat` and `acp` send upstream. The proxy relays its client's instead."""
    show_stats: Annotated[bool, RESTART] = True
    """Print a line for each fold."""

    @field_validator("window", mode="before")
    @classmethod
    def _zero_is_unset(cls, window: Any) -> Any:
        return None if type(window) in (int, str) and window in (0, "0") else window

    @field_validator("keys", mode="before")
    @classmethod
    def _tenants(cls, table: Any) -> Any:
        """Report a bad entry by position: its name may be a secret key, on the wrong side."""
        for place, (name, keys) in enumerate(table.items() if isinstance(table, dict) else (), 1):
            # In TOML, a setting written below [keys] becomes an entry of that table.
            if name in cls.model_fields:
                raise ValueError(f"`{name}` is a setting and not a tenant; move it above [keys]")
            try:
                TypeAdapter(tuple[Tenant, Keys]).validate_python((name, keys))
            except ValidationError:
                raise ValueError(
                    f'write entry {place} as name = "KEY", with a name of up to 40 small letters, '
                    "digits and _ that starts with a letter, and keys of 16 characters or more"
                ) from None
        return table

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.topic_split_start >= self.topic_split_peak:
            raise ValueError("topic_split_start must be below topic_split_peak")
        if self.embeddings_url not in (None, "local") and not self.embeddings_model:
            raise ValueError("embeddings_url needs embeddings_model")
        if self.captions_url and not self.captions_model:
            raise ValueError("captions_url needs captions_model")
        keys = [key for own in self.keys.values() for key in set(own)]
        if len(keys) != len(set(keys)):
            raise ValueError("two tenants share a key")
        return self

    @property
    def named_summarizer(self) -> str | None:
        """The base URL or `upstream`, if the user chose a model for idle jobs."""
        return None if self.summarizer == "off" else self.summarizer

    @property
    def own_model_writes_notes(self) -> bool:
        return self.summarizer in (None, "upstream")

    def for_model(self, model: str) -> ModelSettings:
        matches = (found for name, found in self.models.items() if fnmatchcase(model, name))
        return self.models.get(model) or next(matches, _NOTHING_SET)


_NOTHING_SET = ModelSettings()
