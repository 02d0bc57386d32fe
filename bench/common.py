"""Data loading, timing and reporting for all benchmarks."""

import ctypes
import json
import os
import random
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
BUILD_DIRECTORY = ROOT / "build/release"
CACHE_DIRECTORY = ROOT / "build/bench"
CLI_PATH = BUILD_DIRECTORY / "gnomon"
THREAD_COUNT = len(os.sched_getaffinity(0))
# This CPU's fastest floating-point type for GEMM, used for baselines and peak throughput.
FLOAT_DTYPE = "bf16" if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else "f32"
# Cosine similarities to sentence-transformers in f32 at which an engine counts as accurate.
MIN_COSINE = 0.9999
MIN_MEAN_COSINE_INT8 = 0.995
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def get_corpus_path(name: str) -> Path:
    path = Path(os.environ.get("GNOMON_CORPORA", ROOT.parent / "shared")) / name
    if not path.exists():
        sys.exit(f"{path} does not exist; see GNOMON_CORPORA in docs/development.md")
    return path


def load_books() -> list[str]:
    return [path.read_text() for path in sorted(get_corpus_path("data/books").glob("*.md"))]


def load_passages() -> list[str]:
    """Returns the books' paragraphs, excluding headings and short lines of dialogue."""
    paragraphs = [text.strip() for book in load_books() for text in re.split(r"\n\s*\n", book)]
    return [paragraph for paragraph in paragraphs if len(paragraph) >= 100]


def sample_passages(count: int, seed: int = 0) -> list[str]:
    return random.Random(seed).sample(load_passages(), count)


def count_operations(config: Any, lengths: Any) -> float:
    """Returns the multiplications and additions in BERT's GEMMs, for these sequence `lengths`."""
    hidden_size, intermediate_size = config["hidden_size"], config["intermediate_size"]
    linear_count = lengths.sum() * 2 * hidden_size * (4 * hidden_size + 2 * intermediate_size)
    attention_count = 4 * hidden_size * (lengths**2).sum()
    return float(config["num_hidden_layers"] * (linear_count + attention_count))


def load_xquad(language: str) -> tuple[list[str], list[str]]:
    """Returns (paragraphs, questions)."""
    articles = json.loads(get_corpus_path(f"data/xquad/xquad.{language}.json").read_text())["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    questions = [entry["question"] for paragraph in paragraphs for entry in paragraph["qas"]]
    return [paragraph["context"] for paragraph in paragraphs], questions


def write_jsonl(path: Path, texts: Iterable[str]) -> Path:
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


def time_call(function: Callable[..., object], *arguments: object) -> float:
    """Returns the wall time of one call, in seconds."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def measure_process(*command: str | Path) -> tuple[float, float]:
    """Returns the wall time in seconds and the peak RSS in MB of one process."""
    # A child inherits its parent's ru_maxrss, so a small intermediate process spawns the command.
    script = (
        "import os, sys, time; start = time.perf_counter();"
        "_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0);"
        "print([time.perf_counter() - start, usage.ru_maxrss * 1024e-6]); sys.exit(status != 0)"
    )
    elapsed, peak_mb = json.loads(subprocess.check_output([sys.executable, "-c", script, *command]))
    return elapsed, peak_mb


def get_resident_bytes() -> int:
    """Returns this process's RSS, after returning malloc's free pages to the system."""
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def run_native_benchmark(*arguments: str | Path) -> float:
    """Runs a subcommand of bench/main.cpp and returns its measurement."""
    return float(subprocess.check_output([BUILD_DIRECTORY / "gnomon_bench", *arguments]))


def measure_peak_throughput(dtype: str) -> float:
    """Returns oneDNN's GEMM throughput on all cores, in operations per second."""
    return run_native_benchmark("peak-throughput", dtype)


def print_system_info() -> None:
    cpu_names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    info_lines = subprocess.check_output([CLI_PATH, "info"], text=True).splitlines()
    print(*cpu_names[:1], *(" ".join(line.split()) for line in info_lines), sep="; ")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print()
    for label, *values in lines:
        cells = (value.rjust(width) for value, width in zip(values, widths[1:], strict=True))
        print(label.ljust(widths[0]), *cells, sep="  ", flush=True)
