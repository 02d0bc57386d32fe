"""LangChain's `Embeddings` and `VectorStore`. Requires `langchain-core`."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.runnables.config import run_in_executor
from langchain_core.vectorstores import VectorStore, VectorStoreRetriever
from numpy.typing import ArrayLike

from ._adapters import get_metric_option, reject_keywords, to_id_list
from ._core import Collection, Embedder, _to_text_list
from ._langchain_collection import CollectionBackend
from ._langchain_memory import Filter, MemoryBackend

__all__ = ["Filter", "GnomonEmbeddings", "GnomonVectorStore"]


class GnomonEmbeddings(Embeddings):
    """Takes `Embedder`'s arguments.

    Queries and documents use `query_prefix` and `document_prefix`, or else the model's prompts.
    """

    def __init__(self, *model: str | os.PathLike[str], **options: Any) -> None:
        self.embedder = Embedder(*model, **options)

    @classmethod
    def from_embedder(cls, embedder: Embedder) -> GnomonEmbeddings:
        """Shares a loaded model."""
        embeddings = cls.__new__(cls)
        embeddings.embedder = embedder
        return embeddings

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self.embedder.embed_document(texts).tolist()  # type: ignore[no-any-return]

    def embed_query(self, text: str) -> list[float]:
        return self.embedder.embed_query(text).tolist()  # type: ignore[no-any-return]


class GnomonVectorStore(VectorStore):
    """A store with exact search. A score is a similarity, so higher is better.

    With `path`, it persists in that collection, `options` are passed to `Collection`, and
    `embedding` defaults to the collection's model. Otherwise it is in memory, and `options` are
    passed to `Index`. `verify_embedding=False` skips the comparison of `embedding` with the
    collection's vectors.
    """

    _backend: MemoryBackend | CollectionBackend

    def __init__(
        self,
        embedding: Embeddings | None = None,
        *,
        path: str | os.PathLike[str] | None = None,
        verify_embedding: bool = True,
        **options: Any,
    ) -> None:
        if isinstance(embedding, str | os.PathLike):
            raise TypeError(f"embedding is {embedding!r}; pass a collection's path as path=")
        if isinstance(embedding, GnomonEmbeddings):
            options = get_metric_option(embedding.embedder) | options
        if path is not None:
            collection = Collection(path, **options)
            self._backend = CollectionBackend(collection, embedding if verify_embedding else None)
            self._embedding = embedding or GnomonEmbeddings.from_embedder(collection.embedder)
        elif embedding is not None:
            self._backend = MemoryBackend(**options)
            self._embedding = embedding
        else:
            raise TypeError("GnomonVectorStore needs embedding or path")

    def __setstate__(self, state: dict[str, Any]) -> None:
        # In a pickle of release 0.1, the store itself has the attributes of MemoryBackend.
        if "_backend" not in state:
            backend = MemoryBackend()
            backend.__setstate__(state)
            state = {"_backend": backend, "_embedding": state["_embedding"]}
        vars(self).update(state)

    @property
    def embeddings(self) -> Embeddings:
        return self._embedding

    @property
    def collection(self) -> Collection | None:
        """The collection at `path`, or None for an in-memory store."""
        return self._backend.collection if isinstance(self._backend, CollectionBackend) else None

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> GnomonVectorStore:
        store = cls(embedding, **kwargs)
        store.add_texts(texts, metadatas, ids=ids)
        return store

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> list[str]:
        """Rejects too few `ids`, for which LangChain's version drops texts."""
        text_list = _to_text_list(texts, "texts")
        if metadatas and len(metadatas) != len(text_list):
            raise ValueError(f"len(metadatas) is {len(metadatas)}; expected {len(text_list)}")
        documents = [
            Document(text, metadata=metadatas[index] if metadatas else {})
            for index, text in enumerate(text_list)
        ]
        return self.add_documents(documents, ids=ids, **kwargs)

    def add_documents(self, documents: list[Document], **kwargs: Any) -> list[str]:
        """Inserts documents or replaces them by id. On error, the store is unchanged."""
        # LangChain's indexing API passes batch_size, which does not affect the result.
        reject_keywords("add_documents", kwargs, "ids", "batch_size")
        if isinstance(kwargs.get("ids"), set | frozenset):
            raise TypeError("ids is a set, whose order is arbitrary; pass a list or a column")
        requested_ids = [] if kwargs.get("ids") is None else to_id_list(kwargs["ids"])
        if requested_ids and len(requested_ids) != len(documents):
            raise ValueError(f"len(ids) is {len(requested_ids)}; expected {len(documents)}")
        optional_ids: Sequence[str | None] = requested_ids or [item.id for item in documents]
        ids = [id or str(uuid.uuid4()) for id in optional_ids]
        if documents_by_id := dict(zip(ids, documents, strict=True)):
            texts = [document.page_content for document in documents_by_id.values()]
            self._backend.upsert_documents(documents_by_id, self._embed_documents(texts))
        return ids

    def delete(self, ids: list[str] | None = None, **kwargs: Any) -> bool:
        """Deletes the documents in `ids`, or all if `ids` is None, as LangChain specifies."""
        if kwargs:
            raise TypeError(f"delete takes only ids, not {', '.join(kwargs)}")
        self._backend.delete_documents(None if ids is None else to_id_list(ids))
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        return self._backend.get_documents(to_id_list(ids))

    def as_retriever(self, **kwargs: Any) -> VectorStoreRetriever:
        """Rejects the keywords that LangChain would drop, such as a misplaced `filter`."""
        if unknown_keys := kwargs.keys() - VectorStoreRetriever.model_fields.keys():
            raise TypeError(f"pass {', '.join(sorted(unknown_keys))} inside search_kwargs")
        return super().as_retriever(**kwargs)

    def similarity_search_with_score(
        self, query: str, k: int = 4, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        return self._search(query, lambda: self._embedding.embed_query(query), k, **kwargs)

    def similarity_search_with_relevance_scores(
        self, query: str, k: int = 4, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        """Clamps scores to [0, 1] after `score_threshold`, which may exceed 1 for a dot product.

        Under the metric l2, relevance is 1 / (1 + distance), and `score_threshold` applies to it.
        """
        if self._is_l2() and (threshold := kwargs.get("score_threshold")) is not None:
            kwargs["score_threshold"] = 1 - 1 / threshold if threshold > 0 else None
        to_relevance = self._select_relevance_score_fn()
        results = self.similarity_search_with_score(query, k, **kwargs)
        return [(document, to_relevance(score)) for document, score in results]

    async def asimilarity_search_with_relevance_scores(
        self, query: str, k: int = 4, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        search = self.similarity_search_with_relevance_scores
        return await run_in_executor(None, search, query, k, **kwargs)

    def similarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        return [document for document, _ in self.similarity_search_with_score(query, k, **kwargs)]

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, **kwargs: Any
    ) -> list[Document]:
        return [document for document, _ in self._search(None, lambda: embedding, k, **kwargs)]

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        return self.similarity_search(
            query, k, mmr=lambda_mult, mmr_candidates=max(k, fetch_k), **kwargs
        )

    def max_marginal_relevance_search_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        **kwargs: Any,
    ) -> list[Document]:
        return self.similarity_search_by_vector(
            embedding, k, mmr=lambda_mult, mmr_candidates=max(k, fetch_k), **kwargs
        )

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        if self._is_l2():
            return lambda score: 1 / (1 - min(score, 0.0))
        return lambda score: min(max(score, 0.0), 1.0)

    def _is_l2(self) -> bool:
        backend = self._backend
        return (
            backend if isinstance(backend, MemoryBackend) else backend.collection
        ).metric == "l2"

    def _embed_documents(self, texts: list[str]) -> ArrayLike:
        if type(self._embedding) is GnomonEmbeddings:
            # Returning the array avoids allocating a Python float per value.
            return self._embedding.embedder.embed_document(texts)
        return self._embedding.embed_documents(texts)

    def _search(
        self,
        query: str | None,
        embed_query: Callable[[], ArrayLike],
        k: int,
        filter: Filter | None = None,
        score_threshold: float | None = None,
        fetch_k: int | None = None,
        **options: Any,
    ) -> list[tuple[Document, float]]:
        # Other stores fetch `fetch_k` hits and then filter them. Here the filter applies first, so
        # the result is the exact top k for any `fetch_k`.
        if score_threshold is not None:
            options["min_score"] = max(score_threshold, options.get("min_score", score_threshold))
        return self._backend.search_documents(query, embed_query, k, filter, options)
