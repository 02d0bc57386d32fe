"""GPU embedding, from strings to host vectors. transformers gets ids that are on the device.

Each model has a process. They load and compile concurrently, and are then timed one at a time.
"""

import argparse
import itertools
import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from threading import Barrier, Lock
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoModel

import gnomon

from .common import MIN_COSINE, load_books, load_xquad, print_table
from .gpu_common import (
    get_gpu_class,
    measure_gpu_peaks,
    measure_sustained_throughput,
    time_gpu_call,
)
from .gpu_models import MODEL_NAMES, GpuModel
from .results import record_result

BASELINE_NAMES = ("transformers", "compiled", "sentence-transformers")
LENGTHS = (128, 512, 8192)
HOPPER_MAJOR_VERSION = 9
MIN_FP8_HIDDEN_SIZE = 768
BASELINE_TOKEN_COUNT = 1 << 16
# Each engine runs long enough for the GPU's power limit to take effect.
SUSTAINED_SECONDS = 0.4


def time_sustained_call(function: Callable[..., Any], *arguments: object) -> float:
    return time_gpu_call(function, *arguments, min_seconds=SUSTAINED_SECONDS)


def make_ids(text_count: int, length: int) -> Any:
    return torch.randint(1000, 20000, (text_count, length), device="cuda")


class ModelBenchmark:
    def __init__(self, model: GpuModel, directory: Path, include_compiled: bool) -> None:
        with torch.device("cuda"):
            model.save(directory)
        self.model = model
        self.lengths = sorted({min(length, model.max_length) for length in LENGTHS})
        load_embedder = partial(
            gnomon.Embedder, directory, device="cuda", normalize=True, max_length=model.max_length
        )
        self.embedder = load_embedder()
        self.fp8_embedder = None
        is_hopper = torch.cuda.get_device_capability()[0] == HOPPER_MAJOR_VERSION
        if is_hopper and self.embedder.dimension >= MIN_FP8_HIDDEN_SIZE:
            self.fp8_embedder = load_embedder(precision="fp8")
        self.tokenizer = gnomon.Tokenizer(directory)
        self.words = " ".join(load_books()).split()
        sample = self.words[::20]
        self.words_per_token = len(sample) / self.tokenizer.count_tokens(" ".join(sample))
        self.sentence_transformer = SentenceTransformer(
            str(directory), device="cuda", model_kwargs={"dtype": torch.float32}
        )
        self.sentence_transformer.max_seq_length = model.max_length
        self.min_cosine = min(map(self.measure_min_cosine, self.lengths))
        dtype = getattr(torch, model.baseline_dtype)
        self.sentence_transformer.to(dtype)
        self.eager_model = self.sentence_transformer[0].auto_model
        self.compiled_model: Any = None
        self.compiled_query_model: Any = None
        if include_compiled:
            self.compile_models(directory, dtype)

    def measure_min_cosine(self, length: int) -> float:
        # Enough tokens to select the kernels of large micro-batches.
        texts = self.make_texts(length, 2 + 16_000 // length)
        expected = self.sentence_transformer.encode(
            texts[:8], normalize_embeddings=True, batch_size=1
        )
        return float((self.embedder.embed(texts)[:8] * expected).sum(1).min())

    def compile_models(self, directory: Path, dtype: Any) -> None:
        """Large batches compile each layer, which gives the same kernels in much less time."""
        # Each length and each kind of layer is a variant. Above the limit they would run eagerly.
        torch._dynamo.config.recompile_limit = 64
        self.compiled_query_model = torch.compile(self.eager_model, mode="reduce-overhead")
        for _ in range(4):
            self.compiled_query_model(make_ids(1, 16))
        model = AutoModel.from_pretrained(directory, dtype=dtype).cuda()
        for layer in model.layers if hasattr(model, "layers") else model.encoder.layer:
            layer.compile(dynamic=False)
        for length in self.lengths:
            model(make_ids(BASELINE_TOKEN_COUNT // length, length))
        self.compiled_model = model

    def encode_baseline(self, texts: list[str], batch_size: int = 32) -> None:
        """Excludes cuDNN's attention, which takes about 80 ms to plan each new input shape."""
        with sdpa_kernel(
            [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
        ):
            self.sentence_transformer.encode(texts, batch_size=batch_size)

    def make_texts(self, length: int, count: int) -> list[str]:
        """Returns prose of 0.75 to 1.25 times `length` tokens, or truncated to `max_length`."""
        generator = np.random.default_rng(0)
        is_truncated = length == self.model.max_length
        factors = np.full(count, 1.1) if is_truncated else generator.uniform(0.75, 1.25, count)
        sizes = (factors * length * self.words_per_token).astype(int)
        starts = generator.integers(0, len(self.words) - sizes)
        return [
            " ".join(self.words[start : start + size])
            for start, size in zip(starts, sizes, strict=True)
        ]

    def count_tokens(self, texts: list[str]) -> Any:
        offsets = self.tokenizer.encode_batch(texts, max_length=self.model.max_length).offsets
        return np.diff(offsets).astype(np.int64)

    def record_speedups(self, job: list[str], speedups: list[float], **fields: Any) -> None:
        """Records nothing without the compiled baseline, which is the fastest."""
        if self.compiled_model is not None:
            pairs = zip(BASELINE_NAMES, speedups, strict=True)
            measured = {name: float(value) for name, value in pairs if not np.isnan(value)}
            record_result("gpu-embed", job, get_gpu_class(), speedups=measured, **fields)

    def measure_fp8_speedup(
        self, length: int, texts: list[str], f16_seconds: float, f16_throughput: float
    ) -> None:
        if self.fp8_embedder is None:
            return
        speedup = f16_seconds / time_sustained_call(self.fp8_embedder.embed, texts)
        print(f"{self.model.name}, length {length}: fp8 is {speedup:.2f} times as fast as f16")
        record_result(
            "gpu-embed",
            ["gpu-fp8", f"{self.model.name}, {length:,} tokens"],
            get_gpu_class(),
            unit="M tokens/s",
            gnomon=float(f16_throughput * speedup / 1e6),
            speedups={"f16": speedup},
        )

    def measure_throughput(self, length: int, peak_throughput: float) -> list[str]:
        config = self.eager_model.config
        operations_per_text = self.model.count_operations(config, np.array([length]))
        texts = self.make_texts(length, int(peak_throughput * 0.15 / operations_per_text))
        lengths = self.count_tokens(texts)
        seconds = time_sustained_call(self.embedder.embed, texts)
        throughput = lengths.sum() / seconds
        self.measure_fp8_speedup(length, texts, seconds, throughput)
        ids = make_ids(BASELINE_TOKEN_COUNT // length, length)
        speedups = [
            throughput * time_sustained_call(model, ids) / ids.numel()
            if model is not None
            else np.nan
            for model in (self.eager_model, self.compiled_model)
        ]
        baseline_seconds = min(
            time_gpu_call(partial(self.encode_baseline, batch_size=size), texts[: len(ids)])
            for size in (max(len(ids) // 4, 1), len(ids))
        )
        speedups.append(throughput * baseline_seconds / lengths[: len(ids)].sum())
        utilization = self.model.count_operations(config, lengths) / seconds / peak_throughput
        self.record_speedups(
            ["gpu-embedding", f"{self.model.name}, {length:,} tokens"],
            speedups,
            unit="M tokens/s",
            gnomon=float(throughput / 1e6),
            percent_of_peak=round(100 * utilization),
        )
        return [
            f"length {lengths.mean():.0f}",
            f"{throughput / 1e6:.3f}M/s {utilization:.0%}",
            *(f"{speedup:.2f}" for speedup in speedups),
        ]

    def measure_latency(
        self, label: str, batches: list[list[str]], compiled_model: Any
    ) -> list[str]:
        """`compiled_model` accepts only one sequence of 16 tokens."""
        for texts in batches:
            self.embedder.embed(texts)
            self.encode_baseline(texts)
        batch_iterator = itertools.cycle(batches)
        seconds = time_gpu_call(lambda: self.embedder.embed(next(batch_iterator)))
        ids = make_ids(len(batches[0]), int(self.count_tokens(batches[0]).max()))
        baseline_seconds = [
            time_gpu_call(self.eager_model, ids),
            time_gpu_call(compiled_model, make_ids(1, 16))
            if compiled_model is not None
            else np.nan,
            time_gpu_call(lambda: self.encode_baseline(next(batch_iterator))),
        ]
        speedups = [value / seconds for value in baseline_seconds]
        job = ["gpu-latency", self.model.name, label.capitalize()]
        self.record_speedups(job, speedups, unit="ms", gnomon=seconds * 1e3)
        return [label, f"{seconds * 1e3:.3f} ms", *(f"{speedup:.2f}" for speedup in speedups)]

    def report(self, peak_throughput: float) -> None:
        rows = [self.measure_throughput(length, peak_throughput) for length in self.lengths]
        queries = [[question] for question in load_xquad("en")[1][:16]]
        rows.append(self.measure_latency("one query", queries, self.compiled_query_model))
        for size in (8, 32):
            texts = self.make_texts(LENGTHS[0], 8 * size)
            batches = [texts[start : start + size] for start in range(0, len(texts), size)]
            rows.append(self.measure_latency(f"{size} texts", batches, None))
        print_table([self.model.name, "gnomon", *BASELINE_NAMES], rows)
        print(f"minimum cosine to sentence-transformers in f32: {self.min_cosine:.6f}", flush=True)
        assert self.min_cosine >= MIN_COSINE


def run_model(
    name: str, include_compiled: bool, peak_throughput: float, barrier: Barrier, lock: Lock
) -> None:
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as directory:
        try:
            benchmark = ModelBenchmark(GpuModel(name), Path(directory), include_compiled)
        finally:
            barrier.wait()
        with lock:
            benchmark.report(peak_throughput)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench gpu-embed", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODEL_NAMES, default=MODEL_NAMES)
    parser.add_argument("--no-compile", action="store_true", help="skip the torch.compile baseline")
    arguments = parser.parse_args()
    measure_gpu_peaks()
    peak_throughput = measure_sustained_throughput()
    torch.cuda.empty_cache()
    print(f"sustained: {peak_throughput / 1e12:.0f} TFLOP/s")
    print(
        "Cells: tokens/s and % of the sustained peak, or latency; then speedups over each baseline."
    )
    context = multiprocessing.get_context("spawn")
    model_count = len(arguments.models)
    with context.Manager() as manager, ProcessPoolExecutor(model_count, context) as pool:
        run = partial(
            run_model,
            include_compiled=not arguments.no_compile,
            peak_throughput=peak_throughput,
            barrier=manager.Barrier(model_count),
            lock=manager.Lock(),
        )
        list(pool.map(run, arguments.models))


if __name__ == "__main__":
    main()
