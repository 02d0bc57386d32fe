"""llama.cpp's server as a baseline for Qwen3 and Gemma3, from token ids to unit vectors."""

import json
import os
import socket
import subprocess
import time
import weakref
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from safetensors.torch import load_file

from .common import ROOT, THREAD_COUNT
from .rope_models import RandomEmbedder, RopeModel, create_cached_directory

# conda-forge's x86 build uses only SSE3 outside MKL. GNOMON_LLAMA_SERVER selects a native build.
SERVER_PATH = Path(os.environ.get("GNOMON_LLAMA_SERVER", ROOT / ".deps/llama/bin/llama-server"))
# Maps `model_type` to llama.cpp's architecture.
ARCHITECTURES = {"qwen3": gguf.MODEL_ARCH.QWEN3, "gemma3_text": gguf.MODEL_ARCH.GEMMA_EMBEDDING}
POOLING_TYPES = {"lasttoken": gguf.PoolingType.LAST, "mean_tokens": gguf.PoolingType.MEAN}
SLOT_COUNT = 4


def get_pooling_type(model: RopeModel) -> Any:
    assert isinstance(model.weights, RandomEmbedder)
    return POOLING_TYPES[model.weights.pooling_mode]


def write_hyperparameters(writer: Any, model: RopeModel) -> None:
    config = model.config
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_pooling_type(get_pooling_type(model))
    rope_parameters = config.rope_parameters
    writer.add_rope_freq_base(rope_parameters.get("full_attention", rope_parameters)["rope_theta"])
    if not model.is_causal:
        writer.add_sliding_window(2 * model.window_radius)


def write_tensors(writer: Any, model: RopeModel, weight_dtype: str) -> None:
    config = model.config
    names = gguf.get_tensor_name_map(ARCHITECTURES[config.model_type], config.num_hidden_layers)
    for key, tensor in load_file(model.get_file_path("model.safetensors")).items():
        values = tensor.float().numpy()
        if values.ndim == 2:
            values = values.astype(weight_dtype)
        elif config.model_type == "gemma3_text":
            values = values + 1  # transformers stores Gemma3's norm weights minus 1.
        writer.add_tensor(names.get_name(f"model.{key}", try_suffixes=[".weight"]), values)
    for directory in sorted(Path(model.source).glob("*_Dense")):
        values = load_file(directory / "model.safetensors")["linear.weight"].numpy()
        name = f"dense_{directory.name[0]}"
        writer.add_dense_features_dims(name, values.shape[1], values.shape[0])
        writer.add_tensor(f"{name}.weight", values)


def ensure_gguf_export(model: RopeModel, weight_dtype: str) -> Path:
    def write_files(directory: Path) -> None:
        architecture = gguf.MODEL_ARCH_NAMES[ARCHITECTURES[model.config.model_type]]
        writer = gguf.GGUFWriter(directory / "model.gguf", architecture)
        write_hyperparameters(writer, model)
        write_tensors(writer, model, weight_dtype)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    directory = model.cache_directory / f"gguf-{weight_dtype}"
    return create_cached_directory(directory, write_files) / "model.gguf"


class LlamaServer:
    """A llama-server process on loopback, which ends with this object."""

    def __init__(self, model: RopeModel, weight_dtype: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        # Mean pooling needs a whole sequence in one micro-batch.
        batch_size = (
            512 if get_pooling_type(model) == gguf.PoolingType.LAST else model.max_length + 1
        )
        options = {
            "--model": ensure_gguf_export(model, weight_dtype),
            "--port": self.port,
            "--threads": THREAD_COUNT,
            "--parallel": SLOT_COUNT,
            "--ctx-size": model.max_length + 256,
            "--batch-size": batch_size,
            "--ubatch-size": batch_size,
            # The prompt cache would answer a repeated text without computing it.
            "--cache-ram": 0,
            # Enables the route that erases a slot.
            "--slot-save-path": model.cache_directory,
        }
        command = [
            str(SERVER_PATH),
            "--embeddings",
            "--kv-unified",
            "--no-warmup",
        ]
        command += [str(argument) for option in options.items() for argument in option]
        log_path = model.cache_directory / "llama-server.log"
        with log_path.open("w") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log)
        weakref.finalize(self, process.kill)
        while not self.is_ready():
            if process.poll() is not None:
                raise RuntimeError(f"llama-server exited with {process.returncode}; see {log_path}")
            time.sleep(0.1)

    def send_request(self, method: str, path: str, body: object = None) -> Any:
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request(method, path, None if body is None else json.dumps(body))
        return json.load(connection.getresponse())

    def is_ready(self) -> bool:
        try:
            return bool(self.send_request("GET", "/health") == {"status": "ok"})
        except ConnectionError:
            return False

    def embed_sequences(self, sequences: list[list[int]]) -> NDArray[np.float32]:
        response = self.send_request("POST", "/v1/embeddings", {"input": sequences})
        # Embedding requests ignore --no-cache-prompt, and reuse the KV cache of a slot.
        for slot_index in range(SLOT_COUNT):
            self.send_request("POST", f"/slots/{slot_index}?action=erase")
        if "error" in response:
            raise RuntimeError(f"llama-server returned {response['error']}")
        return np.array([item["embedding"] for item in response["data"]], np.float32)
