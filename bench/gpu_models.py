"""The models of the GPU embedding benchmark. Weights are random, which does not affect speed."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .common import count_operations
from .random_models import MODEL_SHAPES, save_random_bert
from .rope_models import MODERNBERT_BASE, ROPE_MODELS, RandomEmbedder, RopeModel

GRANITE_SMALL_SHAPE = replace(
    MODERNBERT_BASE,
    config_values=MODERNBERT_BASE.config_values | {"hidden_size": 384, "intermediate_size": 1536},
    layer_count=12,
)
ROPE_SHAPES = {
    "granite-small": RopeModel("granite-small", GRANITE_SMALL_SHAPE),
    **{name: ROPE_MODELS[name] for name in ("modernbert-base", "embeddinggemma", "qwen3")},
}
MODEL_NAMES = [*MODEL_SHAPES, *ROPE_SHAPES]


@dataclass(frozen=True)
class GpuModel:
    name: str

    @property
    def max_length(self) -> int:
        if self.name in MODEL_SHAPES:
            return MODEL_SHAPES[self.name][2]
        return ROPE_SHAPES[self.name].max_length

    @property
    def baseline_dtype(self) -> str:
        """Gemma 3's activations overflow float16 in transformers."""
        return "bfloat16" if self.name == "embeddinggemma" else "float16"

    def save(self, output_directory: Path) -> None:
        if self.name in MODEL_SHAPES:
            save_random_bert(self.name, output_directory)
            return
        weights = ROPE_SHAPES[self.name].weights
        assert isinstance(weights, RandomEmbedder)
        weights.save(output_directory)

    def count_operations(self, config: Any, lengths: NDArray[np.int64]) -> float:
        if self.name in MODEL_SHAPES:
            return count_operations(config.to_dict(), lengths)
        model = replace(ROPE_SHAPES[self.name], weights=config.name_or_path)
        return model.count_operations(lengths)
