"""Whole-process latencies in a repository of 10,000 source files and 50 MB, with the default model.

Embedding that repository takes most of an hour on two cores. Unless --real-vectors is given, the
passages that are still pending after the first measurement get random unit vectors of the model's
dimension. Every timed search loads the default model and embeds its query with it.
"""

import argparse
import itertools
import json
import random
import resource
import shutil
import sqlite3
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import gnomon

from .common import CLI_PATH, print_system_info, print_table

FILE_COUNT = 10_000
TOTAL_SIZE = 50_000_000
# It is the last file in traversal order.
LAST_FILE = "zzz/last.py"
QUERIES = [
    "retry a failed request with exponential backoff",
    "where is the configuration file parsed",
    "convert a timestamp to the local time zone",
    "raise an error if the shapes do not match",
    "thread pool shutdown",
    "validate a TLS certificate chain",
    "get_default_dtype",
    "how are command line arguments escaped",
    "least recently used cache eviction",
]
# A file that changed more recently than this is read again by each freshness check.
RECENT_FILE_SECONDS = 2.1
TIMEOUT_SECONDS = 120

# (wall time, CPU time or None), in seconds.
Timing = tuple[float, float | None]


def select_source_files(packages: Path) -> list[Path]:
    """Returns a seeded sample of Python files, under a size limit that gives TOTAL_SIZE."""
    sizes = {path: path.stat().st_size for path in sorted(packages.rglob("*.py"))}
    paths = [
        path
        for path, size in sizes.items()
        if size > 0 and not any(part.startswith(".") for part in path.relative_to(packages).parts)
    ]
    random.Random(0).shuffle(paths)
    for max_size in range(5_000, 200_000, 250):
        sample = [path for path in paths if sizes[path] <= max_size][: FILE_COUNT - 1]
        if len(sample) == FILE_COUNT - 1 and sum(map(sizes.__getitem__, sample)) >= TOTAL_SIZE:
            return sample
    raise SystemExit(f"{packages} has too few Python files for {FILE_COUNT:,} of {TOTAL_SIZE:,} B")


def write_marker(repository: Path, word: str) -> None:
    (repository / LAST_FILE).write_text(f'def get_marker():\n    return "{word}"\n')


def create_repository(repository: Path) -> None:
    packages = Path(sysconfig.get_path("purelib"))
    for source in select_source_files(packages):
        target = repository / source.relative_to(packages)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    (repository / LAST_FILE).parent.mkdir()
    write_marker(repository, "qzxfirst")
    (repository / ".gitignore").write_text("__pycache__/\n*.pyc\n")
    for arguments in (["init", "--quiet"], ["add", "--intent-to-add", "."]):
        subprocess.run(["git", *arguments], cwd=repository, check=True)
    time.sleep(RECENT_FILE_SECONDS)


@contextmanager
def start_command(repository: Path, *arguments: str) -> Iterator[subprocess.Popen[str]]:
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([CLI_PATH, *arguments], cwd=repository, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def run_search(repository: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [str(CLI_PATH), "search", *arguments]
    return subprocess.run(command, cwd=repository, capture_output=True, text=True)


def wait_until(condition: Callable[[], object], interval_seconds: float) -> None:
    deadline = time.perf_counter() + TIMEOUT_SECONDS
    while not condition():
        if time.perf_counter() > deadline:
            raise TimeoutError(f"the condition is still false after {TIMEOUT_SECONDS} s")
        time.sleep(interval_seconds)


def measure_first_index(repository: Path, embeds_all: bool) -> Timing:
    """The searches that poll for the last file compete with the run for the cores."""
    start = time.perf_counter()
    with start_command(repository, "index", ".") as process:
        wait_until(
            lambda: LAST_FILE in run_search(repository, "qzxfirst", "--mode", "keyword").stdout, 0.4
        )
        elapsed = time.perf_counter() - start
        if embeds_all:
            process.wait()
    return elapsed, None


def fill_pending_vectors(path: Path) -> None:
    """Invalidates the vector files, which the next vector search then rebuilds."""
    generator = np.random.default_rng(0)
    with closing(sqlite3.connect(path)) as database, database:
        [(probe,)] = database.execute("SELECT value FROM settings WHERE key = 'probe'")
        rows = database.execute("SELECT key, text_hash FROM pending_passages").fetchall()
        vectors = generator.standard_normal((len(rows), len(probe) // 4), np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        database.executemany(
            "INSERT INTO vectors VALUES (?, ?, ?)",
            ((*row, vector.tobytes()) for row, vector in zip(rows, vectors, strict=True)),
        )
        database.execute("DELETE FROM pending_passages")
        database.execute("DELETE FROM unsaved_vectors")
        database.execute("UPDATE segments SET vector_checksum = ''")


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_search(repository: Path, query: str, mode: str, expected: str) -> tuple[float, float]:
    start, cpu_start = time.perf_counter(), get_child_cpu_seconds()
    result = run_search(repository, query, "--mode", mode)
    timing = time.perf_counter() - start, get_child_cpu_seconds() - cpu_start
    if result.returncode != 0 or expected not in result.stdout:
        raise RuntimeError(f"the search for {query!r} did not find {expected}: {result.stderr}")
    return timing


def get_median_timing(timings: list[tuple[float, float]]) -> Timing:
    return median(wall for wall, _ in timings), median(cpu for _, cpu in timings)


def measure_searches(repository: Path, mode: str) -> Timing:
    return get_median_timing([time_search(repository, query, mode, ".py") for query in QUERIES])


def measure_searches_after_edits(repository: Path, mode: str) -> Timing:
    timings = []
    for letter in "abcde":
        write_marker(repository, word := f"qzx{mode}{letter}")
        timings.append(time_search(repository, word, mode, LAST_FILE))
    return get_median_timing(timings)


def measure_mcp_searches(repository: Path) -> Timing:
    request_ids = itertools.count()
    with start_command(repository, "mcp") as process:

        def send_message(**message: object) -> None:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)

        def time_request(method: str, **params: object) -> float:
            assert process.stdout is not None
            start = time.perf_counter()
            send_message(id=next(request_ids), method=method, params=params)
            response = json.loads(process.stdout.readline())
            if "error" in response or response["result"].get("isError"):
                raise RuntimeError(f"{method} failed: {response}")
            return time.perf_counter() - start

        client = {"name": "daily-use", "version": "1"}
        time_request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        send_message(method="notifications/initialized")
        # The first search loads the model.
        times = [
            time_request("tools/call", name="search", arguments={"query": query})
            for query in ["warm up", *QUERIES]
        ]
    return median(times[1:]), None


def measure_watched_edits(repository: Path, path: Path) -> Timing:
    """Polls through the library, since `gnomon search` would index the edit itself."""
    collection = gnomon.Collection(path)

    def time_edit(word: str) -> float:
        start = time.perf_counter()
        write_marker(repository, word)
        wait_until(lambda: collection.search(word, mode="keyword"), 0.01)
        elapsed = time.perf_counter() - start
        time.sleep(0.5)
        return elapsed

    with start_command(repository, "index", "--watch"):
        # The first edit also waits for the process to start.
        times = [time_edit(f"qzxwatch{letter}") for letter in "abcdef"]
    return median(times[1:]), None


def format_row(name: str, timing: Timing, target_seconds: float) -> list[str]:
    cells = ("" if seconds is None else f"{seconds * 1e3:,.0f}" for seconds in timing)
    return [name, *cells, f"{target_seconds * 1e3:,.0f}"]


def run_benchmark(repository: Path, embeds_all: bool) -> None:
    create_repository(repository)
    timing = measure_first_index(repository, embeds_all)
    rows = [format_row("first index, until the last file is found", timing, 10)]
    [path] = repository.glob(".gnomon/*.db")
    if not embeds_all:
        fill_pending_vectors(path)
    time_search(repository, "warm up", "hybrid", ".py")
    with closing(sqlite3.connect(path)) as database:
        [counts] = database.execute(
            "SELECT (SELECT count(*) FROM documents), (SELECT count(*) FROM passages)"
        )
    print("{:,} documents, {:,} passages".format(*counts))
    rows.append(format_row("search", measure_searches(repository, "hybrid"), 0.4))
    rows.append(format_row("search by keyword", measure_searches(repository, "keyword"), 0.1))
    rows.append(format_row("search over MCP", measure_mcp_searches(repository), 0.03))
    for name, mode in (("search", "hybrid"), ("search by keyword", "keyword")):
        timing = measure_searches_after_edits(repository, mode)
        rows.append(format_row(f"{name} after an edit", timing, 1))
    timing = measure_watched_edits(repository, path)
    rows.append(format_row("edit under --watch, until it is found", timing, 1))
    print_table(["median, ms", "wall time", "CPU time", "target"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench daily-use", description=__doc__)
    parser.add_argument("--real-vectors", action="store_true", help="embed every passage")
    arguments = parser.parse_args()
    print_system_info()
    with tempfile.TemporaryDirectory() as directory:
        run_benchmark(Path(directory), arguments.real_vectors)


if __name__ == "__main__":
    main()
