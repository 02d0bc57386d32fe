"""The server on loopback: throughput, fairness, slow connections, memory and shutdown."""

import argparse
import json
import re
import resource
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import gnomon

from .common import (
    CLI_PATH,
    MIN_COSINE,
    load_xquad,
    print_system_info,
    sample_passages,
    time_call,
)
from .serve_load import (
    CLIENT_COUNT,
    HEALTH_REQUEST,
    connect,
    format_embedding_request,
    format_post,
    measure_load,
    post_json,
    run_clients,
    send_request,
)

SLOW_CONNECTION_COUNT = 5000
MAX_BODY_BYTES = 8 << 20
SHUTDOWN_TIMEOUT = 3


@contextmanager
def run_server(*arguments: str) -> Iterator[tuple[subprocess.Popen[str], int]]:
    command = [str(CLI_PATH), "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            yield process, int(process.stderr.readline().rsplit(":")[-1])
        finally:
            process.kill()


def read_memory_mb(process_id: int, field: str) -> float:
    status = Path(f"/proc/{process_id}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024e-6


def format_latencies(latencies: list[float]) -> str:
    median_ms, p99_ms = np.percentile(latencies, [50, 99]) * 1e3
    return f"median {median_ms:.1f} ms, p99 {p99_ms:.1f} ms ({p99_ms / median_ms:.1f}x)"


def measure_throughput(port: int, embedder: gnomon.Embedder, questions: list[str]) -> None:
    overheads, rates, ratios, all_latencies = [], [], [], []
    measure_load(port, questions, CLIENT_COUNT, 0.5)
    for _ in range(5):
        _, latencies = measure_load(port, questions, 1, 0.5)
        call_times = [time_call(embedder.embed, text) for text in questions[: len(latencies)]]
        overheads.append(median(latencies) - median(call_times))
        rate, latencies = measure_load(port, questions, CLIENT_COUNT, 2)
        rates.append(rate)
        all_latencies += latencies
        ratios.append(rate * time_call(embedder.embed, questions) / len(questions))
    print(f"1 client: {median(overheads) * 1e3:.2f} ms of overhead over a library call")
    print(
        f"{CLIENT_COUNT} clients: {median(rates):.0f} requests/s, {median(ratios):.0%} of the "
        f"library's rate; {format_latencies(all_latencies)}"
    )


def measure_fairness(port: int, embedder: gnomon.Embedder, questions: list[str]) -> None:
    passages = sample_passages(2048)
    short_requests = [format_embedding_request(text) for text in questions]

    def run_with_short_requests(texts: list[str]) -> tuple[float, list[float]]:
        """Returns the duration of the request for `texts`, and the short requests' latencies."""
        with ThreadPoolExecutor(1) as executor:
            bulk = executor.submit(time_call, send_request, port, format_embedding_request(texts))
            latencies = run_clients(port, short_requests, 1, bulk.done)
        return bulk.result(), latencies

    _, latencies = run_with_short_requests(passages)
    print(f"one text during {len(passages)} texts: {format_latencies(latencies)}")
    # The host's speed drifts during a whole request, so the rates are compared in short rounds.
    idle_ratios, library_ratios = [], []
    for offset in range(9):
        texts = passages[offset::16]
        library_seconds = time_call(embedder.embed, texts)
        loaded_seconds, _ = run_with_short_requests(texts)
        idle_seconds = time_call(send_request, port, format_embedding_request(texts))
        idle_ratios.append(idle_seconds / loaded_seconds)
        library_ratios.append(library_seconds / loaded_seconds)
    print(
        f"a bulk request keeps {median(idle_ratios):.0%} of its rate on an idle server, "
        f"and {median(library_ratios):.0%} of the library's"
    )


def build_large_requests() -> list[bytes]:
    """Returns the requests that need the most memory for parsing, tokenizing and responding."""
    size = MAX_BODY_BYTES - 100
    inputs: list[object] = ["word " * (size // 5), "a" * size, "," * size, "é" * (size // 2)]
    inputs += [["a"] * 2048, [0] * (size // 2)]
    encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
    return [format_post("/embed", encoder.encode({"inputs": value}).encode()) for value in inputs]


def measure_overload() -> None:
    """Adds slow connections, then large requests, then SIGTERM, each on top of the previous."""
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    with ExitStack() as stack:
        process, port = stack.enter_context(run_server(f"--shutdown-timeout={SHUTDOWN_TIMEOUT}"))
        send_request(port, format_embedding_request("a"))
        model_mb = read_memory_mb(process.pid, "VmRSS")

        def send_without_reading(request: bytes) -> None:
            stack.enter_context(connect(port)).sendall(request)

        upload_prefix = format_post("/embed", b" " * MAX_BODY_BYTES)[:1500]
        for _ in range(SLOW_CONNECTION_COUNT):
            send_without_reading(upload_prefix)
        latencies = []
        for _ in range(200):
            latencies.append(time_call(send_request, port, HEALTH_REQUEST))
            time.sleep(0.005)
        print(
            f"/health with {SLOW_CONNECTION_COUNT} slow connections: median "
            f"{median(latencies) * 1e3:.1f} ms, maximum {max(latencies) * 1e3:.1f} ms"
        )

        for _ in range(8):
            send_without_reading(
                format_post("/embed", json.dumps({"inputs": ["a"] * 2048}).encode())
            )
        requests = build_large_requests() * 8
        with ThreadPoolExecutor(len(requests)) as executor:
            statuses = set(executor.map(partial(send_request, port), requests))
        assert statuses <= {200, 400, 422}, statuses
        print(
            f"with 8 stalled readers and {len(requests)} large requests too: peak RSS "
            f"{read_memory_mb(process.pid, 'VmHWM') - model_mb:.0f} MB above the model's "
            f"{model_mb:.0f} MB"
        )

        for _ in range(4):
            send_without_reading(format_embedding_request(["word " * 300] * 2048))
        time.sleep(0.5)
        process.terminate()
        print(
            f"SIGTERM during bulk requests, with --shutdown-timeout {SHUTDOWN_TIMEOUT}: exit after "
            f"{time_call(process.wait):.1f} s, status {process.returncode}"
        )


def measure_baselines(gnomon_port: int, questions: list[str]) -> None:
    from .serve_baselines import run_infinity, run_llama_server

    expected = gnomon.Embedder(precision="f32").embed(questions[:64])
    baselines: dict[str, Callable[[], AbstractContextManager[int]]] = {
        "llama.cpp f32": partial(run_llama_server, "float32"),
        "llama.cpp f16": partial(run_llama_server, "float16"),
        "infinity-emb": run_infinity,
    }
    for name, run_baseline in baselines.items():
        with run_baseline() as port:
            rows = post_json(port, "/v1/embeddings", {"input": questions[:64]})["data"]
            cosine = (np.array([row["embedding"] for row in rows]) * expected).sum(axis=1).min()
            measure_load(port, questions, CLIENT_COUNT, 0.5)
            baseline_rate, latencies = measure_load(port, questions, CLIENT_COUNT, 4)
        rate, _ = measure_load(gnomon_port, questions, CLIENT_COUNT, 2)
        print(
            f"{name}: {baseline_rate:.0f} requests/s, {format_latencies(latencies)}; minimum "
            f"cosine {cosine:.5f}{'' if cosine >= MIN_COSINE else ' (inaccurate)'}; "
            f"gnomon is {rate / baseline_rate:.1f}x as fast"
        )


def main() -> None:
    parts = ["throughput", "fairness", "overload", "baselines"]
    parser = argparse.ArgumentParser(prog="./dev bench serve", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--minutes", type=int, default=0, help="duration of a final sustained load")
    arguments = parser.parse_args()
    print_system_info()
    questions, embedder = load_xquad("en")[1], gnomon.Embedder()
    with run_server() as (process, port):
        if "throughput" in arguments.parts:
            measure_throughput(port, embedder, questions)
        if "fairness" in arguments.parts:
            measure_fairness(port, embedder, questions)
        if "overload" in arguments.parts:
            measure_overload()
        if "baselines" in arguments.parts:
            measure_baselines(port, questions)
        for minute in range(1, arguments.minutes + 1):
            rate, _ = measure_load(port, questions, CLIENT_COUNT, 60)
            rss_mb = read_memory_mb(process.pid, "VmRSS")
            print(f"minute {minute}: {rate:.0f} requests/s, RSS {rss_mb:.1f} MB", flush=True)


if __name__ == "__main__":
    main()
