"""Exports a RopeModel to ONNX and OpenVINO, from token ids to unit vectors or scores."""

import warnings
from pathlib import Path
from typing import Any

import openvino
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

from .rope_models import RopeModel, create_cached_directory

INPUT_NAMES = ["input_ids", "attention_mask"]


def load_reference_model(model: RopeModel, dtype: Any, attention: str = "sdpa") -> Any:
    """Loads `model` in sentence-transformers. A later cast would also round RoPE's frequencies."""
    options = {"device": "cpu", "model_kwargs": {"dtype": dtype, "attn_implementation": attention}}
    reference = (CrossEncoder if model.is_reranker else SentenceTransformer)(
        model.source, **options
    )
    reference.max_seq_length = model.max_length
    return reference


class ExportedPipeline(torch.nn.Module):  # type: ignore[misc]
    """The whole model in f32, for right-padded inputs of shape [batch_size, sequence_length]."""

    def __init__(self, model: RopeModel, attention: str) -> None:
        super().__init__()
        self.rope_model = model
        transformer, *output_modules = load_reference_model(model, torch.float32, attention)
        self.transformer = transformer.auto_model
        self.output_modules = torch.nn.Sequential(*output_modules)

    def create_masks(self, attention_mask: Any) -> dict[str, Any]:
        """Returns additive masks by layer type. Unlike transformers' own, they have no branches
        on the input for tracing to freeze, and the padding mask is linear in the length."""
        positions = torch.arange(attention_mask.shape[1])
        distances = (positions[:, None] - positions[None, :])[None, None]
        if self.rope_model.is_causal:
            # This also excludes right padding. OpenVINO does not fuse SDPA with `is_causal`.
            return {"full_attention": (distances < 0) * -1e9}
        padding_mask = (attention_mask[:, None, None, :] == 0) * -1e9
        window_mask = (distances.abs() > self.rope_model.window_radius) * -1e9
        return {"full_attention": padding_mask, "sliding_attention": padding_mask + window_mask}

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        masks = self.create_masks(attention_mask)
        states = self.transformer.base_model(input_ids=input_ids, attention_mask=masks)[0]
        if self.rope_model.is_reranker:
            weights = attention_mask[:, :, None].float()
            means = (states * weights).sum(1) / weights.sum(1)
            return self.transformer.classifier(self.transformer.head(means))[:, 0].sigmoid()
        features = {"token_embeddings": states, "attention_mask": attention_mask}
        return torch.nn.functional.normalize(self.output_modules(features)["sentence_embedding"])


def create_example_inputs() -> tuple[Any, Any]:
    input_ids = torch.full((2, 7), 5)
    return input_ids, torch.ones_like(input_ids)


def ensure_onnx_export(model: RopeModel) -> Path:
    def write_files(directory: Path) -> None:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                ExportedPipeline(model, "eager").eval(),
                create_example_inputs(),
                # Above 2 GB, the exporter needs a str path to write external data.
                str(directory / "model.onnx"),
                input_names=INPUT_NAMES,
                dynamic_axes={name: {0: "batch", 1: "sequence"} for name in INPUT_NAMES},
                dynamo=False,
                opset_version=17,
            )

    return create_cached_directory(model.cache_directory / "onnx", write_files) / "model.onnx"


def ensure_openvino_export(model: RopeModel, weight_dtype: str = "f32") -> Path:
    """Converts from PyTorch, with SDPA, which OpenVINO compiles to a fused attention kernel."""

    def write_files(directory: Path) -> None:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            graph = openvino.convert_model(
                ExportedPipeline(model, "sdpa").eval(),
                example_input=create_example_inputs(),
                input=[(name, [-1, -1], openvino.Type.i64) for name in INPUT_NAMES],
            )
        openvino.save_model(graph, directory / "f32.xml", compress_to_fp16=False)
        openvino.save_model(graph, directory / "f16.xml", compress_to_fp16=True)

    directory = create_cached_directory(model.cache_directory / "openvino", write_files)
    return directory / f"{weight_dtype}.xml"
