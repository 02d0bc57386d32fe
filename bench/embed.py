"""CPU embedding, from strings to vectors, against each baseline in its fastest configuration."""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial
from statistics import median

import numpy as np
import torch

import gnomon

from .common import (
    FLOAT_DTYPE,
    MIN_COSINE,
    MIN_MEAN_COSINE_INT8,
    THREAD_COUNT,
    load_xquad,
    measure_peak_throughput,
    print_system_info,
    print_table,
    sample_passages,
    time_call,
)
from .embed_baselines import (
    BASELINE_PACKAGES,
    EmbedFunction,
    load_baselines,
    load_sentence_transformers,
)
from .embed_models import MODELS, Model
from .embed_results import record_embedding
from .rope_benchmark import BenchmarkOptions, prepare_rope_model, report_rope_model
from .rope_models import ROPE_MODELS
from .startup import report_startup

ROUND_COUNT = 3
OPERATIONS_PER_THREAD = 1.5e11
WORKLOADS = ["sentences", "passages", "query", "long", "rerank", "startup"]
# The workloads of MODELS, by option value, and their labels in tables.
BERT_WORKLOAD_LABELS = {"sentences": "sentences", "passages": "long passages", "query": "one query"}


def load_gnomon_embedders(model: Model) -> dict[str, gnomon.Embedder]:
    graph_path = model.directory / "model.onnx"
    load = partial(gnomon.Embedder, device="cpu", normalize=True, max_length=model.max_length)
    return {
        "gnomon": load(model.name),
        "gnomon, model.onnx": load(graph_path, engine="native"),
        "gnomon, engine=onnx": load(graph_path, engine="onnx"),
        "gnomon f32": load(model.name, precision="f32"),
        "gnomon int8": load(model.name, precision="int8"),
    }


def measure_latency(embed: EmbedFunction, texts: list[str]) -> float:
    """Returns the median seconds per call with a batch size of 1."""
    return median(time_call(embed, [text]) for text in texts)


def run_benchmark(
    engines: dict[str, list[EmbedFunction]],
    texts: list[str],
    measure: Callable[[EmbedFunction, list[str]], float],
) -> dict[str, float]:
    """Returns each engine's median seconds in the variant that is fastest on a prefix of texts."""
    tuning_texts = texts[: max(len(texts) // 3, 2 * THREAD_COUNT)]
    fastest_variants = {
        name: min(variants, key=lambda embed: measure(embed, tuning_texts))
        if variants[1:]
        else variants[0]
        for name, variants in engines.items()
    }
    times = defaultdict(list)
    for _ in range(ROUND_COUNT):
        for name, embed in fastest_variants.items():
            time.sleep(0.2)  # The previous engine's threads may still be spin-waiting.
            times[name].append(measure(embed, texts))
    return {name: median(samples) for name, samples in times.items()}


def report_model(model_key: str, workloads: Collection[str], packages: Collection[str]) -> None:
    model = MODELS[model_key]
    labels = [label for workload, label in BERT_WORKLOAD_LABELS.items() if workload in workloads]
    if not labels:
        return
    embedders = load_gnomon_embedders(model)
    engines: dict[str, list[EmbedFunction]] = {
        name: [embedder.embed] for name, embedder in embedders.items()
    }
    engines |= load_baselines(model, packages, include_bf16=FLOAT_DTYPE == "bf16")
    accuracy_texts = sample_passages(8) + load_xquad("en")[1][-8:]
    reference = engines.get("sentence-transformers") or load_sentence_transformers(
        model, torch.float32
    )
    expected = reference[0](accuracy_texts)
    # Every variant runs, as a warm-up; the first one's similarities are reported.
    cosines = {
        name: [(embed(accuracy_texts) * expected).sum(1) for embed in variants][0]
        for name, variants in engines.items()
    }
    float_peak, int8_peak = measure_peak_throughput(FLOAT_DTYPE), measure_peak_throughput("int8")
    print(f"\n{model.name}; peak throughput, GOP/s: {FLOAT_DTYPE} {float_peak / 1e9:.0f}, ", end="")
    print(f"int8 {int8_peak / 1e9:.0f}")

    tokenizer = gnomon.Tokenizer(model.name)
    questions = load_xquad("en")[1]
    workload_times: dict[str, dict[str, float]] = {}
    token_counts: dict[str, int] = {}
    cells: dict[str, list[str]] = defaultdict(list)
    long_passages = [passage for passage in sample_passages(8000) if len(passage) > 900]
    for workload, texts in (("sentences", questions * 20), ("long passages", long_passages)):
        if workload not in labels:
            continue
        lengths = np.diff(tokenizer.encode_batch(texts, max_length=model.max_length).offsets)
        text_count = 2 * THREAD_COUNT
        while model.count_operations(lengths[:text_count]) < OPERATIONS_PER_THREAD * THREAD_COUNT:
            text_count += 2 * THREAD_COUNT
        workload_times[workload] = run_benchmark(engines, texts[:text_count], time_call)
        token_counts[workload] = int(lengths[:text_count].sum())
        for name, elapsed in workload_times[workload].items():
            peak_throughput = int8_peak if "int8" in name else float_peak
            utilization = model.count_operations(lengths[:text_count]) / elapsed / peak_throughput
            cells[name].append(f"{token_counts[workload] / elapsed:,.0f} ({utilization:.0%})")
    if "one query" in labels:
        workload_times["one query"] = run_benchmark(engines, questions[:15], measure_latency)
        for name, elapsed in workload_times["one query"].items():
            cells[name].append(f"{elapsed * 1e3:.2f}")
    column_names = ["query, ms" if label == "one query" else label for label in labels]
    print_table(
        ["tokens/s (% of peak)", *column_names, "mean cosine", "min cosine"],
        (
            [name, *cells[name]] + [f"{cosines[name].mean():.6f}", f"{cosines[name].min():.6f}"]
            for name in engines
        ),
    )

    baselines = [name for name in engines if name not in embedders]
    accurate_baselines = [name for name in baselines if cosines[name].min() >= MIN_COSINE]
    int8_baselines = [name for name in baselines if "int8" in name]
    for workload, label in BERT_WORKLOAD_LABELS.items():
        if label not in labels or set(packages) != set(BASELINE_PACKAGES):
            continue
        times = workload_times[label]
        for row, engine, baseline_names in (
            (model_key, "gnomon", accurate_baselines),
            (f"{model_key}, int8", "gnomon int8", int8_baselines),
        ):
            baseline_times = {name: times[name] for name in baseline_names}
            record_embedding(
                row, workload, token_counts.get(label, 0), times[engine], baseline_times
            )
    accurate_int8_baselines = [
        name for name in int8_baselines if cosines[name].mean() >= MIN_MEAN_COSINE_INT8
    ]
    print_table(
        ["speedup", *workload_times],
        (
            [f"{name} over {label}"]
            + [
                f"{min(times[baseline] for baseline in baseline_names) / times[name]:.2f}"
                for times in workload_times.values()
            ]
            for name, label, baseline_names in (
                ("gnomon", "the fastest accurate baseline", accurate_baselines),
                ("gnomon, model.onnx", "ONNX Runtime", ["ONNX Runtime"]),
                ("gnomon, engine=onnx", "fastembed", ["fastembed"]),
                ("gnomon int8", "the fastest int8 baseline", int8_baselines),
                (
                    "gnomon int8",
                    f"the fastest with mean cosine >= {MIN_MEAN_COSINE_INT8}",
                    accurate_int8_baselines,
                ),
            )
            if baseline_names and set(baseline_names) <= set(engines)
        ),
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench embed", description=__doc__)
    model_names = [*MODELS, *ROPE_MODELS]
    parser.add_argument("--models", nargs="+", choices=model_names, default=model_names)
    parser.add_argument(
        "--workloads",
        nargs="+",
        choices=WORKLOADS,
        default=WORKLOADS,
        help="each model runs those that apply to it",
    )
    parser.add_argument(
        "--baselines",
        nargs="*",
        choices=BASELINE_PACKAGES,
        default=BASELINE_PACKAGES,
        help="without values, only gnomon is timed; the reference is computed in any case",
    )
    group = parser.add_argument_group(f"options for {', '.join(ROPE_MODELS)}")
    group.add_argument(
        "--scale", type=float, default=1, help="multiplies the number of sentences and passages"
    )
    group.add_argument("--rounds", type=int, help="timed runs per engine (default: 3; 1 for long)")
    group.add_argument(
        "--layers", type=int, help="gives random embedders this many layers and mean pooling"
    )
    group.add_argument(
        "--prepare", action="store_true", help="only create the cached weights and exports"
    )
    arguments = parser.parse_args()
    for name in ("scale", "rounds", "layers"):
        if (value := getattr(arguments, name)) is not None and value <= 0:
            parser.error(f"--{name} is {value}; expected a positive value")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    rope_models = [
        ROPE_MODELS[name].with_layer_count(arguments.layers)
        for name in arguments.models
        if name in ROPE_MODELS
    ]
    options = BenchmarkOptions(
        arguments.workloads, arguments.baselines, arguments.scale, arguments.rounds
    )
    for model in rope_models:
        prepare_rope_model(model, options)
    if arguments.prepare:
        return
    print_system_info()
    for name in arguments.models:
        if name in MODELS:
            report_model(name, arguments.workloads, arguments.baselines)
    for model in rope_models:
        report_rope_model(model, options)
    if rope_models and "startup" in arguments.workloads:
        report_startup(rope_models, include_long_text="long" in arguments.workloads)


if __name__ == "__main__":
    main()
