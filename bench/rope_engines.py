"""gnomon and the baselines for a RopeModel, from strings to unit vectors or reranker scores.

CTranslate2 has no ModernBERT, and converts Qwen3 and Gemma3 only as generators. fastembed runs
ONNX Runtime.
"""

import math
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, Literal

import numpy as np
import torch

import gnomon

from .common import FLOAT_DTYPE, THREAD_COUNT
from .embed_baselines import (
    EmbedFunction,
    ForwardFunction,
    load_onnx_graph,
    load_openvino_graph,
    pad_batch,
)
from .llama_cpp import ARCHITECTURES, LlamaServer
from .rope_exports import ensure_onnx_export, ensure_openvino_export, load_reference_model
from .rope_models import RopeModel

REFERENCE_NAME = "sentence-transformers"
# Computes in f32, and reads half the bytes per call. This is OpenVINO's default file format.
OPENVINO_F16_NAME = "OpenVINO, f16 weights"
RERANK_QUERY = "Why did the doctor return to London before the end of the winter?"

# Returns the variants (batch sizes and worker counts) that are distinct for a text count.
Engine = Callable[[int], list[EmbedFunction]]


def create_inputs(model: RopeModel, texts: list[str]) -> list[Any]:
    return [(RERANK_QUERY, text) for text in texts] if model.is_reranker else texts


def tokenize_texts(model: RopeModel, texts: list[str]) -> list[list[int]]:
    inputs = create_inputs(model, texts)
    if len(inputs) == 1 and not model.is_reranker:
        return [model.tokenizer.encode(inputs[0]).ids]
    return [encoding.ids for encoding in model.tokenizer.encode_batch_fast(inputs)]


def load_gnomon(model: RopeModel, precision: Literal["auto", "int8"]) -> Engine:
    options: Any = {"device": "cpu", "precision": precision, "max_length": model.max_length}
    if model.is_reranker:
        reranker = gnomon.Reranker(model.source, **options)
        return lambda _: [partial(reranker.score, RERANK_QUERY)]
    embedder = gnomon.Embedder(model.source, normalize=True, **options)
    return lambda _: [embedder.embed]


def load_sentence_transformers(model: RopeModel, dtype: Any) -> Engine:
    reference = load_reference_model(model, dtype)

    def run_inference(texts: list[str], batch_size: int) -> Any:
        if model.is_reranker:
            return reference.predict(create_inputs(model, texts), batch_size=batch_size)
        return reference.encode(texts, batch_size=batch_size, normalize_embeddings=True)

    return lambda text_count: [
        partial(run_inference, batch_size=batch_size)
        for batch_size in sorted({min(size, text_count) for size in (2, 16)})
    ]


def create_pipeline(
    model: RopeModel, forward: ForwardFunction, batch_size: int, worker_count: int
) -> EmbedFunction:
    """Wraps `forward` with tokenization, sorting by length and padding."""
    executor = ThreadPoolExecutor(worker_count)
    map_batches: Any = executor.map if worker_count > 1 else map

    def run_inference(texts: list[str]) -> Any:
        sequences = tokenize_texts(model, texts)
        order = np.argsort([-len(sequence) for sequence in sequences])
        batches = [
            pad_batch([sequences[i] for i in order[offset : offset + batch_size]])
            for offset in range(0, len(order), batch_size)
        ]
        return np.concatenate(list(map_batches(forward, batches)))[np.argsort(order)]

    return run_inference


def create_graph_engine(model: RopeModel, load_graph: Callable[[int], ForwardFunction]) -> Engine:
    """`load_graph` takes a worker count. Each result has its own copy of the weights."""
    get_forward = cache(load_graph)

    def create_variants(text_count: int) -> list[EmbedFunction]:
        # All threads on one batch, or one batch per thread.
        worker_counts = {1, THREAD_COUNT} if text_count >= THREAD_COUNT else {1}
        return [
            create_pipeline(model, get_forward(worker_count), batch_size, worker_count)
            for worker_count in sorted(worker_counts)
            for batch_size in sorted({1, min(16, math.ceil(text_count / worker_count))})
        ]

    return create_variants


def load_onnx_runtime(model: RopeModel) -> Engine:
    return create_graph_engine(model, partial(load_onnx_graph, ensure_onnx_export(model)))


def load_openvino(model: RopeModel, dtype: str, weight_dtype: str = "f32") -> Engine:
    graph_path = ensure_openvino_export(model, weight_dtype)
    load_graph = partial(load_openvino_graph, graph_path, INFERENCE_PRECISION_HINT=dtype)
    return create_graph_engine(model, load_graph)


def load_llama_cpp(model: RopeModel, weight_dtype: str) -> Engine:
    server = LlamaServer(model, weight_dtype)
    return lambda _: [lambda texts: server.embed_sequences(tokenize_texts(model, texts))]


def get_engine_loaders(
    model: RopeModel, packages: Collection[str]
) -> dict[str, Callable[[], Engine]]:
    """Returns the loaders of gnomon and of the baselines in `packages`, by engine name."""
    loaders: dict[str, Callable[[], Engine]] = {
        "gnomon": partial(load_gnomon, model, "auto"),
        "gnomon int8": partial(load_gnomon, model, "int8"),
    }
    if "sentence-transformers" in packages:
        loaders[REFERENCE_NAME] = partial(load_sentence_transformers, model, torch.float32)
        if FLOAT_DTYPE == "bf16":
            name = "sentence-transformers bf16"
            loaders[name] = partial(load_sentence_transformers, model, torch.bfloat16)
    if "onnxruntime" in packages:
        loaders["ONNX Runtime"] = partial(load_onnx_runtime, model)
    if "openvino" in packages:
        loaders["OpenVINO"] = partial(load_openvino, model, "f32")
        loaders[OPENVINO_F16_NAME] = partial(load_openvino, model, "f32", weight_dtype="f16")
        if FLOAT_DTYPE == "bf16":
            loaders["OpenVINO bf16"] = partial(load_openvino, model, "bf16")
    if "llama.cpp" in packages and model.config.model_type in ARCHITECTURES:
        for weight_dtype in ("float32", "float16"):
            loaders[f"llama.cpp, {weight_dtype}"] = partial(load_llama_cpp, model, weight_dtype)
    return loaders
