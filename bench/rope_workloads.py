"""The input texts of each workload of a RopeModel."""

import numpy as np
from numpy.typing import NDArray

from .common import THREAD_COUNT, load_xquad, sample_passages
from .rope_engines import tokenize_texts
from .rope_models import RopeModel

# The size of one timed run: about 0.6 s for an f32 baseline with AVX2.
OPERATIONS_PER_THREAD = 3.5e10
RERANK_PASSAGE_COUNT = 50


def count_tokens(model: RopeModel, texts: list[str]) -> NDArray[np.int64]:
    return np.array([len(sequence) for sequence in tokenize_texts(model, texts)])


def select_prefix(model: RopeModel, texts: list[str], scale: float) -> list[str]:
    """Returns the shortest prefix of `texts` that reaches `scale` times OPERATIONS_PER_THREAD on
    each thread. Its length is a multiple of THREAD_COUNT, unless it is all of `texts`."""
    text_count, operation_count = 0, 0.0
    while operation_count < scale * OPERATIONS_PER_THREAD * THREAD_COUNT and texts[text_count:]:
        chunk = texts[text_count : text_count + THREAD_COUNT]
        operation_count += model.count_operations(count_tokens(model, chunk))
        text_count += THREAD_COUNT
    return texts[:text_count]


def load_workload_texts(model: RopeModel, workload: str, scale: float = 1) -> list[str]:
    if workload in ("sentences", "query"):
        questions = load_xquad("en")[1]
        if workload == "sentences":
            return select_prefix(model, questions * 20, scale)
        # Each query is a separate call, which reads all the weights.
        return questions[: int(np.clip(len(select_prefix(model, questions, 0.3)), 3, 15))]
    passages = [text for text in sample_passages(8000) if 30 <= len(text.split()) <= 260]
    if workload == "passages":
        return select_prefix(model, passages, scale)
    if workload == "rerank":
        return passages[:RERANK_PASSAGE_COUNT]
    # Every passage has over 30 tokens. The text ends at its last token within `max_length`.
    long_text = "\n\n".join(passages[: model.max_length // 30 + 1])
    return [long_text[: max(end for _, end in model.tokenizer.encode(long_text).offsets)]]
