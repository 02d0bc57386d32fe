"""The storage of a LangChain vector store that has a `path`."""

from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from numpy.typing import ArrayLike

from ._adapters import (
    delete_all_documents,
    get_hit_metadata,
    has_model,
    reject_keywords,
    reject_location_filter,
    search_collection,
    verify_model,
    verify_stored_vectors,
)
from ._core import Collection
from ._langchain_memory import Filter

_SEARCH_KEYWORDS = (
    *("mode", "under", "include", "exclude", "reranker", "max_per_document"),
    *("min_score", "mmr", "mmr_candidates"),
)


class CollectionBackend:
    """Verifies `embedding` against the collection, unless it is None."""

    def __init__(self, collection: Collection, embedding: Embeddings | None) -> None:
        self.collection = collection
        self._unverified_embedding = embedding
        self._verify_embedding()

    def upsert_documents(self, documents: dict[str, Document], vectors: ArrayLike) -> None:
        self._verify_embedding()
        texts = [document.page_content for document in documents.values()]
        metadata = [document.metadata for document in documents.values()]
        self.collection.upsert(list(documents), texts, metadata, vectors=vectors)
        self._unverified_embedding = None

    def delete_documents(self, ids: list[str] | None) -> None:
        if ids is None:
            delete_all_documents(self.collection)
        else:
            self.collection.delete(ids)

    def get_documents(self, ids: list[str]) -> list[Document]:
        return [
            Document(document.text, id=document.id, metadata=document.metadata)
            for document in map(self.collection.get, ids)
            if document is not None
        ]

    def search_documents(
        self,
        query: str | None,
        embed_query: Callable[[], ArrayLike],
        k: int,
        filter: Filter | None,
        options: dict[str, Any],
    ) -> list[tuple[Document, float]]:
        reject_keywords("a search", options, *_SEARCH_KEYWORDS)
        if filter is not None and not isinstance(filter, Mapping):
            raise TypeError(f"with path, filter must be a mapping, not {type(filter).__name__}")
        where = None if filter is None else dict(filter)
        reject_location_filter(self.collection, where)
        self._verify_embedding()
        options = {"mode": "vector"} | options | {"k": k, "where": where}
        if options["mode"] != "keyword":
            options["vector"] = embed_query()
        # A search by vector alone omits the text, which may be blank in LangChain.
        if options["mode"] != "vector" or options.get("reranker") is not None:
            options["query"] = query
        return [
            (Document((document or hit).text, id=hit.id, metadata=get_hit_metadata(hit)), hit.score)
            for hit, document in search_collection(self.collection, options)
        ]

    def _verify_embedding(self) -> None:
        """Repeats while the collection is empty, since another store may write to it first."""
        embedding = self._unverified_embedding
        if embedding is None:
            return
        if has_model(self.collection):
            verify_model(self.collection, embedding.embed_documents)
        elif not verify_stored_vectors(
            self.collection, lambda document: embedding.embed_documents([document.text])
        ):
            return
        self._unverified_embedding = None
