"""An encoder for `mteb.evaluate`. Requires `mteb`."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from mteb.models.abs_encoder import AbsEncoder
from mteb.models.model_meta import ModelMeta, ScoringFunction
from numpy.typing import NDArray

from ._core import Embedder, __version__


class GnomonEncoder(AbsEncoder):  # type: ignore[misc]
    """Takes `Embedder`'s arguments. The prefixes override the model's prompts.

    `prefix` applies to tasks with no prompt type, such as STS, classification and clustering.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        prefix: str | None = None,
        query_prefix: str | None = None,
        document_prefix: str | None = None,
        **options: Any,
    ) -> None:
        self.prefix = prefix
        self.model = Embedder(
            model, query_prefix=query_prefix, document_prefix=document_prefix, **options
        )
        # MTEB caches results by name and revision, so the revision must depend on every setting
        # that affects the embeddings.
        sample_embeddings = [
            self._embed(["A Text"], kind).tobytes() for kind in (None, "query", "document")
        ]
        identity = repr((self.model.fingerprint(), self.model.max_length, sample_embeddings))
        self.mteb_model_meta = ModelMeta.create_empty(
            {
                "name": f"gnomon/{Path(model).name}",
                "revision": f"{__version__}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}",
                "embed_dim": self.model.dimension,
                "max_tokens": self.model.max_length,
                "similarity_fn_name": ScoringFunction(self.model.similarity),
            }
        )

    def encode(
        self,
        inputs: Iterable[Mapping[str, list[str]]],
        *,
        prompt_type: Any = None,
        precision: str = "float32",
        **task: Any,
    ) -> NDArray[np.float32]:
        """Returns one embedding per text. gnomon rebatches `inputs` internally."""
        if precision != "float32":
            raise ValueError(f"precision is {precision!r}; expected 'float32'")
        texts = [text for batch in inputs for text in batch["text"]]
        return self._embed(texts, prompt_type and prompt_type.value)

    def _embed(self, texts: list[str], kind: str | None) -> NDArray[np.float32]:
        if kind is None:
            return self.model.embed(texts, prefix=self.prefix)
        embed = self.model.embed_query if kind == "query" else self.model.embed_document
        return embed(texts)
