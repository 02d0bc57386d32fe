"""llama.cpp's server and infinity-emb, serving MiniLM's /v1/embeddings on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import gguf
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

from .common import CACHE_DIRECTORY, MINILM, THREAD_COUNT
from .llama_cpp import SERVER_PATH
from .rope_models import create_cached_directory
from .serve_load import CLIENT_COUNT, HEALTH_REQUEST, send_request

# The inherited `datasets` cannot import the older huggingface_hub that infinity-emb requires.
INFINITY_REQUIREMENTS = ["infinity-emb[server,logging,torch]", "datasets<5"]


def download_model() -> Path:
    patterns = ["*.json", "vocab.txt", "model.safetensors"]
    return Path(snapshot_download(MINILM, allow_patterns=patterns))


def write_wordpiece_vocabulary(writer: Any, model_directory: Path) -> None:
    vocabulary = json.loads((model_directory / "tokenizer.json").read_text())["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special_tokens = {token for token in tokens if token[0] == "[" and token[-1] == "]"}
    # llama.cpp marks the first piece of a word, where WordPiece marks the others.
    pieces = [
        token if token in special_tokens else token[2:] if token[:2] == "##" else f"\u2581{token}"
        for token in tokens
    ]
    writer.add_tokenizer_model("bert")
    writer.add_token_list(pieces)
    writer.add_token_type_count(2)
    writer.add_bos_token_id(vocabulary["[CLS]"])
    writer.add_sep_token_id(vocabulary["[SEP]"])
    writer.add_unk_token_id(vocabulary["[UNK]"])
    writer.add_pad_token_id(vocabulary["[PAD]"])


def write_bert_gguf(path: Path, model_directory: Path, weight_dtype: str) -> None:
    config = json.loads((model_directory / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    write_wordpiece_vocabulary(writer, model_directory)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for key, values in load_file(model_directory / "model.safetensors").items():
        if key.startswith("pooler.") or key.endswith("position_ids"):
            continue
        is_linear = key.startswith("encoder.") and values.ndim == 2
        name = names.get_name(key, try_suffixes=[".weight", ".bias"])
        assert name, f"llama.cpp has no name for the tensor {key}"
        writer.add_tensor(name, values.astype(weight_dtype) if is_linear else values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def run_baseline(name: str, command: Sequence[object], **variables: str) -> Iterator[int]:
    """Runs `command` with a --port option, and yields the port once /health answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    log_path = CACHE_DIRECTORY / f"{name}.log"
    arguments = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with (
        log_path.open("w") as log,
        subprocess.Popen(arguments, stdout=log, stderr=log, env=os.environ | variables) as process,
    ):
        try:
            while not is_healthy(port):
                if process.poll() is not None:
                    raise RuntimeError(f"{name} exited with {process.returncode}; see {log_path}")
                time.sleep(0.1)
            yield port
        finally:
            process.kill()


def is_healthy(port: int) -> bool:
    try:
        return send_request(port, HEALTH_REQUEST) == 200
    except ConnectionError:
        return False


def run_llama_server(weight_dtype: str) -> AbstractContextManager[int]:
    directory = create_cached_directory(
        CACHE_DIRECTORY / f"minilm-gguf-{weight_dtype}",
        lambda path: write_bert_gguf(path / "model.gguf", download_model(), weight_dtype),
    )
    command = [SERVER_PATH, "--model", directory / "model.gguf", "--embeddings", "--kv-unified"]
    command += ["--threads", THREAD_COUNT, "--threads-http", CLIENT_COUNT + 2]
    command += ["--parallel", 16, "--cache-ram", 0, "--no-cache-prompt", "--log-disable"]
    return run_baseline("llama-server", command)


def install_infinity(directory: Path) -> None:
    """Its version constraints conflict with this environment, of which it uses only torch."""
    options = ["--system-site-packages", "--without-pip"]
    subprocess.run([sys.executable, "-m", "venv", *options, directory], check=True)
    pip_command = [str(directory / "bin/python"), "-m", "pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip_command, *INFINITY_REQUIREMENTS], check=True)


def run_infinity() -> AbstractContextManager[int]:
    directory = create_cached_directory(CACHE_DIRECTORY / "infinity", install_infinity)
    command = [directory / "bin/python", "-c", "from infinity_emb.cli import cli; cli()", "v2"]
    command += ["--model-id", download_model(), "--engine", "torch", "--device", "cpu"]
    command += ["--url-prefix", "/v1", "--no-model-warmup", "--no-bettertransformer"]
    command += ["--log-level", "warning"]
    variables = {"DO_NOT_TRACK": "1", "INFINITY_ANONYMOUS_USAGE_STATS": "0"}
    return run_baseline("infinity", command, **variables, INFINITY_HOME=str(directory / "cache"))
