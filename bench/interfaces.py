"""MiniLM through Python, C++ and the CLI: throughput, query latency, start-up time and memory."""

import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np

import gnomon

from .common import (
    CLI_PATH,
    MINILM,
    load_xquad,
    measure_process,
    print_system_info,
    print_table,
    run_native_benchmark,
    sample_passages,
    time_call,
    write_jsonl,
)


def measure_embed_command(input_path: Path) -> tuple[float, float]:
    """Returns the wall time in seconds and the peak RSS in MB of one `gnomon embed` process."""
    output_path = input_path.with_suffix(".npy")
    return measure_process(CLI_PATH, "embed", input_path, "-o", output_path)


def report_python_overhead() -> None:
    embedder, tokenizer = gnomon.Embedder(MINILM, device="cpu"), gnomon.Tokenizer(MINILM)
    vector = np.ones(8, "float32")
    index = gnomon.Index(vector, device="cpu")
    calls: dict[str, Callable[[], object]] = {
        "encode": lambda: tokenizer.encode("A cat sits."),
        "search": lambda: index.search(vector),
        "embed": lambda: embedder.embed([]),
    }
    rows = []
    for name, call in calls.items():
        python_time = median(timeit.repeat(call, number=1000, repeat=21)) / 1000
        cpp_time = run_native_benchmark("call", name, MINILM)
        times = (cpp_time, python_time, python_time - cpp_time)
        rows.append([name, *(f"{elapsed * 1e6:.2f}" for elapsed in times)])
    print_table(["minimal call, µs", "C++", "Python", "overhead"], rows)
    script = "import time; t = time.perf_counter(); import gnomon; print(time.perf_counter() - t)"
    import_times = (
        float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(9)
    )
    print(f"import gnomon: {median(import_times) * 1e3:.0f} ms")


def main(work_directory: Path) -> None:
    print_system_info()
    report_python_overhead()
    texts, queries = sample_passages(256), load_xquad("en")[1][:100]
    embedder = gnomon.Embedder(MINILM)
    token_count = len(gnomon.Tokenizer(MINILM).encode_batch(texts, max_length=256).ids)
    texts_path = write_jsonl(work_directory / "texts.jsonl", texts)
    queries_path = write_jsonl(work_directory / "queries.jsonl", queries)
    single_query_path = write_jsonl(work_directory / "one.jsonl", queries[:1])
    times = {
        "Python": (
            median(time_call(embedder.embed, texts) for _ in range(3)),
            median(time_call(embedder.embed, query) for query in queries),
        ),
        "C++": (
            run_native_benchmark("embed", MINILM, texts_path),
            run_native_benchmark("query", MINILM, queries_path),
        ),
        "gnomon embed, end to end": (
            median(measure_embed_command(texts_path)[0] for _ in range(3)),
            median(measure_embed_command(single_query_path)[0] for _ in range(15)),
        ),
    }
    print_table(
        ["interface", "tokens/s", "query, ms"],
        (
            [name, f"{token_count / batch_time:,.0f}", f"{query_time * 1e3:.2f}"]
            for name, (batch_time, query_time) in times.items()
        ),
    )
    # Long lines are truncated to max_length, so the file is large but fast to embed.
    large_path = write_jsonl(work_directory / "large.jsonl", [" ".join(texts) * 4] * 600)
    _, peak_mb = measure_embed_command(large_path)
    print(f"peak memory on {large_path.stat().st_size / 1e6:.0f} MB of text: {peak_mb:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
