"""The storage of a LangChain vector store that has no `path`."""

import json
import math
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from langchain_core.documents import Document
from numpy.typing import ArrayLike

from ._adapters import reject_keywords, to_similarity
from ._core import Index, _select_metadata

Filter: TypeAlias = Mapping[str, Any] | Callable[[Document], bool]


class MemoryBackend:
    """Documents with any Python metadata, and an `Index` that `options` configure."""

    def __init__(self, **options: Any) -> None:
        reject_keywords("GnomonVectorStore without path", options, "metric", "device", "threads")
        self._options = options
        self._index: Index | None = None
        self._rows: dict[str, int] = {}
        self._documents: dict[int, Document] = {}
        self._next_row = 0
        self._lock = threading.Lock()

    @property
    def metric(self) -> str:
        return str(self._options.get("metric", "cosine"))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def upsert_documents(self, documents: dict[str, Document], vectors: ArrayLike) -> None:
        with self._lock:
            rows = range(self._next_row, self._next_row + len(documents))
            if self._index is None:
                self._index = Index(vectors, rows, **self._options)
            else:
                self._index.add(vectors, rows)
            self._next_row = rows.stop
            self._remove_rows(list(documents))
            for row, (id, document) in zip(rows, documents.items(), strict=True):
                self._rows[id] = row
                self._documents[row] = document.model_copy(update={"id": id}, deep=True)

    def delete_documents(self, ids: list[str] | None) -> None:
        with self._lock:
            self._remove_rows(list(self._rows) if ids is None else ids)

    def get_documents(self, ids: list[str]) -> list[Document]:
        with self._lock:
            return [self._copy_document(self._rows[id]) for id in ids if id in self._rows]

    def search_documents(
        self,
        query: str | None,
        embed_query: Callable[[], ArrayLike],
        k: int,
        filter: Filter | None,
        options: dict[str, Any],
    ) -> list[tuple[Document, float]]:
        accepted_names = ("min_score", "mmr", "mmr_candidates", "progress")
        reject_keywords("a search without path", options, *accepted_names)
        min_score = options.get("min_score")
        if self.metric == "l2" and min_score is not None:
            if min_score > 0:
                return []
            options = options | {"min_score": None, "max_distance": min_score * min_score}
        vector = embed_query()
        with self._lock:
            rows = None if filter is None else _filter_rows(self._documents, filter)
            if self._index is None:
                return []
            hits = self._index.search(vector, k, filter=rows, **options)
            pairs = zip(hits.ids.tolist(), hits.scores.tolist(), strict=True)
            return [
                (self._copy_document(row), to_similarity(self.metric, score))
                for row, score in pairs
                if row >= 0
            ]

    def _copy_document(self, row: int) -> Document:
        return self._documents[row].model_copy(deep=True)

    def _remove_rows(self, ids: list[str]) -> None:
        rows = [self._rows.pop(id) for id in ids if id in self._rows]
        if self._index is not None and rows:
            self._index.remove(rows)
        for row in rows:
            del self._documents[row]


def _filter_rows(documents: Mapping[int, Document], filter: Filter) -> list[int]:
    if callable(filter):
        return [row for row, document in documents.items() if filter(document)]
    if not isinstance(filter, Mapping):
        raise TypeError(f"filter must be a mapping or a function, not {type(filter).__name__}")
    conditions = {key: value for key, value in filter.items() if _is_condition(key, value)}
    equality_items = [item for item in filter.items() if item[0] not in conditions]
    rows = [
        row
        for row, document in documents.items()
        if all(_has_value(document.metadata, key, value) for key, value in equality_items)
    ]
    if not conditions:
        return rows
    metadata = [json.dumps(_to_json_value(documents[row].metadata)) for row in rows]
    indices = _select_metadata(json.dumps(conditions, allow_nan=False), metadata)
    return [rows[index] for index in indices]


def _has_value(metadata: Mapping[str, Any], key: str, value: object) -> bool:
    """Python's equality, except that a boolean equals no number."""
    if (key, value) not in metadata.items():
        return False
    return isinstance(metadata[key], bool | np.bool_) == isinstance(value, bool | np.bool_)


def _is_condition(key: object, value: object) -> bool:
    """Whether a filter item uses an operator or a dotted key, or is an empty condition."""
    if isinstance(value, Mapping):
        return not value or any(str(name).startswith("$") for name in [key, *value])
    return str(key).startswith("$") or ("." in str(key) and not isinstance(value, list))


def _to_json_value(value: Any) -> Any:
    """Maps a value with no JSON form to {}, which satisfies $exists but equals no value."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return {str(key): _to_json_value(member) for key, member in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_to_json_value(element) for element in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else {}
    return value if value is None or isinstance(value, str | int) else {}
