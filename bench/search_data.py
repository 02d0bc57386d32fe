"""Datasets for the search benchmarks."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

import gnomon

from .common import CACHE_DIRECTORY, MINILM, load_books

Vectors = NDArray[np.float32]
QUERY_COUNT = 4096


def normalize_in_place(vectors: Vectors) -> Vectors:
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors


def generate_gaussian(row_count: int, dimension: int) -> Vectors:
    shape = (row_count + QUERY_COUNT, dimension)
    return normalize_in_place(np.random.default_rng(0).standard_normal(shape, np.float32))


def generate_near_duplicates(row_count: int, dimension: int) -> Vectors:
    """The rows' scores differ only in their low-order bits, so the int8 scan prunes no row."""
    vectors = generate_gaussian(row_count, dimension)
    vectors[:row_count] = vectors[0] * (1 + vectors[:row_count] * np.float32(2e-6))
    return vectors


def generate_tight_clusters(
    row_count: int, dimension: int, cluster_count: int, *, is_sorted: bool
) -> Vectors:
    """Rows and queries are within 0.01 of a center, so the int8 scan cannot rank a cluster."""
    vectors = generate_gaussian(row_count, dimension)
    labels = np.random.default_rng(1).integers(cluster_count, size=len(vectors))
    if is_sorted:
        labels[:row_count].sort()
    centers = vectors[-cluster_count:].copy()
    vectors *= np.float32(0.01)
    vectors += centers[labels]
    return normalize_in_place(vectors)


def embed_books(model: str, prefix: str) -> Vectors:
    """Embeds the books' sentences and clauses in order, holding out a random subset as queries."""
    cache_path = CACHE_DIRECTORY / f"{model.split('/')[1]}.npy"
    if not cache_path.exists():
        clauses = re.split(r"(?<=[.!?;:”])\s+|\n\n", "\n\n".join(load_books()))
        texts = list(dict.fromkeys(" ".join(text.split()) for text in clauses if len(text) > 12))
        text_count = 100_000 + QUERY_COUNT
        longest_texts = sorted(texts, key=len, reverse=True)[: max(text_count - len(texts), 0)]
        texts += [text[len(text) // 2 :] for text in longest_texts]
        texts = texts[:text_count]
        is_query = np.zeros(len(texts), bool)
        is_query[np.random.default_rng(0).choice(len(texts), QUERY_COUNT, replace=False)] = True
        vectors = gnomon.Embedder(model, precision="int8", device="cpu").embed(texts, prefix=prefix)
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        gnomon.write_npy(cache_path, np.concatenate([vectors[~is_query], vectors[is_query]]))
    return gnomon.read_npy(cache_path)


DIMENSIONS = (384, 768, 1536)
# Each function returns [row_count + QUERY_COUNT, dimension]: the rows, followed by the queries.
DATASETS: dict[str, Callable[[], Vectors]] = {
    **{f"{size}-384": partial(generate_gaussian, size, 384) for size in (30, 100, 300)},
    **{f"10k-{size}": partial(generate_gaussian, 10**4, size) for size in DIMENSIONS},
    "minilm": partial(embed_books, MINILM, ""),
    "e5": partial(embed_books, "intfloat/e5-small-v2", "query: "),
    "near-duplicates": partial(generate_near_duplicates, 10**5, 384),
    **{f"1M-{size}": partial(generate_gaussian, 10**6, size) for size in DIMENSIONS},
}
