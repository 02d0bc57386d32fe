"""Selects a collection's documents by LlamaIndex's filters, node ids and ref_doc_ids."""

from typing import Any, NamedTuple

from llama_index.core.vector_stores.types import MetadataFilters

from ._adapters import reject_location_filter, to_id_list
from ._core import Collection, Document
from ._llama_index_filters import translate_filters
from ._llama_index_nodes import (
    NODE_CONTENT,
    NODE_ID,
    PASSAGE_ID_PREFIX,
    REF_DOC_ID,
    convert_document,
)


class Selection(NamedTuple):
    """The documents that match `where`, and are in `allowed_ids` unless that is None."""

    where: dict[str, Any] | None
    allowed_ids: set[str] | None = None

    def list_documents(self, collection: Collection) -> list[Document]:
        if self.where is None and self.allowed_ids is not None:
            return _get_documents(collection, sorted(self.allowed_ids))
        return [
            document
            for document in collection.list(where=self.where)
            if self.allowed_ids is None or document.id in self.allowed_ids
        ]

    def delete_documents(self, collection: Collection) -> None:
        if self.allowed_ids is None:
            collection.delete(where=self.where)
        else:
            collection.delete([document.id for document in self.list_documents(collection)])


def create_selection(
    collection: Collection,
    filters: MetadataFilters | None = None,
    node_ids: list[str] | None = None,
    ref_doc_ids: list[str] | None = None,
) -> Selection:
    """Returns the intersection of the arguments that are not None."""
    where = None if filters is None else translate_filters(filters)
    reject_location_filter(collection, where)
    if node_ids is not None:
        documents = _get_documents(collection, _validate_node_ids(node_ids))
    elif ref_doc_ids is not None:
        documents = _list_source_candidates(collection, to_id_list(ref_doc_ids))
    else:
        return Selection(where)
    if ref_doc_ids is not None:
        source_ids = set(to_id_list(ref_doc_ids))
        documents = [item for item in documents if convert_document(item).ref_doc_id in source_ids]
    ids = {document.id for document in documents}
    id_filter = _create_id_filter(documents)
    if id_filter is None or collection.count(where=id_filter) != len(ids):
        return Selection(where, ids)
    return Selection(id_filter if where is None else {"$and": [where, id_filter]})


def _validate_node_ids(node_ids: list[str]) -> list[str]:
    ids = to_id_list(node_ids)
    for id in ids:
        if isinstance(id, str) and id.startswith(PASSAGE_ID_PREFIX):
            raise ValueError(f"node id {id!r} is a passage of a file; select it by ref_doc_id")
    return ids


def _get_documents(collection: Collection, ids: list[str]) -> list[Document]:
    return [document for document in map(collection.get, ids) if document is not None]


def _list_source_candidates(collection: Collection, ref_doc_ids: list[str]) -> list[Document]:
    """Returns a superset of the documents whose node has one of `ref_doc_ids`."""
    conditions: list[dict[str, Any]] = [
        {REF_DOC_ID: {"$in": ref_doc_ids}},
        {"ref_doc_id": {"$in": ref_doc_ids}},
        {"_node_type": {"$exists": True}, "ref_doc_id": {"$exists": False}},
    ]
    return collection.list(where={"$or": conditions}) + _get_documents(collection, ref_doc_ids)


def _create_id_filter(documents: list[Document]) -> dict[str, Any] | None:
    """Returns a `where` that matches all `documents`, or None if one has no identifying key."""
    values_by_key: dict[str, list[str]] = {}
    for document in documents:
        metadata = document.metadata
        key = NODE_ID if NODE_ID in metadata else NODE_CONTENT
        if key not in metadata:
            return None
        values_by_key.setdefault(key, []).append(metadata[key])
    conditions = [{key: {"$in": values}} for key, values in values_by_key.items()]
    return {"$or": conditions} if conditions else {NODE_ID: {"$in": []}}
