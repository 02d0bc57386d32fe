"""The CPU embedding baselines, each in several variants (batch size and worker count)."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import ctranslate2
import nncf
import numpy as np
import onnxruntime
import openvino
import torch
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

from .common import THREAD_COUNT, sample_passages
from .embed_models import Model

BASELINE_PACKAGES = ["sentence-transformers", "onnxruntime", "openvino", "ctranslate2", "fastembed"]
BASELINE_PACKAGES += ["llama.cpp"]

EmbedFunction = Callable[[list[str]], NDArray[np.float32]]
# input_ids and attention_mask, each [batch_size, sequence_length].
ModelInputs = dict[str, NDArray[np.int64]]
# Returns the graph's first output. For a Model, that is the last hidden state,
# [batch_size, sequence_length, hidden_size].
ForwardFunction = Callable[[ModelInputs], Any]


def load_tokenizer(model: Model) -> Any:
    tokenizer = Tokenizer.from_file(str(model.directory / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(model.max_length)
    return tokenizer


def pad_batch(batch: list[list[int]]) -> ModelInputs:
    ids = np.zeros((len(batch), max(map(len, batch))), np.int64)
    mask = np.zeros_like(ids)
    for row, sequence in enumerate(batch):
        ids[row, : len(sequence)] = sequence
        mask[row, : len(sequence)] = 1
    return {"input_ids": ids, "attention_mask": mask}


def create_pipeline(
    model: Model, forward: ForwardFunction, batch_size: int, worker_count: int
) -> EmbedFunction:
    """Wraps `forward` with tokenization, sorting by length, padding, pooling and normalization."""
    tokenizer = load_tokenizer(model)
    executor = ThreadPoolExecutor(worker_count)

    def embed_batch(batch: list[list[int]]) -> Any:
        inputs = pad_batch(batch)
        mask = inputs["attention_mask"][:, None, :].astype(np.float32)
        sums = (mask @ np.asarray(forward(inputs), np.float32))[:, 0]
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def embed(texts: list[str]) -> Any:
        if len(texts) == 1:
            return embed_batch([tokenizer.encode(texts[0]).ids])
        sequences = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        order = np.argsort([-len(sequence) for sequence in sequences])
        batches = [
            [sequences[i] for i in order[offset : offset + batch_size]]
            for offset in range(0, len(order), batch_size)
        ]
        return np.concatenate(list(executor.map(embed_batch, batches)))[np.argsort(order)]

    return embed


def load_onnx_graph(graph_path: Path, worker_count: int) -> ForwardFunction:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREAD_COUNT // worker_count
    session = onnxruntime.InferenceSession(graph_path, options)
    return lambda inputs: session.run(None, inputs)[0]


def load_onnx_runtime(model: Model, use_int8: bool, worker_count: int) -> ForwardFunction:
    graph_path = model.directory / ("int8.onnx" if use_int8 else "model.onnx")
    return load_onnx_graph(graph_path, worker_count)


def load_openvino(model: Model, use_int8: bool, worker_count: int) -> ForwardFunction:
    core, graph_path = openvino.Core(), model.directory / "model.onnx"
    quantized_path = model.directory / "openvino-int8.xml"
    if use_int8 and not quantized_path.exists():
        encodings = load_tokenizer(model).encode_batch(sample_passages(24, seed=1))
        calibration_data = nncf.Dataset([pad_batch([encoding.ids]) for encoding in encodings])
        quantized_model = nncf.quantize(
            core.read_model(graph_path), calibration_data, model_type=nncf.ModelType.TRANSFORMER
        )
        openvino.save_model(quantized_model, quantized_path, compress_to_fp16=False)
    return load_openvino_graph(quantized_path if use_int8 else graph_path, worker_count)


def load_openvino_graph(graph_path: Path, worker_count: int, **properties: str) -> ForwardFunction:
    config = {"NUM_STREAMS": worker_count, "INFERENCE_NUM_THREADS": THREAD_COUNT, **properties}
    compiled_model = openvino.Core().compile_model(graph_path, "CPU", config)
    idle_requests = [compiled_model.create_infer_request() for _ in range(worker_count)]

    def forward(inputs: ModelInputs) -> Any:
        request = idle_requests.pop()
        output = request.infer(inputs)[0]
        idle_requests.append(request)
        return output

    return forward


def load_ctranslate2(model: Model, use_int8: bool, worker_count: int) -> ForwardFunction:
    directory = model.directory / "ctranslate2"
    if not directory.exists():
        ctranslate2.converters.TransformersConverter(model.name).convert(str(directory))
    encoder = ctranslate2.Encoder(
        str(directory),
        compute_type="int8" if use_int8 else "float32",
        inter_threads=worker_count,
        intra_threads=THREAD_COUNT // worker_count,
    )

    def forward(inputs: ModelInputs) -> Any:
        rows = zip(inputs["input_ids"], inputs["attention_mask"].sum(1), strict=True)
        return encoder.forward_batch([ids[:size].tolist() for ids, size in rows]).last_hidden_state

    return forward


def load_sentence_transformers(model: Model, dtype: Any) -> list[EmbedFunction]:
    embedder = SentenceTransformer(model.name, device="cpu").to(dtype)
    return [
        partial(embedder.encode, batch_size=size, normalize_embeddings=True) for size in (2, 16)
    ]


def load_fastembed(model: Model) -> list[EmbedFunction]:
    name, dimension = f"local/{model.directory.name}", model.config["hidden_size"]
    source = ModelSource(hf=name)
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, source, dimension, "model.onnx")
    embedder = TextEmbedding(name, threads=THREAD_COUNT, specific_model_path=str(model.directory))
    embedder.model.tokenizer.enable_truncation(model.max_length)

    def embed(texts: list[str], batch_size: int) -> Any:
        return np.array(list(embedder.embed(texts, batch_size=batch_size)))

    return [partial(embed, batch_size=size) for size in (1, 16)]


def load_baselines(
    model: Model, packages: Collection[str], include_bf16: bool
) -> dict[str, list[EmbedFunction]]:
    """Returns the variants of each baseline in `packages`, by name."""
    baselines = {}
    if "sentence-transformers" in packages:
        baselines["sentence-transformers"] = load_sentence_transformers(model, torch.float32)
    if "sentence-transformers" in packages and include_bf16:
        baselines["sentence-transformers bf16"] = load_sentence_transformers(model, torch.bfloat16)
    if "fastembed" in packages:
        baselines["fastembed"] = load_fastembed(model)
    loaders = {}
    if "onnxruntime" in packages:
        loaders["ONNX Runtime"] = load_onnx_runtime
    if "openvino" in packages:
        loaders["OpenVINO"] = load_openvino
    if "ctranslate2" in packages and model.config["model_type"] != "mpnet":
        loaders["CTranslate2"] = load_ctranslate2
    for use_int8 in (False, True):
        for name, load in loaders.items():
            # All threads on one batch, or one batch per thread.
            intra_op_forward = load(model, use_int8, 1)
            inter_op_forward = load(model, use_int8, THREAD_COUNT)
            baselines[name + " int8" * use_int8] = [
                create_pipeline(model, intra_op_forward, 1, 1),
                create_pipeline(model, inter_op_forward, 1, THREAD_COUNT),
                create_pipeline(model, inter_op_forward, 16, THREAD_COUNT),
            ]
    return baselines
