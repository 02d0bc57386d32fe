"""Search with a recall target, against approximate indexes tuned with ground truth.

Everything runs on one thread and is timed as process CPU time. The first run embeds the texts and
builds and tunes the baselines, which takes over an hour; later runs load them from the cache.
"""

import argparse
import itertools
import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np

import gnomon

from .ann_baselines import SearchFunction, select_baselines
from .ann_data import DATASETS, QUERY_COUNT
from .ann_memory import report_loaded_memory
from .ann_report import (
    CHART_DATASET,
    CHART_RECALLS,
    RECALLS,
    print_dataset,
    print_summary,
    record_dataset,
)
from .ann_tuning import CachedIndex, Trial, Workload, load_workloads
from .common import get_resident_bytes, print_system_info
from .search_data import Vectors

MEMORY_BENCHMARK = "loaded-768"
RECALL_TOLERANCE = 0.01
MAX_ROUND_COUNT = 3
# An engine is not timed again in a cell once it has run for this long.
ENGINE_SECONDS = 0.3


def measure_qps(
    search: SearchFunction, queries: Vectors, batch_size: int, max_seconds: float = float("inf")
) -> float:
    """Searches `queries` in batches, stopping at a multiple of 100 after `max_seconds`."""
    batches = np.split(queries, len(queries) // batch_size)
    query_count = 0
    start = time.process_time()
    for batch in batches:
        search(batch)
        query_count += batch_size
        if query_count % 100 == 0 and time.process_time() - start > max_seconds:
            break
    return query_count / (time.process_time() - start)


def measure_baseline_qps(
    cached: CachedIndex, trial: Trial, workload: Workload, batch_size: int
) -> float:
    """Times all queries if their batch size matters, and otherwise as many as fit the budget."""
    search = cached.baseline.configure_search(
        cached.index, workload.k, trial.breadth, trial.refine_factor
    )
    if cached.baseline.is_graph:
        batch_size = min(batch_size, 100)
    return measure_qps(search, workload.queries, batch_size, ENGINE_SECONDS)


def measure_in_turn(measurements: dict[str, Callable[[], float]]) -> dict[str, float]:
    """Runs `measurements` round-robin and returns the median of each."""
    samples: dict[str, list[float]] = {name: [] for name in measurements}
    elapsed_seconds = dict.fromkeys(measurements, 0.0)
    for _, (name, measure) in itertools.product(range(MAX_ROUND_COUNT), measurements.items()):
        if elapsed_seconds[name] < ENGINE_SECONDS:
            start = time.process_time()
            samples[name].append(measure())
            elapsed_seconds[name] += time.process_time() - start
    return {name: median(values) for name, values in samples.items()}


def measure_cell(
    index: gnomon.Index,
    baselines: dict[str, CachedIndex],
    workload: Workload,
    target: float,
    batch_size: int,
) -> dict[str, Any]:
    def search_index(queries: Vectors) -> Any:
        return index.search(queries, k=workload.k, recall=target).ids

    batches = np.split(workload.queries, QUERY_COUNT // batch_size)
    recall = workload.compute_recall(np.concatenate([search_index(batch) for batch in batches]))
    recalls = {"gnomon": recall}
    measurements: dict[str, Callable[[], float]] = {
        "gnomon": partial(measure_qps, search_index, workload.queries, batch_size)
    }
    for name, cached in baselines.items():
        if trial := cached.tune_search(workload, min(target, recall)):
            recalls[name] = trial.recall
            measurements[name] = partial(measure_baseline_qps, cached, trial, workload, batch_size)
    return {
        "query_kind": workload.query_kind,
        "k": workload.k,
        "target": target,
        "batch_size": batch_size,
        "recall": {name: round(value, 4) for name, value in recalls.items()},
        "qps": {name: round(qps) for name, qps in measure_in_turn(measurements).items()},
    }


def measure_dataset(dataset_name: str, baseline_names: list[str]) -> dict[str, Any]:
    dataset = DATASETS[dataset_name]()
    workloads = load_workloads(dataset_name, dataset)
    baselines = {
        name: CachedIndex(baseline, dataset_name, dataset.rows)
        for name, baseline in select_baselines(*dataset.rows.shape).items()
        if name in baseline_names
    }
    initial_bytes, start = get_resident_bytes(), time.process_time()
    index = gnomon.Index(dataset.rows, device="cpu", recall=max(RECALLS), threads=1)
    index.search(workloads[0].queries[0])  # Any deferred training counts as build time.
    build_seconds = {"gnomon": time.process_time() - start}
    resident_bytes = {"gnomon": get_resident_bytes() - initial_bytes}
    for name, cached in baselines.items():
        build_seconds[name] = cached.record["build_seconds"]
        resident_bytes[name] = cached.resident_bytes
    cells = []
    for workload in workloads:
        is_charted = bool(baselines) and (dataset_name, workload.k) == (CHART_DATASET, 10)
        for target in CHART_RECALLS if is_charted else RECALLS:
            for batch_size in (1, QUERY_COUNT):
                cells.append(measure_cell(index, baselines, workload, target, batch_size))
    return {
        "build_seconds": {name: round(value, 1) for name, value in build_seconds.items()},
        "memory_ratio": {
            name: round(value / dataset.rows.nbytes, 2) for name, value in resident_bytes.items()
        },
        "cells": cells,
    }


def main() -> None:
    all_names = [*DATASETS, MEMORY_BENCHMARK]
    parser = argparse.ArgumentParser(prog="./dev bench ann", description=__doc__)
    parser.add_argument("names", nargs="*", choices=all_names, help="default: all")
    baseline_names = list(select_baselines(row_count=100_000, dimension=384))
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--baselines", nargs="+", choices=baseline_names, default=baseline_names)
    group.add_argument("--quick", action="store_true", help="run only gnomon; record nothing")
    arguments = parser.parse_args()
    print_system_info()
    results = {}
    for name in arguments.names or all_names:
        if name == MEMORY_BENCHMARK:
            report_loaded_memory()
            continue
        results[name] = measure_dataset(name, [] if arguments.quick else arguments.baselines)
        print_dataset(name, results[name])
        if not arguments.quick:
            record_dataset(name, results[name])
    if results and not arguments.quick:
        print_summary(results)
    failures = [
        f"{name}: recall is more than {RECALL_TOLERANCE} below the target: {cell}"
        for name, result in results.items()
        for cell in result["cells"]
        if round(cell["target"] - cell["recall"]["gnomon"], 4) > RECALL_TOLERANCE
    ]
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
