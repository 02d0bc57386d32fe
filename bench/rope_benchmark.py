"""Times gnomon and the baselines on a RopeModel, and checks the outputs of the timed runs."""

import gc
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from statistics import median

import numpy as np
import torch
from numpy.typing import NDArray

from .common import (
    FLOAT_DTYPE,
    MIN_COSINE,
    THREAD_COUNT,
    measure_peak_throughput,
    print_table,
    time_call,
)
from .embed_baselines import BASELINE_PACKAGES, EmbedFunction
from .embed_results import record_embedding
from .rope_engines import (
    OPENVINO_F16_NAME,
    REFERENCE_NAME,
    Engine,
    get_engine_loaders,
    load_sentence_transformers,
)
from .rope_exports import ensure_onnx_export, ensure_openvino_export
from .rope_models import RopeModel
from .rope_workloads import count_tokens, load_workload_texts, select_prefix

# The sigmoid's maximum slope times the reranker tests' tolerance of 0.01 on a logit.
MAX_SCORE_ERROR = 0.0025


@dataclass(frozen=True)
class BenchmarkOptions:
    workloads: Collection[str]
    baseline_packages: Collection[str]
    scale: float
    # None selects the workload's default.
    round_count: int | None

    def get_timed_workloads(self, model: RopeModel) -> list[str]:
        return [name for name in model.workloads if name in self.workloads and name != "startup"]


@dataclass
class Measurement:
    # Seconds per call.
    durations: list[float] = field(default_factory=list)
    # The last round's unit vectors, [text_count, dimension], or scores, [text_count].
    outputs: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))


def prepare_rope_model(model: RopeModel, options: BenchmarkOptions) -> None:
    """Creates the weights and exports that `options` need, before any engine occupies memory."""
    if set(model.workloads) & set(options.workloads):
        model.get_file_path("model.safetensors")
    if options.get_timed_workloads(model):
        if "onnxruntime" in options.baseline_packages:
            ensure_onnx_export(model)
        if "openvino" in options.baseline_packages:
            ensure_openvino_export(model)


def load_engines(loaders: dict[str, Callable[[], Engine]]) -> dict[str, Engine]:
    """Reports and omits a gnomon engine that rejects the model."""
    gc.collect()  # Frees the previous engines' weights.
    engines = {}
    for name, load_engine in loaders.items():
        try:
            engines[name] = load_engine()
        except (RuntimeError, ValueError) as error:
            if not name.startswith("gnomon"):
                raise
            print(f"{name} failed to load: {error}")
    return engines


def select_fastest_variant(engine: Engine, text_count: int, texts: list[str]) -> EmbedFunction:
    """Returns the variant for `text_count` texts per call that is fastest on `texts`."""
    variants = engine(text_count)
    for variant in variants:
        variant(["Warm-up"] * min(text_count, THREAD_COUNT))
    if len(variants) == 1:
        return variants[0]
    time.sleep(0.2)  # The previous engine's threads may still be spin-waiting.
    return min(variants, key=lambda variant: time_call(variant, texts))


def measure_engines(
    engines: dict[str, Engine], calls: list[list[str]], tuning_texts: list[str], round_count: int
) -> dict[str, Measurement]:
    """Runs the engines in turn in each round. `calls` has the texts of each call."""
    variants = {
        name: select_fastest_variant(engine, len(calls[0]), tuning_texts)
        for name, engine in engines.items()
    }
    measurements = {name: Measurement() for name in engines}
    for _ in range(round_count):
        for name, run_inference in variants.items():
            time.sleep(0.2)
            outputs = []
            for texts in calls:
                start = time.perf_counter()
                outputs.append(run_inference(texts))
                measurements[name].durations.append(time.perf_counter() - start)
            measurements[name].outputs = np.concatenate(outputs)
    return measurements


def check_accuracy(actual: NDArray[np.float32], expected: NDArray[np.float32]) -> tuple[bool, str]:
    """Returns whether `actual` meets the default precision's tolerance, and a table cell."""
    if expected.ndim == 1:
        max_error = np.abs(actual - expected).max()
        return bool(max_error <= MAX_SCORE_ERROR), f"{max_error:.6f}"
    # Normalization in bf16 leaves the norm up to 0.4% from 1.
    norms = np.linalg.norm(actual, axis=1) * np.linalg.norm(expected, axis=1)
    cosines = (actual * expected).sum(1) / norms
    return bool(cosines.min() >= MIN_COSINE), f"{cosines.mean():.6f}, {cosines.min():.6f}"


def print_measurements(
    model: RopeModel,
    workload: str,
    texts: list[str],
    measurements: dict[str, Measurement],
    should_record: bool,
) -> None:
    if REFERENCE_NAME in measurements:
        expected = measurements[REFERENCE_NAME].outputs
    else:
        expected = load_sentence_transformers(model, torch.float32)(len(texts))[0](texts)
    lengths = count_tokens(model, texts)
    call_count = len(texts) if workload == "query" else 1
    times = {name: median(measurement.durations) for name, measurement in measurements.items()}
    accuracies = {name: check_accuracy(measurements[name].outputs, expected) for name in times}
    baseline_times = {
        name: times[name] for name in times if not name.startswith("gnomon") and accuracies[name][0]
    }
    if should_record and "gnomon" in times:
        record_embedding(model.name, workload, int(lengths.sum()), times["gnomon"], baseline_times)
    peaks = {dtype: measure_peak_throughput(dtype) for dtype in (FLOAT_DTYPE, "int8")}
    print(f"\n{model.name}, {workload}: {len(texts)} texts, {lengths.sum():,} tokens; ", end="")
    print("peak GOP/s:", ", ".join(f"{dtype} {peak / 1e9:.0f}" for dtype, peak in peaks.items()))
    rows = []
    for name, elapsed in times.items():
        is_accurate, accuracy_cell = accuracies[name]
        peak_throughput = peaks["int8" if "int8" in name else FLOAT_DTYPE]
        rows.append(
            [
                name if is_accurate or "int8" in name else f"{name} (inaccurate)",
                f"{elapsed * 1e3:,.1f}",
                f"{lengths.sum() / call_count / elapsed:,.0f}",
                f"{model.count_operations(lengths) / call_count / elapsed / peak_throughput:.0%}",
                f"{min(baseline_times.values()) / elapsed:.2f}" if baseline_times else "",
                accuracy_cell,
            ]
        )
    accuracy_header = "max score error" if model.is_reranker else "cosine: mean, min"
    header = ["", "ms per call", "tokens/s", "of peak", "over fastest accurate baseline"]
    print_table([*header, accuracy_header], rows)
    if "gnomon" in times and "gnomon int8" in times:
        print(f"gnomon int8 over gnomon: {times['gnomon'] / times['gnomon int8']:.2f}")


def report_rope_model(model: RopeModel, options: BenchmarkOptions) -> None:
    loaders = get_engine_loaders(model, options.baseline_packages)
    workloads = options.get_timed_workloads(model)
    should_record = set(options.baseline_packages) == set(BASELINE_PACKAGES)
    short_workloads = [workload for workload in workloads if workload != "long"]
    engines = load_engines(loaders if short_workloads else {})
    for workload in short_workloads:
        texts = load_workload_texts(model, workload, options.scale)
        calls = [[text] for text in texts] if workload == "query" else [texts]
        tuning_texts = select_prefix(model, texts, options.scale)
        measurements = measure_engines(engines, calls, tuning_texts, options.round_count or 3)
        print_measurements(model, workload, texts, measurements, should_record)
    del engines
    if "long" in workloads:
        texts, measurements = load_workload_texts(model, "long"), {}
        loaders.pop(OPENVINO_F16_NAME, None)  # A long text is compute-bound.
        # One engine is loaded at a time: a tensor of attention scores takes up to 4.3 GB.
        for name, load_engine in loaders.items():
            measurements |= measure_engines(
                load_engines({name: load_engine}), [texts], texts, options.round_count or 1
            )
        print_measurements(model, "long", texts, measurements, should_record)
