"""LlamaIndex's embedding model and vector store. Requires `llama-index-core`."""

import asyncio
import os
from collections.abc import Sequence
from typing import Any

from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.schema import BaseNode, MetadataMode
from llama_index.core.vector_stores.types import (
    BasePydanticVectorStore,
    MetadataFilters,
    VectorStoreQuery,
    VectorStoreQueryMode,
    VectorStoreQueryResult,
)
from pydantic import BaseModel, Field, PrivateAttr

from . import _adapters
from ._core import Collection, Embedder
from ._llama_index_nodes import (
    convert_document,
    convert_passage,
    is_whole_node,
    list_embedding_inputs,
    list_stored_embedding_inputs,
    serialize_node,
)
from ._llama_index_selection import create_selection

_SEARCH_KEYWORDS = ("under", "include", "exclude", "max_per_document", "min_score", "reranker")
_OPTIONAL_QUERY_FIELDS = (
    *("alpha", "hybrid_top_k", "sparse_top_k", "mmr_threshold"),
    *("output_fields", "embedding_field"),
)


class GnomonEmbedding(BaseEmbedding):
    """Takes the keywords of `Embedder` and of `BaseEmbedding`."""

    embed_batch_size: int = Field(default=256, gt=0, le=2048)
    # A field, so that pickles and the cache key of an ingestion pipeline include it.
    options: dict[str, Any] = Field(default_factory=dict)
    _embedder: Embedder = PrivateAttr()

    def __init__(
        self,
        model_name: str | os.PathLike[str] = "sentence-transformers/all-MiniLM-L6-v2",
        **keywords: Any,
    ) -> None:
        super().__init__(model_name=os.fspath(model_name), **_group_options(type(self), keywords))
        self._embedder = Embedder(model_name, **self.options)

    @classmethod
    def class_name(cls) -> str:
        return "GnomonEmbedding"

    @property
    def embedder(self) -> Embedder:
        return self._embedder

    def _get_query_embedding(self, query: str) -> list[float]:
        return self._embedder.embed_query(query).tolist()  # type: ignore[no-any-return]

    def _get_text_embedding(self, text: str) -> list[float]:
        return self._get_text_embeddings([text])[0]

    def _get_text_embeddings(self, texts: list[str]) -> list[list[float]]:
        return self._embedder.embed_document(texts).tolist()  # type: ignore[no-any-return]

    async def _aget_query_embedding(self, query: str) -> list[float]:
        return await asyncio.to_thread(self._get_query_embedding, query)

    async def _aget_text_embedding(self, text: str) -> list[float]:
        return await asyncio.to_thread(self._get_text_embedding, text)

    async def _aget_text_embeddings(self, texts: list[str]) -> list[list[float]]:
        return await asyncio.to_thread(self._get_text_embeddings, texts)


class GnomonVectorStore(BasePydanticVectorStore):
    """Stores nodes in the collection at `path`. Other keywords are passed to `Collection`.

    `embed_model` is verified against the stored vectors. A `GnomonEmbedding` also sets the metric.
    `verify_embedding=False` skips that verification, and that of added nodes.
    """

    stores_text: bool = True
    path: str
    verify_embedding: bool = True
    options: dict[str, Any] = Field(default_factory=dict)
    _collection: Collection = PrivateAttr()
    _has_model: bool = PrivateAttr()

    def __init__(
        self,
        path: str | os.PathLike[str],
        embed_model: BaseEmbedding | None = None,
        **keywords: Any,
    ) -> None:
        if isinstance(embed_model, GnomonEmbedding):
            keywords = _adapters.get_metric_option(embed_model.embedder) | keywords
        # Unpickling calls this method with `self.path`, possibly in another working directory.
        path = path if path == ":memory:" else os.path.abspath(path)
        super().__init__(**_group_options(type(self), keywords | {"path": path}))
        self._collection = Collection(path, **self.options)
        self._has_model = _adapters.has_model(self._collection)
        if embed_model is not None and self.verify_embedding:
            self._verify_embed_model(embed_model)
        if embed_model is None and self._has_model:
            # The collection then embeds each query, since the index's model may be another one.
            self.is_embedding_query = False

    @classmethod
    def class_name(cls) -> str:
        return "GnomonVectorStore"

    @property
    def client(self) -> Collection:
        return self._collection

    def add(self, nodes: Sequence[BaseNode], **kwargs: Any) -> list[str]:
        """Inserts nodes or replaces them by id. On error, the store is unchanged."""
        _adapters.reject_keywords("add", kwargs)
        if not nodes:
            return []
        if self._has_model and self.verify_embedding:
            texts = list_embedding_inputs(nodes[0])
            _adapters.verify_vector(self._collection, nodes[0].get_embedding(), texts)
        nodes_by_id = {node.node_id: node for node in nodes}
        self._collection.upsert(
            list(nodes_by_id),
            [node.get_content(MetadataMode.NONE) for node in nodes_by_id.values()],
            [serialize_node(node) for node in nodes_by_id.values()],
            vectors=[node.get_embedding() for node in nodes_by_id.values()],
        )
        return [node.node_id for node in nodes]

    async def async_add(self, nodes: Sequence[BaseNode], **kwargs: Any) -> list[str]:
        return await asyncio.to_thread(self.add, nodes, **kwargs)

    def delete(self, ref_doc_id: str, **delete_kwargs: Any) -> None:
        _adapters.reject_keywords("delete", delete_kwargs)
        if not isinstance(ref_doc_id, str):
            raise TypeError(f"ref_doc_id must be str, not {type(ref_doc_id).__name__}")
        selection = create_selection(self._collection, ref_doc_ids=[ref_doc_id])
        selection.delete_documents(self._collection)

    def get_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None
    ) -> list[BaseNode]:
        node_ids = None if node_ids is None else _adapters.to_id_list(node_ids)
        selection = create_selection(self._collection, filters, node_ids)
        documents = selection.list_documents(self._collection)
        if node_ids is not None:
            order = {id: index for index, id in enumerate(node_ids)}
            documents.sort(key=lambda document: order[document.id])
        return [convert_document(document) for document in documents]

    def delete_nodes(
        self,
        node_ids: list[str] | None = None,
        filters: MetadataFilters | None = None,
        **delete_kwargs: Any,
    ) -> None:
        _adapters.reject_keywords("delete_nodes", delete_kwargs)
        if node_ids is None and filters is None:
            raise ValueError("delete_nodes needs node_ids or filters; clear() deletes all nodes")
        create_selection(self._collection, filters, node_ids).delete_documents(self._collection)

    async def adelete_nodes(
        self,
        node_ids: list[str] | None = None,
        filters: MetadataFilters | None = None,
        **delete_kwargs: Any,
    ) -> None:
        await asyncio.to_thread(self.delete_nodes, node_ids, filters, **delete_kwargs)

    def clear(self) -> None:
        _adapters.delete_all_documents(self._collection)

    def query(self, query: VectorStoreQuery, **kwargs: Any) -> VectorStoreQueryResult:
        # `as_retriever` passes node_ids=[] for a store that holds its nodes' text.
        node_ids = query.node_ids or None
        selection = create_selection(self._collection, query.filters, node_ids, query.doc_ids)
        arguments = _create_search_arguments(query, kwargs) | {"where": selection.where}
        results = _adapters.search_collection(
            self._collection, arguments, is_whole_node, selection.allowed_ids
        )
        nodes = [
            convert_passage(hit) if document is None else convert_document(document)
            for hit, document in results
        ]
        scores = [hit.score for hit, _ in results]
        return VectorStoreQueryResult(nodes, scores, [node.node_id for node in nodes])

    async def aquery(self, query: VectorStoreQuery, **kwargs: Any) -> VectorStoreQueryResult:
        return await asyncio.to_thread(self.query, query, **kwargs)

    def _verify_embed_model(self, embed_model: BaseEmbedding) -> None:
        if self._has_model:
            _adapters.verify_model(self._collection, embed_model.get_text_embedding_batch)
            return
        _adapters.verify_stored_vectors(
            self._collection,
            lambda document: embed_model.get_text_embedding_batch(
                list_stored_embedding_inputs(document)
            ),
        )


def _group_options(model_class: type[BaseModel], keywords: dict[str, Any]) -> dict[str, Any]:
    """Moves the keywords that are not fields of `model_class` into the field `options`."""
    fields = {name: value for name, value in keywords.items() if name in model_class.model_fields}
    options = {name: value for name, value in keywords.items() if name not in fields}
    return fields | {"options": fields.get("options", {}) | options}


def _create_search_arguments(query: VectorStoreQuery, keywords: dict[str, Any]) -> dict[str, Any]:
    """Returns the arguments of `Collection.search`, except `where`."""
    mode = VectorStoreQueryMode(query.mode)
    fields = {name: getattr(query, name) for name in _OPTIONAL_QUERY_FIELDS}
    options = {name: value for name, value in fields.items() if value is not None} | keywords
    arguments = {
        "query": query.query_str,
        "vector": query.query_embedding,
        "k": query.similarity_top_k,
        "mode": "vector",
    }
    if mode == VectorStoreQueryMode.HYBRID:
        arguments.update(mode="hybrid", k=options.pop("hybrid_top_k", query.similarity_top_k))
    elif mode in (VectorStoreQueryMode.TEXT_SEARCH, VectorStoreQueryMode.SPARSE):
        k = options.pop("sparse_top_k", query.similarity_top_k)
        arguments.update(mode="keyword", vector=None, k=k)
    elif mode == VectorStoreQueryMode.MMR:
        arguments["mmr"] = options.pop("mmr_threshold", 0.5)
        arguments["mmr_candidates"] = options.pop("mmr_prefetch_k", None)
    elif mode != VectorStoreQueryMode.DEFAULT:
        raise ValueError(f"the query mode {mode.value!r} is not supported")
    _adapters.reject_keywords(f"a query in mode {mode.value!r}", options, *_SEARCH_KEYWORDS)
    if arguments["mode"] == "vector" and query.query_embedding and "reranker" not in options:
        arguments["query"] = None  # A blank query is valid in LlamaIndex.
    return arguments | options
