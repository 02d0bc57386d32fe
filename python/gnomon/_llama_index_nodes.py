"""Converts between LlamaIndex's nodes and a collection's documents."""

import uuid
from typing import Any

from llama_index.core.schema import (
    BaseNode,
    MetadataMode,
    NodeRelationship,
    RelatedNodeInfo,
    TextNode,
)
from llama_index.core.vector_stores.utils import metadata_dict_to_node, node_to_metadata_dict

from ._adapters import get_hit_metadata
from ._core import Document, PassageHit
from ._llama_index_filters import EMPTY_LIST_KEYS

# Reserved metadata keys.
NODE_ID = "_node_id"
REF_DOC_ID = "_ref_doc_id"
NODE_CONTENT = "_node_content"
_RESERVED_KEYS = frozenset({NODE_ID, REF_DOC_ID, NODE_CONTENT, "_node_type", EMPTY_LIST_KEYS})
# `node_to_metadata_dict` sets these keys to the node's ref_doc_id, or to "None".
_SOURCE_KEYS = frozenset({"doc_id", "document_id", "ref_doc_id"})

PASSAGE_ID_PREFIX = "gnomon-passage:"


def serialize_node(node: BaseNode) -> dict[str, Any]:
    """Returns the node's metadata, with the rest of the node except its text in reserved keys."""
    metadata: dict[str, Any] = node_to_metadata_dict(node, remove_text=True)
    # LlamaIndex overwrites these keys, so a filter would not see the caller's values.
    for key in node.metadata.keys() & _SOURCE_KEYS:
        metadata[key] = node.metadata[key]
    if empty_list_keys := [key for key, value in metadata.items() if value == []]:
        metadata[EMPTY_LIST_KEYS] = empty_list_keys
    return metadata | {NODE_ID: node.node_id, REF_DOC_ID: node.ref_doc_id}


def convert_document(document: Document) -> BaseNode:
    """The document's id and metadata take precedence over those of the serialized node."""
    node = _deserialize_node(document)
    stored_metadata = document.metadata
    if NODE_CONTENT not in stored_metadata:
        return node
    metadata = {key: value for key, value in stored_metadata.items() if key not in _RESERVED_KEYS}
    for key in metadata.keys() & _SOURCE_KEYS:
        if metadata[key] != (node.ref_doc_id or "None"):
            continue
        if key not in node.metadata:
            del metadata[key]
        elif NODE_ID not in stored_metadata:
            metadata[key] = node.metadata[key]  # `node_to_metadata_dict` overwrote this value.
    node.id_ = document.id
    node.metadata = metadata
    return node


def convert_passage(hit: PassageHit) -> BaseNode:
    """A passage of a file has a generated id."""
    digest = uuid.uuid5(uuid.NAMESPACE_OID, repr((hit.id, hit.page, hit.line, hit.text)))
    return _create_text_node(f"{PASSAGE_ID_PREFIX}{digest}", hit, get_hit_metadata(hit))


def is_whole_node(hit: PassageHit) -> bool:
    """Whether `hit` is from an upserted document, or from an indexed export of nodes."""
    return hit.path is None or NODE_CONTENT in hit.metadata


def list_embedding_inputs(node: BaseNode) -> list[str]:
    """Returns the texts that a node's vector may represent: with and without its metadata."""
    modes = (MetadataMode.EMBED, MetadataMode.NONE)
    return list(dict.fromkeys(node.get_content(mode) for mode in modes))


def list_stored_embedding_inputs(document: Document) -> list[str]:
    """Uses the serialized metadata, since `update_metadata` does not change the vector."""
    return list_embedding_inputs(_deserialize_node(document))


def _deserialize_node(document: Document) -> BaseNode:
    metadata = document.metadata
    if NODE_CONTENT in metadata:
        return metadata_dict_to_node(metadata, document.text or None)
    return _create_text_node(document.id, document, metadata)


def _create_text_node(
    node_id: str, source: Document | PassageHit, metadata: dict[str, Any]
) -> TextNode:
    """The node's ref_doc_id is that of `metadata`, or else the id of `source`."""
    ref_doc_id = metadata.get("ref_doc_id")
    if not isinstance(ref_doc_id, str) or ref_doc_id == "None":
        ref_doc_id = source.id
    return TextNode(
        id_=node_id,
        text=source.text,
        metadata=metadata,
        relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=ref_doc_id)},
    )
