"""Recorded results: bench/results/BENCHMARK.jsonl has one `Result` per job and hardware class."""

import json
import re
import shlex
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .common import ROOT, THREAD_COUNT

RESULTS_DIRECTORY = ROOT / "bench/results"
# The key in `Result.speedups` for the fastest baseline that meets the accuracy threshold.
FASTEST = "the fastest baseline"
# One value, or the [minimum, maximum] of several runs or cases.
Figure = float | list[float]


@dataclass(frozen=True)
class Result:
    # [table, row] or [table, row, column] in the manual.
    job: list[str]
    hardware: str
    command: str = ""
    # The unit of `gnomon` and `baselines`.
    unit: str = ""
    gnomon: Figure | None = None
    baselines: dict[str, Figure] = field(default_factory=dict)
    # By baseline. Stored, since a mean over cases or a ratio of rounded figures cannot be derived.
    speedups: dict[str, Figure] = field(default_factory=dict)
    percent_of_peak: Figure | None = None
    # A caveat of this measurement, which a rerun removes.
    note: str = ""


def read_results(path: Path) -> list[Result]:
    return [Result(**json.loads(line)) for line in path.read_text().splitlines()]


def get_cpu_class() -> str:
    cpu_info = Path("/proc/cpuinfo").read_text()
    if "amx_tile" in cpu_info:
        name = "AMX"
    elif "AuthenticAMD" in cpu_info and re.search(r"cpu family\s*: 25\n", cpu_info):
        name = "Zen 4" if "avx512f" in cpu_info else "Zen 3"
    else:
        name = [*re.findall(r"model name\s*: (.*)", cpu_info), "CPU"][0]
    return f"{THREAD_COUNT} {name} cores"


def round_figures(value: Any) -> Any:
    """Rounds every float in a JSON value to three significant digits, or to an integer from 100."""
    if isinstance(value, dict):
        return {key: round_figures(item) for key, item in value.items()}
    if isinstance(value, list):
        return [round_figures(item) for item in value]
    if isinstance(value, float):
        return round(value) if value >= 100 else float(f"{value:.3g}")
    return value


def format_result(result: Result) -> str:
    """Returns one line of JSON, without the empty fields."""
    fields = {key: value for key, value in asdict(result).items() if value not in (None, "", {})}
    return json.dumps(fields, ensure_ascii=False) + "\n"


def record_result(benchmark: str, job: list[str], hardware: str = "", **fields: Any) -> None:
    """Replaces or appends the result of `job` on `hardware`, which defaults to this CPU."""
    command = shlex.join(["./dev", "bench", benchmark, *sys.argv[1:]])
    new_result = Result(job, hardware or get_cpu_class(), command, **round_figures(fields))
    path = RESULTS_DIRECTORY / f"{benchmark}.jsonl"
    old_results = read_results(path) if path.exists() else []
    results = {(*result.job, result.hardware): result for result in (*old_results, new_result)}
    path.write_text("".join(map(format_result, results.values())))
