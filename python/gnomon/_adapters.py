"""Logic that the LangChain and LlamaIndex vector stores share."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._core import Collection, Document, Embedder, Index, PassageHit, _to_text_list

# The metadata keys that `get_hit_metadata` adds to a passage of a file.
_LOCATION_KEYS = frozenset({"source", "line", "last_line", "page", "heading", "is_stale"})
# The maximum relative difference between scores of one model, in any two precisions.
_SCORE_TOLERANCE = 0.015
_PROBE_CANDIDATE_COUNT = 16
_PROBE_TEXT = "Which model embeds this text?"
_SEARCH_DEPTH_GROWTH_FACTOR = 4


def reject_keywords(caller: str, keywords: Mapping[str, Any], *accepted_names: str) -> None:
    if unknown_names := keywords.keys() - accepted_names:
        raise TypeError(f"{caller} does not take {', '.join(sorted(unknown_names))}")


def to_id_list(ids: str | Iterable[str]) -> list[str]:
    """Returns a list unchanged, since LangChain's may contain None for an id to generate."""
    if isinstance(ids, list):
        return ids
    return [ids] if isinstance(ids, str) else _to_text_list(ids, "ids")


def get_model_metric(embedder: Embedder) -> Any:
    return "l2" if embedder.similarity == "euclidean" else embedder.similarity


def to_similarity(metric: str, score: float) -> float:
    """Converts a score of `Index` to that of a collection, for which higher is better."""
    return 0.0 - math.sqrt(score) if metric == "l2" else score


def get_metric_option(embedder: Embedder) -> dict[str, Any]:
    """Omits cosine, the default, so that an existing collection keeps its metric."""
    return {} if embedder.similarity == "cosine" else {"metric": get_model_metric(embedder)}


def has_model(collection: Collection) -> bool:
    return collection.get_status().model is not None


def delete_all_documents(collection: Collection) -> None:
    # Every document passes this filter. An empty one is rejected.
    collection.delete(where={"$or": [{"id": {"$exists": True}}, {"id": {"$exists": False}}]})


def get_hit_metadata(hit: PassageHit) -> dict[str, Any]:
    """Returns the document's metadata, after the passage's location if it is from a file."""
    if hit.path is None:
        return hit.metadata
    location = {"source": str(hit.path), "line": hit.line, "last_line": hit.last_line}
    optional_fields = {"page": hit.page, "heading": hit.heading, "is_stale": hit.is_stale}
    return location | {key: value for key, value in optional_fields.items() if value} | hit.metadata


def reject_location_filter(collection: Collection, where: Mapping[str, Any] | None) -> None:
    """A location is not stored as metadata, so a negated condition on it would match any file."""
    for key in _LOCATION_KEYS.intersection(_iterate_filter_keys(where)):
        if not collection.count(where={key: {"$exists": True}}) and (
            collection.get_status().file_count
        ):
            raise ValueError(
                f"the filter has a condition on {key!r}, which is a passage's location and not "
                "stored metadata; select files with under, include or exclude"
            )


def search_collection(
    collection: Collection,
    arguments: dict[str, Any],
    is_whole_document: Callable[[PassageHit], bool] = lambda hit: hit.path is None,
    allowed_ids: Set[str] | None = None,
) -> list[tuple[PassageHit, Document | None]]:
    """Calls `Collection.search` with `arguments`, and returns up to `arguments["k"]` results.

    A document that satisfies `is_whole_document` is returned once, with its best hit. Other hits
    are paired with None. `allowed_ids` is a post-filter, since `where` cannot select by id.
    """
    arguments = dict(arguments)
    k, mode = arguments["k"], arguments["mode"]
    if mode in ("hybrid", "keyword") and arguments.get("query") is None:
        raise ValueError(f"mode {mode!r} requires a query text; a vector alone is not sufficient")
    for name in ("mmr", "reranker"):
        if allowed_ids is not None and arguments.get(name) is not None:
            raise ValueError(
                f"{name} cannot be combined with the ids of documents that are not stored nodes; "
                "select them with a metadata filter"
            )
    while True:
        hits = collection.search(**arguments)
        results: list[tuple[PassageHit, Document | None]] = []
        returned_ids: set[str] = set()
        for hit in hits:
            if hit.id in returned_ids or (allowed_ids is not None and hit.id not in allowed_ids):
                continue
            if not is_whole_document(hit):
                results.append((hit, None))
            # After a concurrent write, the document may no longer satisfy `where`.
            elif (document := collection.get(hit.id)) and document.metadata == hit.metadata:
                results.append((hit, document))
                returned_ids.add(hit.id)
            if len(results) == k:
                return results
        if len(hits) < arguments["k"] or returned_ids == allowed_ids:
            return results
        if arguments.get("max_per_document") != 1 and not collection.get_status().file_count:
            arguments["max_per_document"] = 1
        else:
            arguments["k"] *= _SEARCH_DEPTH_GROWTH_FACTOR
            if arguments.get("mmr_candidates") is not None:
                arguments["mmr_candidates"] = max(arguments["mmr_candidates"], arguments["k"])


def verify_model(collection: Collection, embed_texts: Callable[[list[str]], ArrayLike]) -> None:
    """Raises ValueError unless `embed_texts` reproduces the collection's own model."""
    verify_vector(collection, np.asarray(embed_texts([_PROBE_TEXT]))[0], [_PROBE_TEXT])


def verify_vector(collection: Collection, vector: ArrayLike, texts: list[str]) -> None:
    """Raises ValueError unless the collection's model embeds one of `texts` as `vector`."""
    expected_vectors = collection.embedder.embed_document(texts)
    if (shape := np.shape(vector)) != expected_vectors.shape[1:]:
        raise _create_mismatch_error(f"shape {shape}; expected {expected_vectors.shape[1:]}")
    score_pairs = [
        _compare_distance(float(np.linalg.norm(row - np.asarray(vector))), row)
        if collection.metric == "l2"
        else (_compute_score(collection, vector, row), _compute_score(collection, row, row))
        for row in expected_vectors
    ]
    _verify_scores(score_pairs)


def verify_stored_vectors(
    collection: Collection, embed_variants: Callable[[Document], Sequence[ArrayLike]]
) -> bool:
    """Embeds a stored document again, and raises ValueError if its stored vector differs.

    `embed_variants` returns one vector for each text that a document's vector may represent.
    Returns False if the collection has no text to compare.
    """
    documents = collection.list(limit=_PROBE_CANDIDATE_COUNT)
    # A prompt has the largest effect on the shortest text.
    probe = min(
        (document for document in documents if document.text.strip()),
        key=lambda document: len(document.text),
        default=None,
    )
    if probe is None:
        return False
    score_pairs = []
    for vector in embed_variants(probe):
        for hit in collection.search(vector=vector, k=1):
            if collection.metric == "l2":
                score_pairs.append(_compare_distance(-hit.score, vector))
                continue
            self_score = _compute_score(collection, vector, vector)
            # A longer vector can have a higher dot product than the probe's own.
            document = None if hit.id == probe.id else collection.get(hit.id)
            for hit_vector in embed_variants(document) if document else [vector]:
                expected_score = max(self_score, _compute_score(collection, vector, hit_vector))
                score_pairs.append((hit.score, expected_score))
    if score_pairs:
        _verify_scores(score_pairs)
    return True


def _iterate_filter_keys(where: object) -> Iterator[str]:
    if isinstance(where, list | tuple):
        for operand in where:
            yield from _iterate_filter_keys(operand)
    elif isinstance(where, Mapping):
        for key, operand in where.items():
            yield key
            yield from _iterate_filter_keys(operand)


def _compute_score(collection: Collection, query: ArrayLike, vector: ArrayLike) -> float:
    return float(Index(vector, metric=collection.metric, device="cpu").search(query).scores[0])


def _compare_distance(distance: float, vector: ArrayLike) -> tuple[float, float]:
    """Returns the actual and expected dot products of two vectors with the norm of `vector`.

    The expected distance is 0, which has no relative tolerance.
    """
    squared_norm = float(np.square(np.asarray(vector, np.float64)).sum())
    return squared_norm - distance**2 / 2, squared_norm


def _verify_scores(score_pairs: list[tuple[float, float]]) -> None:
    """Raises ValueError unless some (actual, expected) pair is within the tolerance."""
    for actual, expected in score_pairs:
        if abs(actual - expected) <= _SCORE_TOLERANCE * abs(expected):
            return
    raise _create_mismatch_error(f"similarity {actual:.4g}; expected {expected:.4g}")


def _create_mismatch_error(difference: str) -> ValueError:
    return ValueError(
        f"the embedding model differs from the one that built this collection ({difference}); "
        "use the original model and prefixes, or a new path; if the model is correct and the "
        "vectors represent other text than the stored text, pass verify_embedding=False"
    )
