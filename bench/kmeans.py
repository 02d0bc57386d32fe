"""k-means on one thread, against the time that Faiss needs to reach the same objective."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import faiss
import numpy as np

import gnomon

from .ann_data import DATASETS, Dataset, generate_clustered
from .common import print_system_info, print_table
from .search_data import Vectors

CLUSTER_COUNT = 1024
ITERATION_COUNT = 10
MAX_BASELINE_ITERATION_COUNT = 25
# Both have under 256 rows per cluster, so Faiss trains on all rows and its objective covers them.
KMEANS_DATASETS: dict[str, Callable[[], Dataset]] = {
    "minilm-130k": DATASETS["minilm-130k"],
    "clustered-250k": lambda: generate_clustered(250_000, 128),
}


def time_baseline(kmeans_class: Any, rows: Vectors, objective: float) -> tuple[int, float, float]:
    """Returns (centroid updates, objective, seconds) at the first assignment within `objective`.

    If no assignment is, returns those of the last one, whose time is then a lower bound.
    """
    kmeans = kmeans_class(rows.shape[1], CLUSTER_COUNT, niter=MAX_BASELINE_ITERATION_COUNT, seed=0)
    kmeans.train(rows)
    statistics = kmeans.iteration_stats
    reached = (index for index, entry in enumerate(statistics) if entry["obj"] <= objective)
    update_count = next(reached, len(statistics) - 1)
    times = [entry["time"] for entry in statistics[: update_count + 1]]
    # Kmeans reports cumulative times, and SuperKmeans the time of each iteration.
    seconds = sum(times) if kmeans_class is faiss.SuperKmeans else times[-1]
    return update_count, statistics[update_count]["obj"], seconds


def run_benchmark(dataset_name: str, rows: Vectors) -> None:
    start = time.perf_counter()
    centroids, labels = gnomon.kmeans(
        rows, CLUSTER_COUNT, iterations=ITERATION_COUNT, seed=0, threads=1
    )
    gnomon_seconds = time.perf_counter() - start
    objective = float(np.square(rows - centroids[labels]).sum(dtype=np.float64))
    results = {"gnomon": (ITERATION_COUNT, objective, gnomon_seconds)}
    for kmeans_class in (faiss.Kmeans, faiss.SuperKmeans):
        results[f"Faiss {kmeans_class.__name__}"] = time_baseline(kmeans_class, rows, objective)
    table = []
    for name, (update_count, reached_objective, seconds) in results.items():
        speedup = f"{'>' if reached_objective > objective else ''}{seconds / gnomon_seconds:.2f}"
        mean_error = f"{reached_objective / len(rows):.5f}"
        table.append([name, str(update_count), mean_error, f"{seconds:.2f}", speedup])
    title = f"{dataset_name}, {CLUSTER_COUNT} clusters"
    print_table([title, "iterations", "mean squared error", "seconds", "speedup"], table)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench kmeans", description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(KMEANS_DATASETS), help="default: all")
    arguments = parser.parse_args()
    print_system_info()
    faiss.omp_set_num_threads(1)
    for name in arguments.names or KMEANS_DATASETS:
        run_benchmark(name, KMEANS_DATASETS[name]().rows)


if __name__ == "__main__":
    main()
