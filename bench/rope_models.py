"""The ModernBERT, Qwen3 and Gemma3 models of the embedding benchmark, and their weights."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.torch import save_file
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

from .common import CACHE_DIRECTORY

GRANITE_SMALL = "ibm-granite/granite-embedding-small-english-r2"
GRANITE_97M = "ibm-granite/granite-embedding-97m-multilingual-r2"
EMBEDDING_WORKLOADS = ("sentences", "passages", "query", "long", "startup")


def create_cached_directory(directory: Path, write_files: Callable[[Path], None]) -> Path:
    """Creates `directory` atomically with `write_files`, unless it exists."""
    if not directory.exists():
        print(f"creating {directory}", flush=True)
        temporary_directory = directory.with_name(directory.name + ".incomplete")
        shutil.rmtree(temporary_directory, ignore_errors=True)
        temporary_directory.mkdir(parents=True)
        write_files(temporary_directory)
        temporary_directory.rename(directory)
    return directory


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=2))


def copy_granite_tokenizer(output_directory: Path) -> None:
    for name in ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"):
        shutil.copyfile(hf_hub_download(GRANITE_SMALL, name), output_directory / name)


def create_random_matrix(row_count: int, column_count: int) -> Any:
    """Preserves the activations' variance. At transformers' smaller initial scale, the layers
    contribute too little to the output for a cosine similarity to detect their errors."""
    return torch.empty(row_count, column_count).normal_(std=column_count**-0.5)


@dataclass(frozen=True)
class RandomEmbedder:
    """A published shape. Granite's tokenizer uses only a prefix of the embedding table."""

    model_type: str
    config_values: dict[str, Any]
    layer_count: int
    dtype: str
    # The suffix of sentence-transformers' `pooling_mode_*` key.
    pooling_mode: str
    dense_output_sizes: tuple[int, ...] = ()

    def save(self, output_directory: Path) -> None:
        torch.manual_seed(0)
        config_values = self.config_values | {"num_hidden_layers": self.layer_count}
        if self.model_type == "gemma3_text":
            # A model with fewer than 6 layers still ends with a global attention layer.
            config_values["sliding_window_pattern"] = min(6, self.layer_count)
        config = AutoConfig.for_model(self.model_type, **config_values)
        model = AutoModel.from_config(config)
        for module in model.modules():
            if isinstance(module, torch.nn.Linear):
                module.weight.data = create_random_matrix(*module.weight.shape)
        model.to(getattr(torch, self.dtype)).save_pretrained(output_directory)
        copy_granite_tokenizer(output_directory)
        max_length = config.max_position_embeddings
        write_json(output_directory / "sentence_bert_config.json", {"max_seq_length": max_length})
        self.save_output_modules(config.hidden_size, output_directory)

    def save_output_modules(self, dimension: int, output_directory: Path) -> None:
        pooling_config = {"word_embedding_dimension": dimension} | {
            f"pooling_mode_{mode}": mode == self.pooling_mode
            for mode in ("cls_token", "mean_tokens", "lasttoken")
        }
        write_json(output_directory / "1_Pooling/config.json", pooling_config)
        for index, output_size in enumerate(self.dense_output_sizes, start=2):
            dense_config = {
                "in_features": dimension,
                "out_features": output_size,
                "bias": False,
                "activation_function": "torch.nn.modules.linear.Identity",
            }
            write_json(output_directory / f"{index}_Dense/config.json", dense_config)
            weights = {"linear.weight": create_random_matrix(output_size, dimension)}
            save_file(weights, output_directory / f"{index}_Dense/model.safetensors")
            dimension = output_size
        names = ["Transformer", "Pooling", *["Dense"] * len(self.dense_output_sizes), "Normalize"]
        modules = [
            {
                "idx": index,
                "name": str(index),
                "path": f"{index}_{name}" if index else "",
                "type": f"sentence_transformers.models.{name}",
            }
            for index, name in enumerate(names)
        ]
        write_json(output_directory / "modules.json", modules)


@dataclass(frozen=True)
class RandomClassifier:
    """Granite small's weights with a random classification head."""

    def save(self, output_directory: Path) -> None:
        torch.manual_seed(0)
        model = AutoModelForSequenceClassification.from_pretrained(GRANITE_SMALL, num_labels=1)
        model.save_pretrained(output_directory)
        copy_granite_tokenizer(output_directory)


@dataclass(frozen=True)
class RopeModel:
    name: str
    # A hub name, or the generator of the weights.
    weights: str | RandomEmbedder | RandomClassifier
    max_length: int = 8192
    workloads: tuple[str, ...] = EMBEDDING_WORKLOADS

    @property
    def is_reranker(self) -> bool:
        return "rerank" in self.workloads

    @property
    def cache_directory(self) -> Path:
        return CACHE_DIRECTORY / self.name

    @cached_property
    def source(self) -> str:
        """The hub name or the model directory, which is generated on first use."""
        if isinstance(self.weights, str):
            return self.weights
        return str(create_cached_directory(self.cache_directory / "model", self.weights.save))

    @cached_property
    def config(self) -> Any:
        return AutoConfig.from_pretrained(self.source)

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = Tokenizer.from_file(str(self.get_file_path("tokenizer.json")))
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.max_length)
        return tokenizer

    @property
    def is_causal(self) -> bool:
        return bool(self.config.model_type == "qwen3")

    @property
    def window_radius(self) -> int:
        """The maximum distance from a query to a key in a sliding-window layer."""
        # transformers' bound is inclusive for ModernBERT and exclusive for Gemma3.
        return int(self.config.sliding_window - (self.config.model_type == "gemma3_text"))

    def get_file_path(self, name: str) -> Path:
        if isinstance(self.weights, str):
            return Path(hf_hub_download(self.weights, name))
        return Path(self.source) / name

    def get_weights_size(self) -> int:
        """Returns the bytes in the safetensors files, including those of Dense modules."""
        directory = self.get_file_path("model.safetensors").parent
        return sum(path.stat().st_size for path in directory.rglob("model.safetensors"))

    def with_layer_count(self, layer_count: int | None) -> "RopeModel":
        """Returns a variant with `layer_count` layers, if the weights are a RandomEmbedder.

        It has mean pooling. Otherwise gnomon would skip most of the last layer, which would
        inflate the speedup of a model with few layers.
        """
        if layer_count is None or not isinstance(self.weights, RandomEmbedder):
            return self
        weights = replace(self.weights, layer_count=layer_count, pooling_mode="mean_tokens")
        return replace(self, name=f"{self.name}-{layer_count}-layers", weights=weights)

    def count_operations(self, lengths: NDArray[np.int64]) -> float:
        """Returns the multiplications and additions in the layers' GEMMs, for these sequence
        `lengths`. Query-key pairs outside a window or a causal mask do not count."""
        config = self.config
        head_count = config.num_attention_heads
        head_dim = getattr(config, "head_dim", config.hidden_size // head_count)
        kv_head_count = getattr(config, "num_key_value_heads", head_count)
        column_count = 2 * (head_count + kv_head_count) * head_dim + 3 * config.intermediate_size
        operation_count = 0.0
        for layer_type in config.layer_types:
            pair_counts = lengths * (lengths + 1) // 2 if self.is_causal else lengths**2
            if layer_type == "sliding_attention":
                excess_lengths = np.maximum(lengths - self.window_radius, 1)
                pair_counts -= excess_lengths * (excess_lengths - 1)
            operation_count += 2 * config.hidden_size * column_count * float(lengths.sum())
            operation_count += 4 * head_count * head_dim * float(pair_counts.sum())
        return operation_count


MODERNBERT_BASE = RandomEmbedder(
    "modernbert",
    {
        "vocab_size": 50368,
        "hidden_size": 768,
        "intermediate_size": 1152,
        "num_attention_heads": 12,
        "local_attention": 128,
        "max_position_embeddings": 8192,
    },
    layer_count=22,
    dtype="float32",
    pooling_mode="cls_token",
)
QWEN3_EMBEDDING = RandomEmbedder(
    "qwen3",
    {
        "vocab_size": 151669,
        "hidden_size": 1024,
        "intermediate_size": 3072,
        "num_attention_heads": 16,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "rope_theta": 1e6,
        "max_position_embeddings": 32768,
        "use_cache": False,
    },
    layer_count=28,
    dtype="bfloat16",
    pooling_mode="lasttoken",
)
EMBEDDING_GEMMA = RandomEmbedder(
    "gemma3_text",
    {
        "vocab_size": 262144,
        "hidden_size": 768,
        "intermediate_size": 1152,
        "num_attention_heads": 3,
        "num_key_value_heads": 1,
        "head_dim": 256,
        "query_pre_attn_scalar": 256,
        "sliding_window": 512,
        "use_bidirectional_attention": True,
        "max_position_embeddings": 2048,
        "use_cache": False,
    },
    layer_count=24,
    dtype="float32",
    pooling_mode="mean_tokens",
    dense_output_sizes=(3072, 768),
)
ROPE_MODELS = {
    model.name: model
    for model in (
        RopeModel("granite-small", GRANITE_SMALL),
        RopeModel("granite-97m", GRANITE_97M, workloads=("startup",)),
        RopeModel("granite-reranker", RandomClassifier(), workloads=("rerank", "startup")),
        RopeModel("modernbert-base", MODERNBERT_BASE),
        RopeModel("embeddinggemma", EMBEDDING_GEMMA, max_length=2048),
        RopeModel("qwen3", QWEN3_EMBEDDING),
    )
}
