"""Synthetic passages and metadata, and a static model that embeds 1M of them in minutes."""

import random
import re
import shutil
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file
from tokenizers import Tokenizer

import gnomon

from .common import MINILM, load_books

TENANT_COUNT = 10_000


def create_static_model(directory: Path) -> Path:
    """Writes a static model with MiniLM's mean-centered embedding of each vocabulary token."""
    directory.mkdir()
    tokenizer_path = shutil.copy(hf_hub_download(MINILM, "tokenizer.json"), directory)
    vocabulary = Tokenizer.from_file(tokenizer_path).get_vocab()
    table = gnomon.Embedder(MINILM).embed(sorted(vocabulary, key=vocabulary.get))
    save_file({"embeddings": table - table.mean(0)}, directory / "model.safetensors")
    (directory / "config.json").write_text('{"model_type": "model2vec", "normalize": true}')
    return directory


class Corpus:
    """Each passage is two random sentences of the books. Metadata is independent of row order."""

    def __init__(self, passage_count: int) -> None:
        text = " ".join(" ".join(load_books()).split())
        sentences = [
            sentence for sentence in re.split(r"(?<=[.!?]) ", text) if 40 < len(sentence) < 300
        ]
        generator = random.Random(0)
        self.texts = [" ".join(generator.choices(sentences, k=2)) for _ in range(passage_count)]
        self.metadata = [
            {"number": number, "tenant": generator.randrange(TENANT_COUNT)}
            for number in generator.sample(range(passage_count), passage_count)
        ]
        self.filters: dict[str, dict[str, Any]] = {
            "one tenant, 0.01%": {"tenant": {"$in": [3]}},
            **{
                f"range, {selectivity:.1%}": {"number": {"$lt": int(selectivity * passage_count)}}
                for selectivity in (0.001, 0.01, 0.1, 0.5, 0.99)
            },
            "$in 1,000, 10%": {"tenant": {"$in": generator.sample(range(TENANT_COUNT), 1000)}},
        }
