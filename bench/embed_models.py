"""The models of the embedding benchmarks, and their conversion to ONNX."""

import json
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnxruntime.quantization import quantize_dynamic
from transformers import AutoModel, AutoTokenizer

from .common import CACHE_DIRECTORY, MINILM, count_operations


class ExportWrapper(torch.nn.Module):  # type: ignore[misc]
    """Passes the ONNX exporter's positional arguments to `model` by keyword."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Any, mask: Any) -> Any:
        return self.model(input_ids=ids, attention_mask=mask)[0]


def export_to_onnx(source: str, output_path: Path) -> None:
    input_names, ids = ["input_ids", "attention_mask"], torch.full((2, 7), 5)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            ExportWrapper(AutoModel.from_pretrained(source, attn_implementation="eager")).eval(),
            (ids, torch.ones_like(ids)),
            output_path,
            input_names=input_names,
            output_names=["last_hidden_state"],
            dynamic_axes={name: {0: "batch", 1: "sequence"} for name in input_names},
            dynamo=False,
            opset_version=17,
        )


@dataclass
class Model:
    name: str
    max_length: int

    @cached_property
    def config(self) -> Any:
        return json.loads(Path(hf_hub_download(self.name, "config.json")).read_text())

    def count_operations(self, lengths: NDArray[np.int64]) -> float:
        return count_operations(self.config, lengths)

    @cached_property
    def directory(self) -> Path:
        """Contains model.onnx, its dynamically quantized version int8.onnx, and the tokenizer."""
        directory = CACHE_DIRECTORY / self.name.replace("/", "--")
        if (directory / "int8.onnx").exists():
            return directory
        AutoTokenizer.from_pretrained(self.name).save_pretrained(directory)
        (directory / "config.json").write_text(json.dumps(self.config))
        (directory / "special_tokens_map.json").write_text("{}")
        export_to_onnx(self.name, directory / "model.onnx")
        # reduce_range gives 7-bit weights: without VNNI, ONNX Runtime's kernel saturates at 8 bits.
        quantize_dynamic(
            directory / "model.onnx", directory / "int8.onnx", per_channel=True, reduce_range=True
        )
        return directory


MODELS = {
    "minilm": Model(MINILM, 256),
    "mpnet": Model("sentence-transformers/all-mpnet-base-v2", 384),
    "bert-base": Model("google-bert/bert-base-uncased", 512),
}
