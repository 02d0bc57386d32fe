"""Exact GPU search, with queries, filters and results in host memory, against PyTorch."""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch

import gnomon

from .common import print_table
from .gpu_common import get_gpu_class, measure_gpu_peaks, time_gpu_call
from .results import record_result

BATCH_SIZES = (1, 16, 256, 2048)
K_VALUES = (10, 100, 1000, 4096)
# Limits the size of the baseline's [query_count, row_count] score matrix.
MAX_SCORE_BYTES = 1 << 33
# The GPU memory per value for the rows, the index, the baseline's copy and its scores.
BYTES_PER_VALUE = 16
CLUSTER_COUNTS = {"20-clusters": 20, "1000-clusters": 1000}
# The standard deviation within a cluster, relative to that of the cluster centers.
CLUSTER_SPREAD = 0.05


class Workload(NamedTuple):
    row_count: int
    dimension: int
    distribution: str
    # The fraction of rows that pass the filter. 1 means no filter.
    selectivity: float = 1

    def __str__(self) -> str:
        suffix = f", filter {self.selectivity:.1%}" if self.selectivity < 1 else ""
        return f"{self.row_count:,} x {self.dimension}, {self.distribution}{suffix}"


# Recorded for each batch size. Other workloads are recorded as a range over the batch sizes.
MAIN_WORKLOAD = Workload(10**6, 384, "gaussian")


def generate_vectors(count: int, dimension: int, distribution: str) -> Any:
    """Returns unit vectors. "cone" offsets two dimensions, for a mean cosine similarity of 0.8."""
    vectors = torch.randn(count, dimension, device="cuda")
    if distribution == "cone":
        vectors[:, :2] += (2 * dimension) ** 0.5
    elif distribution != "gaussian":
        centers = torch.randn(CLUSTER_COUNTS[distribution], dimension, device="cuda")
        vectors.mul_(CLUSTER_SPREAD).add_(centers[torch.randint(len(centers), (count,))])
    return vectors.div_(vectors.norm(dim=1, keepdim=True))


def search_with_torch(rows: Any, queries: Any, k: int, mask: Any = None) -> Any:
    """Returns [scores, ids], each [query_count, k], in host memory.

    `mask` is applied by gathering its rows, so that excluded rows are neither scored nor ranked.
    """
    ids = None if mask is None else torch.from_numpy(mask).cuda().nonzero().ravel()
    rows = rows if ids is None else rows[ids]
    block_size = MAX_SCORE_BYTES // (len(rows) * rows.element_size())
    blocks = torch.from_numpy(queries).cuda().to(rows.dtype).split(block_size)
    block_results = [(block @ rows.T).topk(min(k, len(rows))) for block in blocks]
    scores, indices = (torch.cat(tensors) for tensors in zip(*block_results, strict=True))
    return scores.cpu(), (indices if ids is None else ids[indices]).cpu()


def prepare_searches(workload: Workload) -> tuple[Any, Callable[..., Any], Callable[..., Any]]:
    """Returns the queries, and gnomon's and the baseline's functions of (queries, k).

    The baseline runs in f16, except on clusters, whose scores f16 cannot distinguish.
    """
    row_count, dimension, distribution, selectivity = workload
    vectors = generate_vectors(row_count + max(BATCH_SIZES), dimension, distribution)
    rows, queries = vectors[:row_count], vectors[row_count:].cpu().numpy()
    mask = (torch.rand(row_count) < selectivity).numpy() if selectivity < 1 else None
    search = partial(gnomon.Index(rows, metric="dot").search, filter=mask)
    expected = search_with_torch(rows, queries[:64], max(K_VALUES), mask)[0]
    for batch_size, k in product(BATCH_SIZES, K_VALUES):
        actual = search(queries[:batch_size], k).scores[:64]
        np.testing.assert_allclose(actual, expected[:batch_size, :k], atol=5e-6)
    baseline_rows = rows if distribution in CLUSTER_COUNTS else rows.half()
    return queries, search, partial(search_with_torch, baseline_rows, mask=mask)


def run_benchmark(workload: Workload, peak_bandwidth: float) -> None:
    queries, *searches = prepare_searches(workload)
    record = partial(record_result, "gpu-search", hardware=get_gpu_class())
    speedups: dict[int, list[float]] = {k: [] for k in K_VALUES}
    table = []
    for batch_size in BATCH_SIZES:
        cells = []
        for k in K_VALUES:
            gnomon_time, baseline_time = (
                time_gpu_call(search, queries[:batch_size], k, min_seconds=0.005)
                for search in searches
            )
            speedup = baseline_time / gnomon_time
            speedups[k].append(speedup)
            if workload == MAIN_WORKLOAD:
                record(
                    ["gpu-search", f"{batch_size:,}", f"k = {k:,}"],
                    unit="ms",
                    gnomon=gnomon_time * 1e3,
                    baselines={"PyTorch": baseline_time * 1e3},
                    speedups={"PyTorch": speedup},
                )
            byte_count = workload.row_count * workload.selectivity * workload.dimension
            suffix = f" {byte_count / gnomon_time / peak_bandwidth:.0%}" if batch_size <= 16 else ""
            cells.append(f"{gnomon_time * 1e3:.3f} {speedup:.1f}x{suffix}")
        table.append([f"batch of {batch_size}", *cells])
    if workload != MAIN_WORKLOAD:
        for k, values in speedups.items():
            job = ["gpu-search-ranges", str(workload), f"k = {k:,}"]
            record(job, speedups={"PyTorch": [min(values), max(values)]})
    print_table([str(workload), *(f"k={k}" for k in K_VALUES)], table)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench gpu-search", description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[10**5, 10**6, 10**7])
    parser.add_argument("--widths", nargs="+", type=int, default=[128, 384, 768, 1024, 3072])
    parser.add_argument("--kinds", nargs="+", default=["gaussian", "cone", *CLUSTER_COUNTS])
    parser.add_argument("--selectivities", nargs="+", type=float, default=[1, 0.5, 0.001])
    arguments = parser.parse_args()
    torch.manual_seed(0)
    _, memory_bytes = torch.cuda.mem_get_info()
    peak_bandwidth, _ = measure_gpu_peaks()
    print("Cells: ms, speedup over PyTorch and, for up to 16 queries, % of peak bandwidth.")
    print("Clusters and filters run only on 1,000,000 x 384, and filters only on Gaussian rows.")
    for values in product(
        arguments.rows, arguments.widths, arguments.kinds, arguments.selectivities
    ):
        workload = Workload(*values)
        has_filter = workload.selectivity < 1
        if workload.row_count * workload.dimension * BYTES_PER_VALUE > memory_bytes:
            continue
        if (has_filter or workload.distribution in CLUSTER_COUNTS) and values[:2] != (10**6, 384):
            continue
        if not has_filter or workload.distribution == "gaussian":
            run_benchmark(workload, peak_bandwidth)
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
