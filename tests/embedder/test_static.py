"""Static embedding models, against sentence-transformers and model2vec."""

import numpy as np
import pytest
from model2vec import StaticModel
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from tokenizers import Tokenizer

import gnomon
from tokenizer_files import BERT

UNKNOWN_CHARACTER = "\U0001f9ff"
TEXTS = [
    "A cat sat.",
    "",
    UNKNOWN_CHARACTER,
    f"a {UNKNOWN_CHARACTER} dog",
    f"a {UNKNOWN_CHARACTER} " * 200 + "b c " * 300,
]
GENERATOR = np.random.default_rng(0)
TABLE = GENERATOR.standard_normal((30522, 20), np.float32)


@pytest.mark.parametrize("stored_max_length", [None, 8])
def test_sentence_transformers_static_embedding(tmp_path, stored_max_length):
    tokenizer = Tokenizer.from_pretrained(BERT)
    if stored_max_length:
        tokenizer.enable_truncation(stored_max_length)
    model = SentenceTransformer(modules=[StaticEmbedding(tokenizer, TABLE)], device="cpu")
    model.save(str(tmp_path), create_model_card=False)
    embedder = gnomon.Embedder(tmp_path)
    assert embedder.max_length == stored_max_length
    np.testing.assert_allclose(embedder.embed(TEXTS), model.encode(TEXTS), atol=1e-5)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (TABLE, {"normalize": False}),
        (TABLE, {"normalize": True, "max_length": None}),
        (TABLE.astype(np.float16), {"normalize": True}),
        ((TABLE * 25).astype(np.int8), {"normalize": True}),
        (
            TABLE[:50],
            {"token_mapping": GENERATOR.integers(0, 50, 30522), "weights": GENERATOR.random(30522)},
        ),
    ],
)
def test_model2vec(tmp_path, table, options):
    config = {"model_type": "model2vec"}
    StaticModel(table, Tokenizer.from_pretrained(BERT), config, **options).save_pretrained(tmp_path)
    expected = StaticModel.from_pretrained(tmp_path).encode(TEXTS)
    tolerance = 1e-3 if table.dtype == np.float16 else 1e-5
    np.testing.assert_allclose(gnomon.Embedder(tmp_path).embed(TEXTS), expected, atol=tolerance)
    (tmp_path / "modules.json").unlink()
    np.testing.assert_allclose(gnomon.Embedder(tmp_path).embed(TEXTS), expected, atol=tolerance)
    assert not expected[1:3].any()
