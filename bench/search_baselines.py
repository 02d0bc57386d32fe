"""The exact inner-product search baselines on a CPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .common import THREAD_COUNT
from .search_data import Vectors

# (rows, queries, k) -> scores, [query_count, k]. Each also computes the ids, sorted by score.
SearchFunction = Callable[[Vectors, Vectors, int], Any]


def search_with_faiss(rows: Vectors, queries: Vectors, k: int) -> Any:
    import faiss

    # The function that IndexFlatIP calls; using it directly avoids a copy of `rows`.
    return faiss.knn(queries, rows, k, faiss.METRIC_INNER_PRODUCT)[0]


def search_with_usearch(rows: Vectors, queries: Vectors, k: int) -> Any:
    from usearch.index import MetricKind, search

    return 1 - search(rows, queries, k, MetricKind.IP, exact=True, threads=THREAD_COUNT).distances


def search_with_torch(rows: Vectors, queries: Vectors, k: int) -> Any:
    matrix, blocks = torch.from_numpy(rows), torch.from_numpy(queries).split(256)
    return torch.cat([(block @ matrix.T).topk(k).values for block in blocks]).numpy()


def search_with_numpy(rows: Vectors, queries: Vectors, k: int) -> Any:
    top_scores = []
    for block in np.split(queries, range(256, len(queries), 256)):
        scores = block @ rows.T
        ids = np.argpartition(scores, -k)[:, -k:]
        ids = np.take_along_axis(ids, np.argsort(-np.take_along_axis(scores, ids, 1)), 1)
        top_scores.append(np.take_along_axis(scores, ids, 1))
    return np.concatenate(top_scores)


# Keys are module names.
BASELINES: dict[str, SearchFunction] = {
    "faiss": search_with_faiss,
    "usearch": search_with_usearch,
    "torch": search_with_torch,
    "numpy": search_with_numpy,
}
