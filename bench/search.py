"""Exact search on all cores, against Faiss, USearch, and BLAS followed by top-k selection."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import gnomon

from .common import (
    THREAD_COUNT,
    get_resident_bytes,
    measure_peak_throughput,
    print_system_info,
    print_table,
    run_native_benchmark,
    time_call,
)
from .results import FASTEST, record_result
from .search_baselines import BASELINES
from .search_data import (
    DATASETS,
    QUERY_COUNT,
    Vectors,
    generate_gaussian,
    generate_near_duplicates,
    generate_tight_clusters,
)


def time_repeated_calls(function: Callable[..., Any], *arguments: object) -> tuple[float, Any]:
    """Repeats the call for at least 0.25 s. Returns the median seconds and the last result."""
    time.sleep(0.05)  # The previous library's threads may still be spin-waiting.
    times: list[float] = []
    while sum(times) < 0.25:
        start = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - start)
    return median(times), result


def run_benchmark(
    dataset_name: str,
    vectors: Vectors,
    max_operation_count: float,
    peak_bandwidth: float,
    peak_throughput: float,
) -> None:
    rows, all_queries = vectors[:-QUERY_COUNT], vectors[-QUERY_COUNT:]
    index = gnomon.Index(rows, metric="dot", device="cpu")
    baselines = {name: search for name, search in BASELINES.items() if find_spec(name)}
    table = []
    for batch_size in (1, 16, 256, QUERY_COUNT):
        queries, operation_count = all_queries[:batch_size], 2 * batch_size * rows.size
        if operation_count > max_operation_count:
            continue
        slow_baselines = set(baselines)
        for k in (k for k in (10, 100, 1000) if k <= len(rows)):
            gnomon_time, hits = time_repeated_calls(index.search, queries, k)
            times = {}
            for name, search in baselines.items():
                times[name], scores = time_repeated_calls(search, rows, queries, k)
                np.testing.assert_allclose(
                    np.reshape(scores, (batch_size, k)), hits.scores, atol=1e-5
                )
            fastest = min(times, key=times.__getitem__)
            slow_baselines &= {name for name in baselines if times[name] > 4 * times[fastest]}
            scanned_bytes = len(rows) * (rows.shape[1] + 16)
            roofline_time = max(scanned_bytes / peak_bandwidth, operation_count / peak_throughput)
            speedup = times[fastest] / gnomon_time
            if len(rows) == 10**6 and k <= 100 and batch_size <= 256:
                column = "1 query" if batch_size == 1 else f"{batch_size} queries"
                record_result(
                    "search",
                    ["search", f"1M × {rows.shape[1]:,}, k = {k}", column],
                    unit="ms",
                    gnomon=gnomon_time * 1e3,
                    baselines={name: seconds * 1e3 for name, seconds in times.items()},
                    speedups={FASTEST: speedup},
                )
            table.append(
                [
                    f"{batch_size} x k={k}",
                    f"{gnomon_time * 1e3:.3f}",
                    f"{fastest} {times[fastest] * 1e3:.3f}",
                    f"{speedup:.2f}",
                    f"{roofline_time / gnomon_time:.0%}",
                ]
            )
        # USearch does not use GEMM, so it is relatively slower still at larger batch sizes.
        if batch_size > 1 and "usearch" in slow_baselines:
            del baselines["usearch"]
    header = [f"{dataset_name}, ms", "gnomon", "fastest baseline", "speedup", "% of peak"]
    print_table(header, table)


def report_search_variants() -> None:
    """Times other searches and distributions, each in turn with cosine top-10 on Gaussian rows."""
    row_count, dimension = 10**5, 384
    vectors = generate_gaussian(row_count, dimension)
    rows, queries = vectors[:row_count], vectors[row_count:]
    index = gnomon.Index(rows, device="cpu")
    table = []

    def measure_variant(name: str, search: Callable[[Vectors], Any], all_queries: Vectors) -> None:
        ratios = [
            median(
                time_call(search, all_queries[:size]) / time_call(index.search, queries[:size])
                for _ in range(repeat_count)
            )
            for size, repeat_count in ((1, 51), (16, 21), (256, 7))
        ]
        table.append([name, *(f"{ratio:.2f}" for ratio in ratios)])

    def measure_dataset(name: str, data: Vectors) -> None:
        measure_variant(name, gnomon.Index(data[:row_count], device="cpu").search, data[row_count:])

    min_score = float(np.median(index.search(queries[:256]).scores[:, -1]))
    measure_variant("l2", gnomon.Index(rows, metric="l2", device="cpu").search, queries)
    measure_variant("range, 10 hits", partial(index.range_search, min_score=min_score), queries)
    measure_dataset("near-duplicates", generate_near_duplicates(row_count, dimension))
    for count in (10, 30, 100, 1000):
        for order in ("shuffled", "sorted"):
            data = generate_tight_clusters(row_count, dimension, count, is_sorted=order == "sorted")
            measure_dataset(f"{count} tight clusters, {order}", data)
    print_table(["100k-384, time / cosine top-10", "1 query", "16", "256"], table)

    subset_index = gnomon.Index(rows[:20_000], device="cpu")
    time_ratio = median(
        time_call(partial(subset_index.find_duplicates, min_score=0.9))
        / time_call(partial(subset_index.range_search, rows[:20_000], min_score=0.9))
        for _ in range(3)
    )
    print(f"\nfind_duplicates / range search of every row, 20,000 rows: {time_ratio:.2f}")
    identical_index = gnomon.Index(np.broadcast_to(rows[0], rows.shape), device="cpu")
    duplicates_time = time_call(partial(identical_index.find_duplicates, min_score=0.9))
    print(f"find_duplicates, {row_count:,} identical rows: {duplicates_time:.2f} s")


def report_index_operations(vectors: Vectors, path: Path) -> None:
    """Measures building, adding, removing, saving to `path`, and searching the loaded index."""
    rows, queries = vectors[:-QUERY_COUNT], vectors[-QUERY_COUNT:]
    build_times = [time_call(lambda: gnomon.Index(rows, device="cpu")) for _ in range(3)]
    initial_bytes = get_resident_bytes()
    index = gnomon.Index(rows, device="cpu")
    print(f"\nbuild {rows.shape}: {median(build_times):.2f} s;", end=" ")
    print(f"RSS {(get_resident_bytes() - initial_bytes) / rows.nbytes:.3f}x the f32 data")
    add_times = [time_call(index.add, query) for query in queries]
    remove_times = [time_call(index.remove, id) for id in range(0, len(rows), 1000)]
    print(f"add one row: {np.mean(add_times) * 1e6:.0f} us;", end=" ")
    print(f"remove: {np.mean(remove_times) * 1e6:.0f} us")
    print(f"save: {time_call(index.save, path):.2f} s;", end=" ")
    load_times = [time_call(gnomon.Index.load, path, "cpu") for _ in range(5)]
    print(f"load: {median(load_times) * 1e3:.2f} ms")
    with path.open() as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    initial_bytes = get_resident_bytes()
    loaded_index = gnomon.Index.load(path, "cpu")
    print(f"first query, cold cache: {time_call(loaded_index.search, queries[0]):.2f} s;", end=" ")
    loaded_index.search(queries[:100])
    memory_ratio = (get_resident_bytes() - initial_bytes) / rows.nbytes
    print(f"RSS after 100 more: {memory_ratio:.3f}x the f32 data")
    for k, batch in ((10, queries[0]), (10, queries[:256]), (100, queries[:256])):
        time_ratios = [
            time_call(loaded_index.search, batch, k) / time_call(index.search, batch, k)
            for _ in range(8)
        ]
        print(f"search time, loaded / built, {batch.shape}, k={k}:", end=" ")
        print(f"{time_ratios[0]:.2f} on the first call, then {median(time_ratios[1:]):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench search", description=__doc__)
    names = [*DATASETS, "variants"]
    parser.add_argument("--data", nargs="+", choices=names, default=names)
    parser.add_argument(
        "--max-gflop",
        type=float,
        default=400 * THREAD_COUNT,
        help="skip batches that need more GFLOP than this",
    )
    arguments = parser.parse_args()
    print_system_info()
    peak_bandwidth = run_native_benchmark("bandwidth")
    peak_throughput = measure_peak_throughput("int8")
    print(f"peak: {peak_bandwidth / 1e9:.1f} GB/s, {peak_throughput / 1e9:.0f} int8 GOP/s")
    for name in arguments.data:
        if name == "variants":
            report_search_variants()
            continue
        vectors = DATASETS[name]()
        run_benchmark(name, vectors, arguments.max_gflop * 1e9, peak_bandwidth, peak_throughput)
        if name == "1M-384":
            with tempfile.TemporaryDirectory() as directory:
                report_index_operations(vectors, Path(directory) / "index")
        del vectors


if __name__ == "__main__":
    main()
