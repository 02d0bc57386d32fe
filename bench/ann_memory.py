"""The resident memory of a saved index with a recall target, loaded by a fresh process."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gnomon

from .ann_data import generate_clustered
from .common import get_resident_bytes
from .search_data import Vectors

SMALL_ROW_COUNT = 250_000
LARGE_ROW_COUNT = 1_000_000
DIMENSION = 768
MIN_GRAPH_ROW_COUNT = 65_536


def measure_resident_growth(path: Path, queries: Vectors) -> int:
    """Returns the growth of the RSS in bytes, from loading and searching."""
    initial_bytes = get_resident_bytes()
    index = gnomon.Index.load(path, "cpu", threads=1)
    for query in queries:
        index.search(query)
    index.search(queries)
    return get_resident_bytes() - initial_bytes


def build_index_without_graph(rows: Vectors) -> gnomon.Index:
    """An index of 100M rows has no graph. Nor has one that less than doubles with each add."""
    if len(rows) < MIN_GRAPH_ROW_COUNT:
        return gnomon.Index(rows, device="cpu", recall=0.99)
    index = build_index_without_graph(rows[: len(rows) * 11 // 20])
    index.add(rows[len(index) :])
    return index


def measure_loaded_index(rows: Vectors, queries: Vectors) -> int:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "index"
        build_index_without_graph(rows).save(path)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            return executor.submit(measure_resident_growth, path, queries).result()


def report_loaded_memory() -> None:
    """Centroids and padding grow slower than the rows, so the extrapolation is an upper bound."""
    dataset = generate_clustered(LARGE_ROW_COUNT, DIMENSION)
    small_bytes, large_bytes = (
        measure_loaded_index(dataset.rows[:row_count], dataset.queries["held-out"])
        for row_count in (SMALL_ROW_COUNT, LARGE_ROW_COUNT)
    )
    bytes_per_row = (large_bytes - small_bytes) / (LARGE_ROW_COUNT - SMALL_ROW_COUNT)
    print(
        f"\nloaded index of dimension {DIMENSION}, resident after searches:"
        f" {small_bytes / 1e6:.0f} MB for {SMALL_ROW_COUNT:,} rows,"
        f" {large_bytes / 1e6:.0f} MB for {LARGE_ROW_COUNT:,}, {bytes_per_row:.0f} bytes per added"
        f" row, {bytes_per_row * 1e8 / 2**30:.1f} GiB for 100M rows"
    )
