"""Thread scaling of embedding and batched search: one thread, all threads, and % of peak."""

import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

import gnomon

from .common import (
    FLOAT_DTYPE,
    THREAD_COUNT,
    count_operations,
    load_xquad,
    measure_peak_throughput,
    print_system_info,
    print_table,
    sample_passages,
    time_call,
)
from .embed_models import export_to_onnx
from .random_models import save_random_bert

HEADER = ["1 thread", "all threads", "speedup", "speedup of replicas", "% of peak"]
ROUND_COUNT = 7


def time_after_warmup(function: Callable[[], object]) -> float:
    return median([time_call(function) for _ in range(4)][1:])


def measure_scaling(
    run_serial: Callable[[], object],
    run_parallel: Callable[[], object],
    item_count: float,
    peak_throughput: float,
) -> list[str]:
    """Returns the cells under HEADER, in items per second.

    `run_serial` processes `item_count` items, and `run_parallel` THREAD_COUNT times as many.
    Concurrent replicas of `run_serial` share only the hardware, so they show its scaling limit.
    """
    with ThreadPoolExecutor(THREAD_COUNT) as executor:

        def run_replicas() -> object:
            return list(executor.map(lambda _: run_serial(), range(THREAD_COUNT)))

        functions = (run_serial, run_parallel, run_replicas)
        times = [[time_call(function) for function in functions] for _ in range(ROUND_COUNT + 1)]
    item_counts = item_count * np.array([1, THREAD_COUNT, THREAD_COUNT])
    serial_rate, parallel_rate, replica_rate = item_counts / np.median(times[1:], axis=0)
    return [
        f"{serial_rate:,.0f}",
        f"{parallel_rate:,.0f}",
        f"{parallel_rate / serial_rate:.1f}",
        f"{replica_rate / serial_rate:.1f}",
        f"{parallel_rate / peak_throughput:.0%}",
    ]


def report_embedding(directory: Path) -> None:
    config = save_random_bert("MiniLM-L6", directory).config.to_dict()
    texts = sample_passages(64) * THREAD_COUNT
    lengths = np.diff(gnomon.Tokenizer(directory).encode_batch(texts, max_length=256).offsets)
    load_embedder: Any = partial(gnomon.Embedder, directory, device="cpu")
    default_embedder = load_embedder()
    rows = []
    for precision, dtype in ((default_embedder.precision, FLOAT_DTYPE), ("int8", "int8")):
        run_serial = partial(load_embedder(precision=precision, threads=1).embed, texts[:64])
        run_parallel = partial(load_embedder(precision=precision).embed, texts)
        peak_token_rate = (
            measure_peak_throughput(dtype) / count_operations(config, lengths) * lengths.sum()
        )
        cells = measure_scaling(run_serial, run_parallel, lengths[:64].sum(), peak_token_rate)
        rows.append([precision, *cells])
    print_table(["MiniLM, tokens/s", *HEADER], rows)

    export_to_onnx(str(directory), directory / "model.onnx")
    for engine in ("native", "onnx"):
        embedder = load_embedder(graph="model.onnx", engine=engine)
        token_rate = lengths[:1024].sum() / time_after_warmup(partial(embedder.embed, texts[:1024]))
        print(f"model.onnx with engine={engine} on all threads: {token_rate:,.0f} tokens/s")
    baseline = SentenceTransformer(str(directory), device="cpu")
    baseline.to(torch.bfloat16 if FLOAT_DTYPE == "bf16" else torch.float32)
    token_rate = lengths[:256].sum() / time_after_warmup(partial(baseline.encode, texts[:256]))
    print(f"sentence-transformers on all threads: {token_rate:,.0f} tokens/s")
    latency = median(time_call(default_embedder.embed, text) for text in load_xquad("en")[1][:200])
    print(f"query latency on all threads: {latency * 1e3:.2f} ms")


def report_search() -> None:
    vectors = np.random.default_rng(0).standard_normal((10**6, 384), np.float32)
    serial_index, parallel_index = (
        gnomon.Index(vectors, device="cpu", threads=thread_count) for thread_count in (1, 0)
    )
    peak_query_rate = measure_peak_throughput("int8") / (2 * vectors.size)
    rows = []
    for k in (10, 100):
        run_serial = partial(serial_index.search, vectors[:256], k)
        run_parallel = partial(parallel_index.search, vectors[: 256 * THREAD_COUNT], k)
        rows.append([f"k={k}", *measure_scaling(run_serial, run_parallel, 256, peak_query_rate)])
    print_table(["1M x 384, queries/s", *HEADER], rows)


if __name__ == "__main__":
    print_system_info()
    with tempfile.TemporaryDirectory() as model_directory:
        report_embedding(Path(model_directory))
    report_search()
