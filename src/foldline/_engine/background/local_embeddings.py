"""An embedding model in this process, from the optional FastEmbed."""

from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from foldline._base import forking
from foldline._base.errors import FoldlineError, Unavailable
from foldline._base.extras import missing_extra

DEFAULT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class LocalModel:
    def __init__(self, name: str) -> None:
        if not find_spec("fastembed"):
            raise FoldlineError(missing_extra("A local embedding model", "embeddings"))
        self._name, self._lock = name, forking.lock()
        self._model: Any = None

    @property
    def is_loaded(self) -> bool:
        return self._model is not None

    def load(self) -> None:
        """The first use downloads the model, so no request should wait for this."""
        with self._lock:
            if self.is_loaded:
                return
            # FastEmbed's own default is the temporary folder, which all accounts share.
            folder = str(Path.home() / ".cache" / "fastembed")
            try:
                # With one thread the runtime has no pool to lose in a fork.
                self._model = import_module("fastembed").TextEmbedding(
                    self._name, folder, threads=1
                )
            except Exception as error:
                raise Unavailable(f"{self._name} did not load: {error}") from error

    def embed(self, texts: list[str]) -> list[Iterable[float]]:
        self.load()
        return [vector.tolist() for vector in self._model.embed(texts)]
