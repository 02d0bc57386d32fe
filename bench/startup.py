"""The time from process start to the first vector, and peak RSS, with a warm page cache."""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from .common import CLI_PATH, load_xquad, measure_process, print_table, write_jsonl
from .rope_engines import RERANK_QUERY
from .rope_models import RopeModel
from .rope_workloads import load_workload_texts

PROCESS_COUNT = 5
# The command line cannot rerank. This script's time and memory include Python and NumPy.
RERANK_SCRIPT = (
    "import gnomon, json, sys; _, model, query, path = sys.argv;"
    "texts = [json.loads(line)['text'] for line in open(path)];"
    "gnomon.Reranker(model, device='cpu').score(query, texts)"
)


def measure_inference_process(model: RopeModel, texts: list[str]) -> tuple[float, float]:
    """Returns the wall time in seconds, including exit, and the peak RSS in MB."""
    with tempfile.TemporaryDirectory() as directory:
        input_path = write_jsonl(Path(directory) / "texts.jsonl", texts)
        if model.is_reranker:
            arguments = [RERANK_SCRIPT, model.source, RERANK_QUERY]
            return measure_process(sys.executable, "-c", *arguments, input_path)
        arguments = ["--model", model.source, "--device", "cpu", "--output", f"{directory}/out.npy"]
        return measure_process(CLI_PATH, "embed", input_path, *arguments)


def measure_model(model: RopeModel, include_long_text: bool) -> list[str]:
    """Returns the table cells of `model`."""
    query = load_xquad("en")[1][:1]
    measure_inference_process(model, query)  # Fills the page cache.
    samples = [measure_inference_process(model, query) for _ in range(PROCESS_COUNT)]
    peaks_mb = [max(peak_mb for _, peak_mb in samples)]
    workloads = ["rerank" if model.is_reranker else "passages", *["long"] * include_long_text]
    for workload in workloads:
        peaks_mb.append(measure_inference_process(model, load_workload_texts(model, workload))[1])
    weights_mb = model.get_weights_size() / 1e6
    start_ms = median(elapsed for elapsed, _ in samples) * 1e3
    return [f"{value:,.0f}" for value in (start_ms, weights_mb, 1.3 * weights_mb + 150, *peaks_mb)]


def report_startup(models: list[RopeModel], include_long_text: bool) -> None:
    header = ["new process", "first vector, ms", "weights, MB", "RSS target", "RSS: query"]
    header += ["passages", *["long text"] * include_long_text]
    rows = []
    for model in models:
        try:
            rows.append([model.name, *measure_model(model, include_long_text)])
        except subprocess.CalledProcessError:
            # The process has printed its error.
            rows.append([model.name, "failed", *[""] * (len(header) - 2)])
    print_table(header, rows)
